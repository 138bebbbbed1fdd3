// A live recording: starts the sources, merges them, and feeds one sink.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/config.h"
#include "collector/record/sink.h"

struct recorder;
struct dotnet_source;
struct governor;
struct targets;

struct recorder_options {
	uint64_t duration_ns; // 0 for no limit.
	bool output_on_stdout; // Sends a launched command's output to standard error.
	bool stop_on_enter;
	bool endless; // Goes on when all targets are gone, or their cgroup is.
	bool no_first_look; // Thread stacks are taken only at the end.
	bool relaxed; // Records reach the sink later, at less cost: see recorder_hurry.
	// The caller handles signals. Else SIGINT, SIGTERM and SIGQUIT end the recording.
	bool leave_signals;
	// Optional. Called on another thread once the recording is to end, while the sources still
	// run and the sink is still fed.
	void (*before_stop)(void *context);
	void *context;
	// Optional: as in merger_options.
	uint64_t (*urgency)(void *context, const struct record *record);
	void *urgency_context;
	struct dotnet_source *parent_source; // Optional: as in source_context.
};

// Checks the targets, and starts nothing. The config must outlive the recorder.
struct error *recorder_create(const struct recording_config *config,
			      const struct recorder_options *options, struct recorder **out);
// Starts the sources, then lets a launched command run. Create sinks after this.
struct error *recorder_start(struct recorder *recorder);
// Feeds the sink on this thread until the recording ends, and finishes it.
struct error *recorder_run(struct recorder *recorder, struct sink *sink);
void recorder_stop(struct recorder *recorder); // Any thread.
// Makes a relaxed recording brisk for a few seconds. Any thread.
void recorder_hurry(struct recorder *recorder);
void recorder_expedite(struct recorder *recorder, uint32_t pid, uint64_t until_ns); // See merger.h.
// Ends a launched command that still runs. Accepts NULL.
void recorder_destroy(struct recorder *recorder);
// The exit code of a launched command that ended by itself, else 0.
int recorder_exit_code(const struct recorder *recorder);

// Whether scheduling or CPU samples were asked for and not obtained in full. After the start.
bool recorder_lacks_kernel_events(const struct recorder *recorder);

struct trace *recorder_trace(struct recorder *recorder);
// For callers that add sessions of their own, until recorder_run returns.
struct targets *recorder_targets(struct recorder *recorder);
struct dotnet_source *recorder_dotnet(struct recorder *recorder);
struct governor *recorder_governor(struct recorder *recorder); // After the start.
bool recorder_stopping(const struct recorder *recorder);
// Writes a RECORD_CONFIG: the recording's own settings, and under "change" this JSON value.
// Any thread.
void recorder_note_change(struct recorder *recorder, const char *change_json);
