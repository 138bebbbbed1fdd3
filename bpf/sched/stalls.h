// Programs that time a thread's waits for memory: page faults, direct reclaim and compaction.
//
// Time is counted once, for the innermost of these. It is added up for about a millisecond, and
// reported at every switch, so that a report covers either running or sleeping, and never a wait
// for a CPU.
#pragma once

#include "arch_registers.h"
#include "bpf/own_time.h"
#include "bpf/sched/thinning.h"

#define STALL_SPAN_NS MS
#define LONG_STALL_NS (100 * US) // Reported at once, since no later event may come to flush it.
#define LEAST_MINOR_NS (20 * US) // A few scattered minor faults are ordinary work.
#define MOST_BACKDATING_NS (5 * MS) // Well within the lag of the reader's watermark.

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} stall_ring SEC(".maps");

// The collector turns the programs for the ends of faults off while only others would pay for
// them. A record here asks for them again.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} bell_ring SEC(".maps");

__u64 stalls_lost SHARED;
bool fault_ends_rest SHARED;

VERIFIED_ONCE_IF_ABLE int stall_report(struct thread_track *track, __u64 now)
{
	if (!track)
		return 0;
	struct stall_track *stall = &track->stall;
	struct stall_event *sum = &stall->sum;
	if (sum->duration_ns[WAIT_MINOR_FAULT] >= LEAST_MINOR_NS ||
	    (sum->duration_ns[WAIT_MAJOR_FAULT] | sum->duration_ns[WAIT_RECLAIM] |
	     sum->duration_ns[WAIT_COMPACTION])) {
		sum->time_ns = now - stall->last_ns < MOST_BACKDATING_NS ? stall->last_ns : now;
		sum->span_ns = sum->time_ns - stall->first_ns;
		sum->pid = track->pid;
		sum->tid = track->tid;
		if (bpf_ringbuf_output(&stall_ring, sum, sizeof(*sum), BPF_RB_NO_WAKEUP))
			__sync_fetch_and_add(&stalls_lost, 1);
	}
	*sum = (struct stall_event){ 0 };
	stall->first_ns = 0;
	return 0;
}

static __always_inline void stall_count(struct stall_track *stall, __u32 kind, __u64 until_ns)
{
	if (until_ns <= stall->since_ns)
		return;
	stall->first_ns = stall->first_ns ?: stall->since_ns;
	stall->sum.duration_ns[kind % WAIT_KINDS] += until_ns - stall->since_ns;
	stall->since_ns = stall->last_ns = until_ns;
}

// A fault that ends in a signal reports no end; the changed user registers show that it is over.
static __always_inline bool still_in_fault(struct stall_track *stall, struct task_struct *task)
{
	if (stall->fault_ip && (user_ip(task) != stall->fault_ip ||
				user_sp(task) != stall->fault_sp || in_system_call(task)))
		stall->fault_ip = 0;
	return stall->fault_ip;
}

static __always_inline void stall_switch_out(struct thread_track *track, struct task_struct *task,
					     __u32 state, __u64 now)
{
	struct stall_track *stall = &track->stall;
	if (still_in_fault(stall, task) || stall->nested) {
		stall->blocked_kind =
			stall->nested
				?: (state == LEFT_IO_WAIT ? WAIT_MAJOR_FAULT : WAIT_MINOR_FAULT);
		stall_count(stall, stall->blocked_kind, now);
	}
	if (stall->first_ns)
		stall_report(track, now);
	// A thread that is stopped on its way out of a fault no longer waits for memory.
	if (state == LEFT_STOPPED)
		stall->fault_ip = 0;
}

static __always_inline void stall_switch_in(struct thread_track *track, __u64 ready_ns, __u64 now)
{
	struct stall_track *stall = &track->stall;
	if (!stall->fault_ip && !stall->nested)
		return;
	stall_count(stall, stall->blocked_kind, now - ready_ns);
	if (stall->first_ns)
		stall_report(track, now);
	stall->since_ns = now;
}

// For a running thread under a watch: what its track held is void after unrecorded switches.
static __always_inline void track_catch_up(struct thread_track *track,
					   const struct task_struct *task)
{
	__u32 runs = kernel_can_thin() ? READ(task, sched_info.pcount) : 0;
	if (track->seen_runs == runs)
		return;
	track->seen_runs = runs;
	track->stall = (struct stall_track){ 0 };
	track->steal.queue = 0;
}

enum holdup {
	HOLDUP_BEGINS, // A wait for memory.
	HOLDUP_ENDS,
	HOLDUP_STEAL,
};

// NULL unless that is recorded of the running thread now.
static __always_inline struct thread_track *current_track(struct task_struct *task,
							  enum holdup holdup)
{
	const struct target_table *table = target_table_get();
	__u32 pid = table ? task_pid(task) : 0;
	__u32 marks = pid ? marks_of(table, pid) : 0;
	if (!(marks & MARK_SCHEDULING))
		return NULL;
	struct process_watch *watch = watch_of(pid, marks);
	bool always = holdup == HOLDUP_STEAL ? !watch || !watch->thinned
		      : watch		     ? watch->all_faults
					     : settings.all_faults;
	if (!always &&
	    !(watch && (holdup == HOLDUP_ENDS ? watch->paused_until_ns != 0 : pause_look(watch))))
		return NULL;
	struct thread_track *track =
		holdup == HOLDUP_ENDS ? track_find(task) : track_get(task, pid);
	if (track && watch)
		track_catch_up(track, task);
	return track;
}

static __always_inline void stall_begins(struct thread_track *track, __u64 now)
{
	struct stall_track *stall = &track->stall;
	if (stall->first_ns && now - stall->first_ns >= STALL_SPAN_NS)
		stall_report(track, now);
	stall->since_ns = now;
}

static __always_inline void stall_ends(struct thread_track *track, __u32 kind)
{
	struct stall_track *stall = &track->stall;
	__u64 now = bpf_ktime_get_ns();
	bool is_long = now - stall->since_ns >= LONG_STALL_NS;
	stall_count(stall, kind, now);
	stall->sum.count[kind % WAIT_KINDS]++;
	if (stall->first_ns && (is_long || now - stall->first_ns >= STALL_SPAN_NS))
		stall_report(track, now);
}

static __always_inline void fault_begins(struct cpu_state *state)
{
	struct task_struct *task = current_task();
	struct thread_track *track = current_track(task, HOLDUP_BEGINS);
	if (!track)
		return;
	state->timed_faults++;
	if (fault_ends_rest) {
		fault_ends_rest = false;
		bpf_ringbuf_output(&bell_ring, &track->pid, sizeof(track->pid),
				   BPF_RB_FORCE_WAKEUP);
	}
	track->stall.nested = 0;
	stall_begins(track, bpf_ktime_get_ns());
	track->stall.fault_sp = user_sp(task);
	track->stall.fault_ip = user_ip(task);
}

SEC(FAULT_BEGINS_SECTION)
int on_fault(void *context)
{
	struct cpu_state *state = state_of(bpf_get_smp_processor_id());
	if (!state)
		return 0;
	__u64 begun_ns = own_time_begin(state);
	fault_begins(state);
	own_time_end(state, begun_ns);
	return 0;
}

// The end of a fault has no tracepoint, but perf counts it as minor or major.
static __always_inline int fault_ends(__u32 kind)
{
	struct cpu_state *state = state_of(bpf_get_smp_processor_id());
	if (!state)
		return 0;
	__u64 begun_ns = own_time_begin(state);
	struct task_struct *task = current_task();
	struct thread_track *track = current_track(task, HOLDUP_ENDS);
	state->other_faults += !track;
	if (track && still_in_fault(&track->stall, task)) {
		stall_ends(track, kind);
		track->stall.fault_ip = 0;
	}
	own_time_end(state, begun_ns);
	return 0;
}

SEC("perf_event")
int on_minor_fault(void *context)
{
	return fault_ends(WAIT_MINOR_FAULT);
}

SEC("perf_event")
int on_major_fault(void *context)
{
	return fault_ends(WAIT_MAJOR_FAULT);
}

static __always_inline int nested_begins(__u32 kind)
{
	struct task_struct *task = current_task();
	struct thread_track *track = current_track(task, HOLDUP_BEGINS);
	if (!track || track->stall.nested)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	if (still_in_fault(&track->stall, task))
		stall_count(&track->stall, WAIT_MINOR_FAULT, now);
	stall_begins(track, now);
	track->stall.nested = kind;
	return 0;
}

static __always_inline int nested_ends(__u32 kind)
{
	struct thread_track *track = track_find(current_task());
	if (track && track->stall.nested == kind) {
		stall_ends(track, kind);
		track->stall.nested = 0;
	}
	return 0;
}

// The collector attaches these four to the tracepoints that the kernel has.
SEC("raw_tp")
int on_reclaim(void *context)
{
	return nested_begins(WAIT_RECLAIM);
}

SEC("raw_tp")
int on_reclaimed(void *context)
{
	return nested_ends(WAIT_RECLAIM);
}

SEC("raw_tp")
int on_compaction(void *context)
{
	return nested_begins(WAIT_COMPACTION);
}

SEC("raw_tp")
int on_compacted(void *context)
{
	return nested_ends(WAIT_COMPACTION);
}
