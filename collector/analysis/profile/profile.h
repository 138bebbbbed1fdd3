// Adds samples and waits up by thread and stack. Memory follows the number of distinct stacks,
// within a bound, and not the number of events. Replay with `need_names`. One thread only.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/sink.h"

enum profile_metric {
	METRIC_CPU,
	METRIC_OFF_CPU, // Waits that ended within the trace, blocked or runnable.
	// The runtime's own sampler visits every thread, and cannot tell waiting from native code.
	METRIC_MANAGED,
	METRIC_EXTERNAL,
	METRIC_COUNT,
};

enum frame_kind {
	FRAME_NATIVE,
	FRAME_MANAGED,
	FRAME_KERNEL,
	FRAME_MARKER, // No code: "[cut]", "[no stack]" or "[waiting for a CPU]".
};

// One for each name and module, whatever the process, address or tier.
struct profile_frame {
	char *name; // "module+0xoffset" or "0xaddress" where it is not known.
	char *module; // "" where it is not known.
	enum frame_kind kind;
	bool named;
};

// A stack is its innermost frame and the stack of its caller, which has a lower index.
// Stack 0 is the empty one, and has no frame.
struct profile_stack {
	uint32_t caller, frame;
};

// Strings are never NULL, and are the last that the trace gave.
struct profile_process {
	uint32_t pid;
	char *name, *host;
	uint64_t ns[METRIC_COUNT];
	uint32_t info_version;
};

struct profile_thread {
	uint32_t process, tid; // A tid of 0 stands for those beyond PROFILE_MAX_THREADS.
	char *name;
	uint64_t ns[METRIC_COUNT];
	uint64_t ready_ns; // The part of its off-CPU time in which it was runnable.
	uint32_t info_version;
};

// One for each thread, stack and metric that occur together. The stack is never empty.
struct profile_weight {
	uint32_t thread, stack;
	enum profile_metric metric;
	uint64_t ns, count;
};

#define PROFILE_NO_WAKER UINT32_MAX // A timer, an interrupt, or a thread that was not traced.

// How long one thread was blocked in waits that another ended.
struct profile_wakeup {
	uint32_t thread, waker;
	uint64_t ns, count;
};

// All zeros lets everything through. What it points to must outlive the profile.
struct profile_filter {
	ARRAY(uint32_t) pids, tids;
	const char *process_name;
	// Offsets from the trace's start; a `to_ns` of 0 is its end. Waits are cut to fit.
	uint64_t from_ns, to_ns;
};

// Past this many stacks or weights, a new stack is kept as "[cut]" and its innermost frame.
#define PROFILE_MAX_STACKS 2000000
#define PROFILE_MAX_FRAMES 500000 // Later ones are "[other]".
#define PROFILE_MAX_THREADS 100000

// The arrays refer to one another by index, and only the profile changes them.
struct profile {
	struct sink sink; // Never fails, and has only `write`.
	ARRAY(struct profile_frame) frames;
	ARRAY(struct profile_stack) stacks;
	ARRAY(struct profile_process) processes;
	ARRAY(struct profile_thread) threads; // Some only woke others, and have no weights.
	ARRAY(struct profile_weight) weights;
	ARRAY(struct profile_wakeup) wakeups;
	uint64_t ns[METRIC_COUNT], counts[METRIC_COUNT];
	bool overflowed; // One of the bounds above was reached.
};

// The filter may be NULL. The trace is needed only while records are written.
struct profile *profile_create(struct trace *trace, const struct profile_filter *filter);
void profile_destroy(struct profile *profile); // Accepts NULL.
void profile_write(struct profile *profile, const struct record *record);

bool profile_filter_has_process(const struct profile_filter *filter, uint32_t pid,
				const char *name);
const char *profile_metric_name(enum profile_metric metric); // "cpu", "off_cpu", ...
const char *frame_kind_name(enum frame_kind kind); // "native", "managed", "kernel", "marker"

#define PROFILE_MAX_DEPTH (RECORD_MAX_FRAMES + 2)
// Writes a stack's frames, innermost first, and returns their number.
size_t profile_stack_frames(const struct profile *profile, uint32_t stack,
			    uint32_t frames[PROFILE_MAX_DEPTH]);

// "module!name", as PerfView writes frames; a name that starts with its module stays as it is.
void profile_frame_append(struct buffer *out, const struct profile_frame *frame);
