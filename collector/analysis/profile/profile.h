// Adds measures up by thread and stack. Memory follows the number of distinct stacks,
// within a bound, and not the number of events. Replay with `need_names`. One thread only.
#pragma once

#include "collector/analysis/finding.h"
#include "collector/analysis/measure.h"
#include "collector/analysis/profile/activity.h"
#include "collector/analysis/profile/steps.h"
#include "collector/model/trace.h"

#define PROFILE_MAX_MEASURES 16
#define PROFILE_NONE UINT32_MAX // In place of an index.

enum frame_kind {
	FRAME_NATIVE,
	FRAME_MANAGED,
	FRAME_KERNEL,
	FRAME_MARKER, // No code: "[cut]", "[no stack]", "[waiting for a CPU]", or a label.
};

// One for each name and module, whatever the process, address or tier.
struct profile_frame {
	char *name; // "module+0xoffset" or "0xaddress" where it is not known.
	char *module; // "" where it is not known.
	enum frame_kind kind;
	bool named;
	char *title; // As people read it.
	char *source; // "Cart.cs:42", or NULL.
	enum frame_role role;
	signs shown;
	char *build_id; // Only `by_build`, and of native code whose file has one; else NULL.
	uint64_t file_offset; // With a build id: where the function begins.
};

// A stack is its innermost frame and the stack of its caller, which has a lower index.
// Stack 0 is the empty one, and has no frame.
struct profile_stack {
	uint32_t caller, frame;
	// The innermost frame of the application's; else of a library's, and so on down the roles.
	uint32_t site;
};

// Strings are never NULL, and are the last that the trace gave.
struct profile_process {
	uint32_t pid;
	char *name, *title, *host, *cgroup;
	uint64_t values[PROFILE_MAX_MEASURES];
	uint32_t info_version;
	uint64_t serial, start_ns, end_ns;
	bool dotnet, in_pod;
	unsigned weighed; // A bit for each detail_subject of which an event stood for more.
	bool had_session, without_session; // The latter if it has a runtime, which never took one.
	struct runtime_settings settings;

	// Set by profile_finish.
	uint64_t observed_ns;
	uint32_t first_weight, weight_count; // Its part of `by_process`.
};

struct profile_thread {
	uint32_t process, tid; // A tid of 0 stands for those beyond PROFILE_MAX_THREADS.
	char *name;
	uint64_t values[PROFILE_MAX_MEASURES];
	uint64_t ready_ns; // The part of its off-CPU time in which it was runnable.
	uint64_t last_wait_ns; // Of an unfinished wait, with what lies before the trace.
	signs shown;
	uint32_t info_version;
};

// One for each thread, stack, measure and the rest that occur together. The stack is never empty.
struct profile_weight {
	uint32_t thread, stack;
	uint32_t route; // Of the request that the thread worked for: an index plus one, or 0.
	uint8_t measure;
	uint8_t activity; // enum activity
	bool in_work_item; // Of the thread pool.
	bool unfinished; // A wait that went on when the trace ended.
	uint64_t value, count;
};

struct profile_route {
	char *method, *name;
	bool wanted; // By the filter.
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
	const char *route; // As for route_matches(): only what threads did for such requests.
	// Offsets from the trace's start; a `to_ns` of 0 is its end. Waits are cut to fit.
	uint64_t from_ns, to_ns;
	const char *event; // Whose stacks make the measure "events", or NULL.
	const char *measure; // As --by names it; or NULL. Findings need all.
};

// Past this many stacks or weights, a new stack is kept as "[cut]" and its innermost frame.
#define PROFILE_MAX_STACKS 2000000
#define PROFILE_MAX_FRAMES 500000 // Later ones are "[other]".
#define PROFILE_MAX_THREADS 100000

// The arrays refer to one another by index, and only the profile changes them.
struct profile {
	ARRAY(const struct measure *) measures;
	ARRAY(struct profile_frame) frames;
	ARRAY(struct profile_stack) stacks;
	ARRAY(struct profile_process) processes;
	ARRAY(struct profile_thread) threads; // Some only woke others, and have no weights.
	ARRAY(struct profile_weight) weights;
	ARRAY(struct profile_wakeup) wakeups;
	ARRAY(struct profile_route) routes;
	uint64_t values[PROFILE_MAX_MEASURES], counts[PROFILE_MAX_MEASURES];
	bool overflowed; // One of the bounds above was reached.
	uint32_t recorded; // Of enum recorded.
	bool has_target; // The filter lets some process through, if only an idle one.
	const struct profile_filter *filter; // Its `to_ns` is never 0.
	size_t max_stacks; // It may be lowered before the first record, and then bounds frames too.
	// These may be set before the first record.
	bool by_build; // Two builds of a native function are two frames.
	bool without_threads; // Each process has only the thread 0.
	bool without_labels; // No stack ends with a type or a lock.
	// If made before the first record: the weights by time, from the filter's start. Owned.
	struct steps *steps;

	// Set by profile_finish.
	uint64_t duration_ns;
	uint64_t observed_ns; // The same without braid's start-up: what rates are of.
	uint32_t *by_process; // The indexes of the weights.
};

// The filter may be NULL. The trace is needed only while records are written.
struct profile *profile_create(struct trace *trace, const struct profile_filter *filter);
void profile_destroy(struct profile *profile); // Accepts NULL.
void profile_declare(struct profile *profile, const struct measure *measures); // Accepts NULL.
// The run of the analyses calls these: the first with every record, before they see it.
void profile_watch(struct profile *profile, const struct record *record);
void profile_finish(struct profile *profile, uint64_t end_ns);
// Before the first record: takes over one measure from a finished profile of the same trace, for
// each of its processes that is `kept`, but for unfinished waits. Both are `without_threads`, and
// have the same measures.
void profile_carry(struct profile *profile, struct profile *earlier, unsigned measure,
		   const bool *kept);
unsigned profile_find_measure(const struct profile *profile, const char *name); // Or PROFILE_NONE.
// Fails, and says how to record it, if --by shows nothing. Accepts NULL for the name.
struct error *profile_check_measure(const struct profile *profile, const char *name);

// For analyses; a NULL profile takes nothing. Weighs the record's stack, under its label if the
// measure has those.
void profile_add(struct profile *profile, const struct record *record,
		 const struct measure *measure, uint64_t value, const char *label);
// The same for one of a subject of the budget, which stands for `times` like it.
void profile_add_thinned(struct profile *profile, const struct record *record,
			 const struct measure *measure, uint64_t value, const char *label,
			 uint64_t times);

struct profile_stretch {
	uint64_t length_ns;
	const char *label;
	bool unfinished; // A wait that has not ended.
	uint64_t times; // As above; 0 unless it is of such a subject.
};

// A record that stands for the time before it, which is cut to fit the filter.
void profile_add_stretch(struct profile *profile, const struct record *record,
			 const struct measure *measure, struct profile_stretch stretch);
// The waits of a RECORD_TOTALS.
void profile_add_totals(struct profile *profile, const struct record *record,
			const struct measure *measure);
// The wait that a switch ends, blocked and runnable apart, and who ended it.
void profile_add_wait(struct profile *profile, const struct record *record,
		      const struct measure *measure);
// The wait that a RECORD_THREAD_STACK shows. It is added when it ends, or the trace does.
void profile_add_open_wait(struct profile *profile, const struct record *record,
			   const struct measure *measure);

// From now on a thread works for a request of this route; or, with NULLs, for none.
void profile_set_route(struct profile *profile, uint32_t tid, const char *method,
		       const char *route);

// For what is weighed only later: the thread and the stack of a record.
struct profile_mark {
	uint32_t thread, stack;
	uint64_t time_ns;
};

bool profile_mark(struct profile *profile, const struct record *record, struct profile_mark *mark);
void profile_add_marked(struct profile *profile, struct profile_mark mark,
			const struct measure *measure, uint64_t value, const char *label);

// For analyses that count something of their own. The index of the record's process, or
// PROFILE_NONE if the filter leaves the record out.
uint32_t profile_process_of(struct profile *profile, const struct record *record);
uint64_t profile_time_within(struct profile *profile, uint64_t from_ns, uint64_t to_ns);
uint32_t profile_stack_of(struct profile *profile, const struct record *record);

bool profile_filter_has_process(const struct profile_filter *filter, uint32_t pid, const char *name,
				const char *title);
const char *frame_kind_name(enum frame_kind kind); // "native", "managed", "kernel", "marker"

#define PROFILE_MAX_DEPTH (RECORD_MAX_FRAMES + 2)
// Writes a stack's frames, innermost first, and returns their number.
size_t profile_stack_frames(const struct profile *profile, uint32_t stack,
			    uint32_t frames[PROFILE_MAX_DEPTH]);

// "module!name", as PerfView writes frames; a name that starts with its module stays as it is.
void profile_frame_append(struct buffer *out, const struct profile_frame *frame);
