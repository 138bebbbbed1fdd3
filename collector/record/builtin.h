// The records that the collector makes itself, and their payloads. docs/format.md specifies them.
// Numbers travel as varuints, spans as a 16-bit length and bytes, both in the order given here.
// Stored traces depend on that order: a new field goes at the end, and is 0 in older traces.
#pragma once

#include "collector/record/record.h"
#include "nettrace/base/buffer.h"

// RECORD_CPU_SAMPLE (Universal.Events cpu).
struct cpu_sample {
	uint64_t weight; // PerfView's metric: whole milliseconds, and at least 1.
	// The exact period is in the configuration; this keeps a sample to one byte of payload.
};

enum thread_state {
	THREAD_RUNNABLE, // Preempted, throttled, or it yielded.
	THREAD_SLEEPING,
	THREAD_UNINTERRUPTIBLE,
	THREAD_IO_WAIT,
	THREAD_STOPPED, // By a signal, a debugger or the freezer.
	THREAD_DEAD,
};

// A context switch on the record's CPU, with the wake-up that led to it. The record's thread is
// the one switched in, and its stack, if any, is where that thread had blocked.
// RECORD_TARGET_SWITCH (Universal.Events cswitch): a target's thread is switched in.
// RECORD_OTHER_SWITCH: any other is, or the idle task, while a target's thread leaves that CPU or
// waits for it. It has only the `previous` fields.
struct context_switch {
	uint64_t off_ns; // How long the thread was off CPU; 0 if it left before the recording.
	uint64_t ready_ns; // The last part of that, spent runnable: all of it, if preempted.
	uint64_t waker_tid; // 0 if it was preempted, or woken by an interrupt or a non-target.
	uint64_t previous_tid;
	uint64_t previous_state; // enum thread_state
};

// RECORD_THROTTLE: the record's thread was runnable but held back by a CPU quota. It comes no
// later than the switch that ends the wait, and the interval lies within that wait.
struct throttle {
	uint64_t ended_ago_ns, duration_ns;
	uint64_t cgroup_id; // The cgroup whose quota ran out.
};

// RECORD_SUSPEND_SIGNAL: the record's thread was sent SIGRTMIN from within its process, which is
// how a runtime asks for a safe point. It has no payload.

enum stall_kind {
	STALL_MINOR_FAULT,
	STALL_MAJOR_FAULT,
	STALL_RECLAIM,
	STALL_COMPACTION,
};

// RECORD_STALL: in the `span_ns` before the record, its thread spent `duration_ns` of wall time
// waiting for memory, `count` times.
struct stall {
	uint64_t kind; // enum stall_kind
	uint64_t span_ns, duration_ns, count;
};

// RECORD_STEAL: of the `span_ns` before the record, in which its thread was on a CPU, a hypervisor
// took `duration_ns`.
struct steal {
	uint64_t span_ns, duration_ns;
};

// RECORD_THREAD_STACK: a look at the record's thread, whose stack the record has.
struct thread_stack {
	uint64_t state; // enum thread_state; THREAD_RUNNABLE also if it is running.
	uint64_t waited_ns; // Since it last ran, which may be before the trace; 0 if unknown.
};

// RECORD_FAULT_SAMPLE: a page fault of the record's thread, with its stack.
struct fault_sample {
	uint64_t count; // Of the faults that it stands for.
	uint64_t major; // 1 if it waited for storage.
};

// Whose resident memory a mapping is. Stored traces depend on the order.
enum memory_owner {
	OWNER_GC_HEAP,
	OWNER_NATIVE_HEAP, // malloc's, and any other private memory that has no file.
	OWNER_RUNTIME,
	OWNER_STACKS,
	OWNER_FILES,
	OWNER_OTHER,
	OWNER_COUNT,
};

enum owners_basis {
	OWNERS_UNKNOWN,
	OWNERS_COUNTED,
	OWNERS_SAMPLED, // From a part of its pages.
};

// RECORD_MEMORY: a reading of the record's process, in bytes.
struct memory_reading {
	uint64_t resident, swapped;
	// Of its limits, the one with the least room. `limit` is 0 if none could be read.
	uint64_t limit;
	uint64_t limit_version; // Of the cgroup; 0 if the limit is the machine's memory.
	struct span limit_cgroup;
	uint64_t used; // What counts against it, but for the page cache.
	uint64_t anonymous, tmpfs, page_cache; // Of all who share it.

	uint64_t basis; // enum owners_basis. Without one, the rest is 0.
	uint64_t owners[OWNER_COUNT];
	uint64_t gc_committed;
	uint64_t main_arena, thread_arenas; // Parts of the native heap.
	uint64_t thread_arena_count, threads;
};

enum touch_step {
	TOUCH_MADE, // A sampled page fault, with its stack.
	TOUCH_KEPT, // The page of the latest such fault at this address was still there.
	TOUCH_RELEASED, // It is gone, or a later fault has taken its place.
};

// RECORD_PAGE_TOUCH
struct page_touch {
	uint64_t step; // enum touch_step
	uint64_t address; // Of the page.
	uint64_t bytes; // That it stands for. Until it is kept, each fault counts as one page.
	uint64_t owner; // enum memory_owner; only of TOUCH_KEPT.
};

// RECORD_EXIT_STATUS: how the record's process ended. It comes just before its exit.
struct exit_status {
	uint64_t code, signal;
	uint64_t oom_killed; // 1 if the kernel killed it for want of memory.
};

// What a budget can record less of. Stored traces depend on the order, and on that of the levels.
enum detail_subject {
	DETAIL_EXCEPTIONS,
	DETAIL_CONTENTION,
	DETAIL_ALLOCATIONS,
	DETAIL_SWITCHES,
	DETAIL_SAMPLES,
	DETAIL_SUBJECTS,
};

enum detail_level {
	DETAIL_FULL,
	DETAIL_FEW_STACKS, // Every event, and the stacks of some.
	DETAIL_SAMPLED, // Some, which stand for the rest.
	DETAIL_IN_PAUSES, // Of switches: outside GC pauses only long waits, throttling and totals.
	DETAIL_LONG_WAITS, // The same within pauses too.
	DETAIL_LEVELS,
};

extern const char *const detail_subject_names[], *const detail_level_names[];

#define DETAIL_ONE 1000

// RECORD_DETAIL: how much of one subject is recorded of the record's process from now on.
struct detail {
	uint64_t subject; // enum detail_subject
	uint64_t level; // enum detail_level
	// Under DETAIL_SAMPLED: what each record stands for, in units of DETAIL_ONE; 0 if none
	// comes.
	uint64_t weight;
};

// RECORD_TOTALS: what the record's thread did between its last recorded switch in, and the start of
// the wait that the next one ends. That comes at the same time.
struct totals {
	uint64_t switches; // That were not recorded.
	uint64_t running_ns, ready_ns, blocked_ns;
};

enum process_reason {
	PROCESS_EXISTING, // It ran before we first saw it.
	PROCESS_FORKED, // It takes its parent's mappings, and whatever is left empty here.
	PROCESS_EXECUTED, // Its mappings and code are gone.
	PROCESS_UPDATED, // The fields that are not 0 or empty replace those known.
};

// RECORD_PROCESS
struct process_info {
	uint64_t reason; // enum process_reason
	uint64_t start_ns; // On the trace's clock; it may lie before the trace.
	uint64_t parent_pid;
	uint64_t local_pid; // In its own PID namespace.
	uint64_t bystander; // 1 if it is no target, and is only named as having held a CPU.
	struct span name, command_line, cgroup, container_id;
	// In merged traces, where ids are changed to keep hosts apart.
	struct span host;
	uint64_t original_pid;
};

// RECORD_THREAD_START, and RECORD_THREAD_NAME for one that already ran or was renamed.
// RECORD_THREAD_EXIT and RECORD_PROCESS_EXIT have no payload.
struct thread_info {
	struct span name; // Empty keeps the name that is known.
	uint64_t local_tid; // In its own PID namespace; 0 if unknown.
	uint64_t original_tid; // In merged traces.
};

// How the path of the memory that holds a runtime's generated code begins.
#define GENERATED_CODE_PATH "/memfd:doublemapper"

// RECORD_MAPPING: executable memory. It replaces whatever it overlaps.
// RECORD_MODULE_UNLOAD has `start`, `end` and `path`, and removes mappings and code.
struct mapping_info {
	uint64_t start, end; // The end is exclusive.
	struct span path; // As the process sees it; empty for anonymous memory.
	uint64_t file_offset;
	uint64_t device, inode; // As makedev() gives it; 0 if unknown.
	struct span build_id; // Raw bytes.
};

enum code_reason {
	CODE_LOADED,
	CODE_UNLOADED,
	// From a rundown. It is backdated, so it must not replace code that is known.
	CODE_EXISTING,
};

// RECORD_CODE: a range of managed code. Always RECORD_INTERNAL.
struct code_info {
	uint64_t reason; // enum code_reason
	uint64_t start, size;
	struct span module; // The assembly's simple name.
	struct span name; // "Ns.Type.Method(int32)"
	struct span tier; // "Tier0", "OptimizedTier1", "ReadyToRun", ...
	uint64_t token; // Of the method, in its assembly.
	struct span path, pdb_id; // The assembly's file, and the GUID of its PDB; or empty.
};

// RECORD_CGROUP: names a cgroup, no later than its first use and again when its limit changes.
struct cgroup_info {
	uint64_t id;
	uint64_t quota_us, period_us; // A quota of 0 is no limit.
	struct span path;
};

// RECORD_POD: the Kubernetes identity of the record's process.
struct pod_info {
	struct span namespace_name, name, uid, container;
	struct span labels_json; // An object of strings.
};

// RECORD_SESSION: what became of attaching to the record's process.
struct session_info {
	struct span kinds; // "stream", "user_events", "user_events+stream", or "none".
	struct span runtime_version;
	uint64_t command; // The n of CollectTracing<n>.
	uint64_t gc_joins; // 1 if GCJoin events were asked for.
	uint64_t gc_events; // 1 if the events of collections were.
};

#define SERVER_GC_THREAD ".NET Server GC"

enum heap_limit_origin {
	HEAP_LIMIT_UNKNOWN,
	HEAP_LIMIT_NONE,
	HEAP_LIMIT_OF_CGROUP, // The runtime derived it from the memory limit.
	HEAP_LIMIT_CONFIGURED,
};

// RECORD_SETTINGS: how the GC of the record's process is set up, and what confines it.
struct runtime_settings {
	uint64_t cpus; // That it may run on.
	uint64_t server_threads; // The most heaps that it can have; 0 under Workstation GC.
	uint64_t pinned_threads; // Those of them that are held to one CPU of several.
	uint64_t cgroup_version; // Of the CPU controller; 0 if unknown.
	uint64_t memory_limit; // Of its cgroup or an ancestor; 0 for none.
	uint64_t heap_limit;
	uint64_t heap_limit_origin; // enum heap_limit_origin
};

static inline bool runtime_settings_are_known(const struct runtime_settings *settings)
{
	return settings->cpus || settings->heap_limit_origin;
}

// RECORD_CONFIG: what is being recorded from now on, as a JSON object. Its keys are in
// docs/format.md.
struct config_info {
	struct span json;
	uint64_t sample_period_ns; // 0 without CPU samples.
	uint64_t scheduling; // enum scheduling_detail
	uint64_t clr_keywords; // Those of the runtime that are on at level 4 or more.
	uint64_t requests; // 1 if requests are followed.
	uint64_t since_ns; // When the kernel began to record; 0 if unknown.
};

enum scheduling_detail {
	SCHEDULING_NONE,
	SCHEDULING_SWITCHES, // From perf: no throttling and no stalls.
	SCHEDULING_FULL,
};

extern const char *const scheduling_names[];

// RECORD_CLOCK: the wall clock at the record's time.
struct clock_info {
	uint64_t unix_ns, uncertainty_ns;
};

// RECORD_LOSS: records that were produced but are not in the trace. The record's pid is 0 unless
// only one process is concerned.
struct loss {
	uint64_t count;
	uint64_t from_ns, to_ns;
	struct span source; // "stream", "user_events", "sched", "samples", ...
	struct span reason; // "buffer_full", "late", "memory", ...
};

// A runtime's stream broke off. What it still held cannot be counted, so the count is 0.
#define LOSS_CUT_SHORT "cut_short"

const struct schema *builtin_schema(enum record_kind kind);
// The kind of a type, which may come from a file of any version.
enum record_kind builtin_kind_of(const struct nettrace_type *type);

// Makes a record without stack or labels, on CPU_UNKNOWN. `fields` is the struct of that kind, or
// NULL if it has none. The payload replaces the contents of `storage`; long spans are cut.
struct record builtin_record(enum record_kind kind, uint64_t time_ns, uint32_t pid, uint32_t tid,
			     const void *fields, struct buffer *storage);

// For code that handles several kinds alike.
union builtin_fields {
	struct cpu_sample sample;
	struct context_switch context_switch;
	struct throttle throttle;
	struct stall stall;
	struct process_info process;
	struct thread_info thread;
	struct mapping_info mapping;
	struct code_info code;
	struct cgroup_info cgroup;
	struct pod_info pod;
	struct session_info session;
	struct config_info config;
	struct clock_info clock;
	struct loss loss;
	struct steal steal;
	struct runtime_settings settings;
	struct thread_stack thread_stack;
	struct fault_sample fault_sample;
	struct memory_reading memory;
	struct page_touch touch;
	struct exit_status exit_status;
	struct detail detail;
	struct totals totals;
};

// clang-format off
#define BUILTIN_STRUCTS(X) X(cpu_sample) X(context_switch) X(throttle) X(stall) X(process_info) \
	X(thread_info) X(mapping_info) X(code_info) X(cgroup_info) X(pod_info) X(session_info) \
	X(config_info) X(clock_info) X(loss) X(steal) X(runtime_settings) X(thread_stack) \
	X(fault_sample) X(memory_reading) X(page_touch) X(exit_status) X(detail) X(totals)
#define BUILTIN_TAG(type) TAG_##type,
#define BUILTIN_CASE(type) , struct type *: TAG_##type
enum builtin_tag { TAG_NONE, TAG_ANY, BUILTIN_STRUCTS(BUILTIN_TAG) };
// clang-format on

// Fills the struct of the record's kind, whose spans then point into the payload. False if that is
// malformed. Any other type does not compile, and the struct of another kind fails an assertion.
#define builtin_decode(record, fields)                                  \
	builtin_decode_as(record, memset(fields, 0, sizeof(*(fields))), \
			  _Generic((fields), union builtin_fields *     \
				   : TAG_ANY BUILTIN_STRUCTS(BUILTIN_CASE)))
bool builtin_decode_as(const struct record *record, void *fields, enum builtin_tag tag);
