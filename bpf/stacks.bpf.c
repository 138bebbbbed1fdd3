// Captures the current thread for the unwinder: its kernel frames, its user registers, and its
// user stack from the stack pointer to the stack's top. Most stacks take a few KiB, so copying
// exactly that costs less than perf's fixed 8 KiB, and still reaches the root of the deep ones.
#include <linux/bpf_perf_event.h>

#include "bpf/budget.h"
#include "bpf/own_time.h"
#include "bpf/pending_switch.h"
#include "bpf/targets.h"
#include "bpf/user_stack.h"
#include "bpf/watches.h"

#define PAGE_BYTES 4096 // The smallest; a larger page is tried in pieces.
#define KERNEL_BYTES (STACK_KERNEL_FRAMES * sizeof(__u64))
#define MAX_BYTES (KERNEL_BYTES + STACK_INNER_BYTES + STACK_OUTER_BYTES)

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define FAULT_WINDOW_NS (256 * 1000 * 1000)
#define FAULTS_PER_STRIDE 32
#define TOUCH_WINDOW_NS (1000 * 1000 * 1000)

// 20,000 a second, and a tenth of a second ahead of that.
#define TRACEPOINT_COST_NS (50 * 1000)
#define TRACEPOINT_CREDIT_NS (100 * 1000 * 1000)

struct fault_rate {
	__u64 since_ns, count;
};

// In faults.
struct touch_rate {
	__u64 since_ns, count;
	__u64 gap, left; // From the last touch that was taken to the next.
};

struct draft {
	struct stack_event head;
	__u8 bytes[MAX_BYTES];
	__u64 in_use; // By a tracepoint, within which another may fire.
};

// For each CPU that has a place: one for the programs of perf events, of which the kernel runs one
// at a time, one for switches, and one for raw tracepoints. A per-CPU map cannot have values this
// large, and would have them for every possible CPU.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

// By CPU: its place among the drafts plus one, or 0. The collector hands them out.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} draft_places SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} stack_ring SEC(".maps");

// Each thread that unwinds has a ring, so that no lock is shared by all CPUs of a large machine.
// The first is the one above: putting a ring in here waits for a grace period.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} further_rings SEC(".maps");

// Of minor and of major faults.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct fault_rate);
} fault_rates SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct touch_rate);
} touch_rates SEC(".maps");

const volatile __u32 touch_marks; // Those that a process must have.
const volatile __u32 touches_per_stride = 1;
const volatile __u32 ring_bytes, ring_count = 1, place_count = 1;
const volatile __u32 switch_drafts, tracepoint_drafts; // The index of the first.

__u64 lost_samples, lost_switches, lost_faults;
__u64 touch_period; // The faults that each run stands for; the collector sets it.
__u64 touch_runs; // Roughly, since CPUs do not take turns.
bool place_wanted;
static __u64 tracepoints_paid_ns;

// Global functions are verified once, not once for each caller and each round of a loop.
__noinline int copy_bytes(__u32 draft_index, __u64 at, __u64 address, __u64 size)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &draft_index);
	if (!draft)
		return -1;
	if (at <= MAX_BYTES - STACK_OUTER_BYTES && size <= STACK_OUTER_BYTES)
		return (int)bpf_probe_read_user(draft->bytes + at, size, (void *)address);
	barrier_var(at);
	barrier_var(size);
	if (at <= MAX_BYTES - PAGE_BYTES && size <= PAGE_BYTES)
		return (int)bpf_probe_read_user(draft->bytes + at, size, (void *)address);
	return -1;
}

// Copies the part of [start, end) that lies in its nth page, and returns where that part ends.
__noinline __u64 copy_page(__u32 draft_index, __u64 at, __u64 start, __u64 end, __u64 nth)
{
	__u64 from = (start & -PAGE_BYTES) + nth * PAGE_BYTES, to = from + PAGE_BYTES;
	from = from < start ? start : from;
	to = to > end ? end : to;
	if (from >= to || copy_bytes(draft_index, at + (from - start), from, to - from))
		return 0;
	return to - start;
}

// Returns the bytes copied. Pages that were never touched or are swapped out read as zeros.
__noinline __u32 copy_region(__u32 draft_index, __u64 at, __u64 start, __u64 size)
{
	if (!size || !copy_bytes(draft_index, at, start, size))
		return size;
	__u64 copied = 0;
	for (__u64 nth = 0; nth <= STACK_OUTER_BYTES / PAGE_BYTES; nth++)
		copied = copy_page(draft_index, at, start, start + size, nth) ?: copied;
	return copied;
}

static __always_inline __u64 least(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

// Of a stack that is too deep we take both ends: what lies between may be one large frame.
__noinline int choose_regions(__u32 draft_index)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &draft_index);
	if (!draft)
		return 0;
	struct stack_event *head = &draft->head;
	struct task_struct___stacks *task = (void *)current_task();
	__u64 sp = head->registers[STACK_SP];
	__u64 inner = (sp - RED_ZONE) & -8, inner_end, outer, outer_end;
	__u64 alternate = READ(task, sas_ss_sp), alternate_size = READ(task, sas_ss_size);
	if (sp - alternate < alternate_size) {
		inner_end = alternate + alternate_size;
		sp = interrupted_sp(inner_end);
		outer = sp - RED_ZONE;
		outer_end = sp ? stack_top(task, head->initial_sp, sp) : outer;
	} else {
		outer_end = stack_top(task, head->initial_sp, sp);
		inner_end = least(outer_end, inner + STACK_INNER_BYTES);
		outer = outer_end - least(outer_end - inner_end, STACK_OUTER_BYTES);
	}
	head->region_start[0] = inner;
	head->region_size[0] = least(inner_end - inner, STACK_INNER_BYTES) & -8;
	head->region_start[1] = outer;
	head->region_size[1] = least(outer_end - outer, STACK_OUTER_BYTES) & -8;
	return 0;
}

__noinline int read_user_state(__u32 draft_index)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &draft_index);
	if (!draft)
		return 0;
	struct stack_event *head = &draft->head;
	struct task_struct___stacks *task = (void *)current_task();
	struct mm_struct___stacks *mm = READ(task, mm);
	head->region_size[0] = head->region_size[1] = 0;
	if (!has_user_stack(task))
		return 0;
	head->initial_sp = READ(mm, start_stack);
	__u16 flags = read_user_registers(task, head->registers);
	head->flags |= flags;
	return flags == STACK_USER ? choose_regions(draft_index) : 0;
}

static __always_inline void *ring_of(__u32 draft_index)
{
	if (ring_count == 1)
		return &stack_ring;
	__u32 index = draft_index % place_count % ring_count;
	return index ? bpf_map_lookup_elem(&further_rings, &index) : (void *)&stack_ring;
}

// Completes a draft that has its event and its kernel frames.
__noinline int submit(__u32 draft_index)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &draft_index);
	void *ring = ring_of(draft_index);
	if (!draft || !ring)
		return -1;
	struct stack_event *head = &draft->head;
	read_user_state(draft_index);

	// As the ring fills up, stacks are cut ever shorter. Its last eighth takes no stack bytes,
	// so that thousands of samples still count.
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	__u64 eighth = ring_bytes / 8;
	__u64 allowed = (7 * eighth - least(used, 7 * eighth)) / 8 & -8;
	__u64 size = head->kernel_frame_count * sizeof(__u64);
	for (int i = 0; i < 2; i++) {
		head->region_size[i] = copy_region(draft_index, size, head->region_start[i],
						   least(head->region_size[i], allowed));
		size += head->region_size[i];
		allowed -= head->region_size[i];
	}
	// At the very end of exec, the registers are still those of the old program.
	struct task_struct___stacks *task = (void *)current_task();
	if (allowed && !head->region_size[0] && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		head->flags &= ~STACK_USER;
	size += sizeof(*head);
	barrier_var(size);
	if (size > sizeof(*head) + MAX_BYTES)
		return -1;
	// The reader comes by itself several times a second. Wake it for each eighth of the ring.
	__u64 wake =
		(used + size) / eighth > used / eighth ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	int result = (int)bpf_ringbuf_output(ring, draft, size, wake);
	struct cpu_state *state = state_of(head->cpu);
	if (state)
		state->spent_ns += bpf_ktime_get_ns() - head->event.time_ns;
	return result;
}

// This CPU's, among those from `*index` on.
static __always_inline struct draft *find_draft(__u32 *index)
{
	__u32 cpu = bpf_get_smp_processor_id();
	const __u32 *place = bpf_map_lookup_elem(&draft_places, &cpu);
	if (!place || !*place) {
		place_wanted = true;
		return NULL;
	}
	*index += *place - 1;
	return bpf_map_lookup_elem(&drafts, index);
}

static __always_inline int capture(void *context, const struct stack_switch *event, __u16 flags,
				   __u64 count, __u64 skipped_frames)
{
	__u32 draft_index = flags & STACK_SWITCH ? switch_drafts : 0;
	struct draft *draft = find_draft(&draft_index);
	if (!draft)
		return -1;
	draft->head.event = *event;
	draft->head.cpu = bpf_get_smp_processor_id();
	draft->head.flags = flags;
	draft->head.count = count;
	long size = bpf_get_stack(context, draft->bytes, KERNEL_BYTES, skipped_frames);
	draft->head.kernel_frame_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;
	return submit(draft_index);
}

SEC("perf_event")
int take_sample(void *context)
{
	struct stack_switch event = {};
	const struct target_table *table = target_table_get();
	if (!table || !current_target(&event.pid, &event.tid))
		return 0;
	const struct process_watch *watch = watch_of(event.pid, marks_of(table, event.pid));
	__u32 stride = watch ? watch->sample_stride : 0;
	if (stride && bpf_get_prandom_u32() % stride)
		return 0;
	event.time_ns = bpf_ktime_get_ns();
	if (capture(context, &event, 0, stride, 0))
		__sync_fetch_and_add(&lost_samples, 1);
	return 0;
}

// Rare faults are all taken. The more a CPU has had lately, the smaller is the chance of each, and
// the more it stands for: so the sums are right on average, and the samples few.
static __always_inline int take_fault(void *context, __u32 major)
{
	struct stack_switch event = {};
	if (!current_target(&event.pid, &event.tid))
		return 0;
	struct fault_rate *rate = bpf_map_lookup_elem(&fault_rates, &major);
	if (!rate)
		return 0;
	event.time_ns = bpf_ktime_get_ns();
	if (event.time_ns - rate->since_ns > FAULT_WINDOW_NS)
		*rate = (struct fault_rate){ .since_ns = event.time_ns };
	__u64 stride = 1 + rate->count++ / FAULTS_PER_STRIDE;
	if (bpf_get_prandom_u32() % stride == 0 &&
	    capture(context, &event, STACK_FAULT | (major ? STACK_MAJOR_FAULT : 0), stride, 0))
		__sync_fetch_and_add(&lost_faults, 1);
	return 0;
}

SEC("perf_event")
int take_minor_fault(void *context)
{
	return take_fault(context, 0);
}

SEC("perf_event")
int take_major_fault(void *context)
{
	return take_fault(context, 1);
}

// Thins faults out as take_fault does, but by gaps that vary only a little. So a burst is weighed
// nearly exactly, and no loop keeps step with the samples.
SEC("perf_event")
int take_touch(struct bpf_perf_event_data *context)
{
	struct stack_switch event = {};
	__u32 draft_index = 0;
	__u64 period = touch_period;
	touch_runs++;
	const struct target_table *table = target_table_get();
	struct touch_rate *rate = bpf_map_lookup_elem(&touch_rates, &draft_index);
	if (!table || !rate || !current_target(&event.pid, &event.tid) ||
	    !(marks_of(table, event.pid) & touch_marks))
		return 0;
	event.time_ns = bpf_ktime_get_ns();
	if (event.time_ns - rate->since_ns > TOUCH_WINDOW_NS)
		*rate = (struct touch_rate){ .since_ns = event.time_ns };
	rate->count += period;
	rate->gap += period;
	if (rate->gap < rate->left)
		return 0;
	__u64 faults = rate->gap, stride = 1 + rate->count / touches_per_stride;
	rate->gap = 0;
	rate->left = stride / 2 + bpf_get_prandom_u32() % stride;
	struct draft *draft = find_draft(&draft_index);
	if (draft) {
		draft->head.event = event;
		draft->head.cpu = bpf_get_smp_processor_id();
		draft->head.flags = STACK_TOUCH;
		draft->head.count = faults;
		draft->head.address = context->addr;
		draft->head.kernel_frame_count = 0;
	}
	if (!draft || submit(draft_index))
		__sync_fetch_and_add(&lost_faults, 1);
	return 0;
}

// perf records the event itself, so one that is passed over here only keeps its poorer stack.
static __always_inline void take_tracepoint(__u32 draft_index)
{
	struct stack_switch event = {};
	if (!current_target(&event.pid, &event.tid))
		return;
	struct draft *draft = find_draft(&draft_index);
	void *ring = ring_of(draft_index);
	event.time_ns = bpf_ktime_get_ns();
	if (!draft || !ring || draft->in_use ||
	    tracepoints_paid_ns > event.time_ns + TRACEPOINT_CREDIT_NS ||
	    bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_bytes / 2)
		return;
	*(volatile __u64 *)&draft->in_use = true;
	budget_spend(&tracepoints_paid_ns, TRACEPOINT_COST_NS, event.time_ns);
	draft->head.event = event;
	draft->head.cpu = bpf_get_smp_processor_id();
	draft->head.flags = STACK_TRACEPOINT;
	draft->head.kernel_frame_count = 0;
	submit(draft_index);
	*(volatile __u64 *)&draft->in_use = false;
}

SEC("raw_tp")
int at_tracepoint(void *context)
{
	take_tracepoint(tracepoint_drafts);
	return 0;
}

// Those of system calls have no raw form. This type of program would not do for the others: where
// one interrupts it, the kernel drops the event, uncounted.
SEC("tracepoint")
int at_system_call(void *context)
{
	take_tracepoint(0);
	return 1; // Else perf would not record it, for us or for anyone.
}

static __always_inline int finish_switch(void *context, __u64 skipped_frames)
{
	__u32 zero = 0;
	struct stack_switch *pending = bpf_map_lookup_elem(&pending_switch, &zero);
	if (!pending || !pending->time_ns)
		return 0;
	__u64 lost = pending->overwritten;
	lost += capture(context, pending, STACK_SWITCH, 0, skipped_frames) != 0;
	if (lost)
		__sync_fetch_and_add(&lost_switches, lost);
	pending->time_ns = 0;
	pending->overwritten = 0;
	return 0;
}

// Either runs first thing in the thread that was switched in, whose stack is as it left it.
SEC("raw_tp/sched_exit_tp")
int resume_at_tracepoint(void *context)
{
	enum {
		TRACING_FRAMES = 3
	};
	return finish_switch(context, TRACING_FRAMES);
}

SEC("kprobe")
int resume_at_kprobe(void *context)
{
	return finish_switch(context, 1);
}
