// Time off a CPU: the waits that switches end, and those that only a look at a thread shows.
#include "collector/analysis/profile/builder.h"

// The length of a wait is read a little before or after its thread's stack.
#define SAME_WAIT_NS (20 * NS_PER_MS)

static void add_wakeup(struct builder *b, uint32_t thread, uint32_t waker_tid, uint64_t ns)
{
	const struct thread *known =
		waker_tid ? model_find_thread(b->trace->model, waker_tid) : NULL;
	uint32_t waker = known ? intern_thread(b, known) : PROFILE_NO_WAKER, index;
	if (b->wakeups.count >= b->profile.max_stacks &&
	    !map_get(&b->wakeups, index_pair(thread, waker))) {
		b->profile.overflowed = true;
		waker = PROFILE_NO_WAKER;
	}
	if (!index_find(&b->wakeups, index_pair(thread, waker), &index)) {
		*array_add(&b->profile.wakeups) =
			(struct profile_wakeup){ .thread = thread, .waker = waker };
		index = index_remember(&b->wakeups, index_pair(thread, waker),
				       b->profile.wakeups.count - 1);
	}
	b->profile.wakeups.items[index].ns += ns;
	b->profile.wakeups.items[index].count++;
}

static void close_wait(struct builder *b, struct thread_watch *watch, bool unfinished)
{
	struct profile_weight weight = watch->open;
	uint64_t length_ns = sub_or_zero(watch->open_seen_ns, watch->open_from_ns);
	watch->open.stack = 0;
	weight.unfinished = unfinished;
	weight.value = time_within(b, watch->open_seen_ns, length_ns, 0);
	if (weight.stack && weight.value)
		add_weight(b, weight, watch->open_seen_ns, length_ns);
}

void close_waits(struct builder *b)
{
	map_for_each_value(struct thread_watch, watch, &b->watches)
		close_wait(b, watch, true);
}

static void add_ready(struct builder *b, struct profile_weight weight, const struct record *record,
		      uint64_t whole_ns)
{
	weight.stack = stack_push(b, record->frame_count ? weight.stack : 0, b->ready_frame);
	weight.activity = weight.activity == WAIT_IN_TRACING ? WAIT_IN_TRACING : WAIT_FOR_CPU;
	add_weight(b, weight, record->time_ns, whole_ns);
	b->profile.threads.items[weight.thread].ready_ns += weight.value;
}

void profile_add_wait(struct profile *profile, const struct record *record,
		      const struct measure *measure)
{
	struct context_switch wait;
	if (!profile || !builtin_decode(record, &wait))
		return;
	struct builder *b = builder_of(profile);
	struct thread_watch *watch = map_get(&b->watches, record->tid);
	struct profile_weight seen = watch ? watch->open : (struct profile_weight){ 0 };
	bool for_io = watch && watch->left_for_io;
	if (for_io)
		watch->left_for_io = false;
	if (seen.stack) {
		watch->open.stack = 0;
		wait.off_ns = wait.off_ns ?: sub_or_zero(record->time_ns, watch->open_from_ns);
	}
	wait.ready_ns = min_u64(wait.ready_ns, wait.off_ns);
	uint64_t blocked_ns = time_within(b, record->time_ns, wait.off_ns, wait.ready_ns);
	uint64_t ready_ns = time_within(b, record->time_ns, wait.ready_ns, 0);
	struct thread *thread = blocked_ns || ready_ns ? wanted_thread(b, record) : NULL;
	if (!thread)
		return;
	struct profile_weight weight = seen.stack && !record->frame_count
					       ? seen
					       : weight_of(b, thread, record, measure, wait.off_ns);
	if (for_io && (weight.activity == WAIT_UNKNOWN || weight.activity == WAIT_OTHER))
		weight.activity = WAIT_FOR_DISK;
	if (blocked_ns) {
		weight.value = blocked_ns;
		add_weight(b, weight, record->time_ns - wait.ready_ns, wait.off_ns - wait.ready_ns);
		// Outside a pause, nobody notes who wakes a thinned process's threads.
		if (wait.waker_tid || !model_detail(b->trace->model, record->pid, DETAIL_SWITCHES))
			add_wakeup(b, weight.thread, (uint32_t)wait.waker_tid, blocked_ns);
	}
	weight.value = ready_ns;
	weight.count = !blocked_ns;
	if (ready_ns)
		add_ready(b, weight, record, wait.ready_ns);
}

void profile_add_totals(struct profile *profile, const struct record *record,
			const struct measure *measure)
{
	struct totals totals;
	if (!profile || !builtin_decode(record, &totals))
		return;
	struct builder *b = builder_of(profile);
	// Where in that time they fell is not known, so a filter takes its share of them.
	uint64_t span_ns = totals.running_ns + totals.ready_ns + totals.blocked_ns;
	uint64_t within_ns = time_within(b, record->time_ns, span_ns, 0);
	struct thread *thread = within_ns ? wanted_thread(b, record) : NULL;
	if (!thread)
		return;
	double share = (double)within_ns / (double)span_ns;
	struct profile_weight weight = weight_of(b, thread, record, measure, 1);
	weight.count = totals.switches;
	weight.value = (uint64_t)(share * (double)totals.blocked_ns);
	add_weight(b, weight, record->time_ns, span_ns);
	weight.count = 0;
	weight.value = (uint64_t)(share * (double)totals.ready_ns);
	if (weight.value)
		add_ready(b, weight, record, span_ns);
}

void profile_add_open_wait(struct profile *profile, const struct record *record,
			   const struct measure *measure)
{
	struct thread_stack look;
	if (!profile || !builtin_decode(record, &look))
		return;
	struct builder *b = builder_of(profile);
	struct thread *thread = wanted_thread(b, record);
	if (!thread)
		return;
	struct thread_watch *watch = watch_of(b, record->tid);
	uint64_t from_ns = sub_or_zero(record->time_ns, look.waited_ns);
	bool switches_seen = model_config(b->trace->model)->scheduling;
	// Where the kernel does not tell its length, the lack of a switch shows that it is one
	// wait.
	bool goes_on =
		look.waited_ns ? from_ns < watch->open_seen_ns + SAME_WAIT_NS : switches_seen;
	if (look.state == THREAD_RUNNABLE || !goes_on)
		close_wait(b, watch, false);
	if (look.state == THREAD_RUNNABLE)
		return;
	watch->open_from_ns = watch->open.stack ? watch->open_from_ns : from_ns;
	watch->open_seen_ns = record->time_ns;
	watch->open = weight_of(b, thread, record, measure, look.waited_ns ?: 1);
	// Its stack lacks the scheduler's frames, which would say so.
	if (look.state == THREAD_IO_WAIT && BIT(watch->open.activity) & BLOCKING_WAITS)
		watch->open.activity = WAIT_FOR_DISK;
	b->profile.threads.items[watch->open.thread].last_wait_ns =
		max_u64(look.waited_ns, record->time_ns - watch->open_from_ns);
}
