// The options of every command that takes a TARGET, and of those that record.
#pragma once

#include "collector/cli/command.h"
#include "collector/pipeline/recorder.h"

#define TARGET_HELP                                                                         \
	"Targets:\n"                                                                        \
	"  -p, --process-id PID      a process; may be repeated\n"                          \
	"  -n, --name NAME           every process of that name\n"                          \
	"      --cgroup DIR          every process in or below a cgroup\n"                  \
	"  -a, --all                 every process in this PID namespace\n"                 \
	"      --diagnostic-port PATH[,listen|connect]\n"                                   \
	"                            runtimes that connect to PATH, or the one behind it\n" \
	"  -- COMMAND ARGS...        launch a command, and follow its descendants\n"

// It starts as all zeros.
struct recording_options {
	void (*change_defaults)(struct recording_config *config); // Optional.
	struct recording_config config;
	struct recorder_options recorder;
	const char *first_given; // Of the options that are not about the target.
	const char
		*named_events; // The first of --providers, --profile, --clrevents, --perf-events.
	bool adds_presets; // By --profile +NAME, which keeps the defaults.
	const char *frequency, *min_wait; // Not NULL if given.
	bool has_presets; // By any --profile.
	uint64_t named_keywords; // The runtime's, by --providers and --clrevents.
	const char *clr_events, *clr_level;
	ARRAY(const char *) allowed_ids, denied_ids;
	char *port_path;
};

// For `change_defaults`, where shares will do: each stack costs the target some microseconds.
void recording_take_fewer_stacks(struct recording_config *config);

// Sets the defaults, and takes -p, -n, --cgroup, -a, --diagnostic-port and the command's `own`
// options. `command` is as for options_parse.
struct error *target_options_parse(struct recording_options *options, int argc, char **argv,
				   const struct command_option *own, char ***command);
// The same, with a command to launch, and --providers, --profile, --duration and the rest.
struct error *recording_options_parse(struct recording_options *options, int argc, char **argv,
				      const struct command_option *own);
void recording_options_deinit(struct recording_options *options);
bool recording_options_have_target(const struct recording_options *options);
// Checks the whole, and applies `default_presets` ("a,b") unless events were named.
struct error *recording_options_finish(struct recording_options *options,
				       const char *default_presets);

// The exit code of a command that ran a recorder: a launched command's own, or 125 if we failed
// beside one. Without a launched command it leaves *exit_code alone.
void recording_exit_code(const struct recording_options *options, const struct recorder *recorder,
			 const struct error *err, int *exit_code);

// As --perf-events does, to a struct recording_config.
struct error *recording_add_perf_events(void *context, const char *value);
