// The input of a command that takes FILE or TARGET. With a FILE, -p selects processes in it.
#pragma once

#include "collector/cli/shared/recording_options.h"
#include "collector/store/replay.h"

#define SYMBOLS_OPTION_HELP \
	"      --symbols DIR         debug files and PDBs for what has no name or line\n"
#define RECORDING_OPTIONS_HELP                                                            \
	"With a target, these options of `braid record` apply: What to record, How, and " \
	"--duration.\n"
#define TRACE_INPUT_HELP                                                                 \
	"      --gc-schema FILE      layouts of dynamic GC events\n"                     \
	"      --identity FILE       the key of an encrypted FILE\n" SYMBOLS_OPTION_HELP \
	"  -p, --process-id PID      with a FILE: only this process; may be repeated\n"  \
	"\n" TARGET_HELP RECORDING_OPTIONS_HELP

struct trace_input {
	const char *path; // NULL for a target.
	const char *gc_schema_path;
	struct replay_options replay_options;
	struct recording_options recording;
	bool name_selects; // Set it before parsing if -n, too, selects within a file.
	// Optional. Called by trace_input_open when an output may start its thread.
	struct error *(*open_outputs)(void *context);
	void *context;

	struct namer *symbols;
	struct replay *replay;
	struct recorder *recorder;
};

// `own` are the command's further options. The input starts as all zeros.
struct error *trace_input_parse(struct trace_input *input, int argc, char **argv,
				const struct command_option *own);
// Opens the file, or starts recording.
struct error *trace_input_open(struct trace_input *input, const char *default_presets,
			       struct trace **trace, int *exit_code);
struct error *trace_input_run(struct trace_input *input, struct sink *sink, int *exit_code);
// A file already has the records of its pods; this adds them to a live recording.
struct error *trace_input_run_naming_pods(struct trace_input *input, struct sink *sink,
					  int *exit_code);
void trace_input_deinit(struct trace_input *input);
