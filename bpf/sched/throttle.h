// How much of a wait for a CPU was spent under a used-up quota.
//
// The kernel has no tracepoint for this, but each run queue of a cgroup adds up the time for which
// it was throttled, by its own limit or an ancestor's. That total is read when a wait begins and
// when it ends. Up to Linux 6.17 every task on such a queue is held; from 6.18 only those that
// have task_struct.throttled set, and the others do wait for a CPU.
#pragma once

#include "bpf/life_events.h"

#define NAMED_LIMIT_COUNT 256
#define RENAME_NS (10000 * MS) // Readers forget a cgroup that is not named for a minute.
#define NO_QUOTA (~0ull)

// Limits that user space was told of, by the low bits of the cgroup's id.
struct named_limit {
	__u64 id, quota_ns, period_ns, named_ns;
};

static struct named_limit named_limits[NAMED_LIMIT_COUNT];

static __always_inline bool kernel_throttles(void)
{
	return bpf_core_field_exists(struct cfs_rq, throttle_count);
}

static __always_inline bool kernel_throttles_tasks(void)
{
	return bpf_core_field_exists(struct task_struct, throttled);
}

// The total of the spells of throttling that have ended. `queue` is a typed pointer.
static __always_inline __u64 ended_spells_ns(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return queue->throttled_clock_self_time;
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return queue->throttled_clock_pelt_time;
	return ((const struct cfs_rq___5_15 *)queue)->throttled_clock_task_time;
}

// The same, with the spell that is going on, where the kernel tells.
VERIFIED_ONCE __u64 all_spells_ns(__u64 queue_address)
{
	const struct cfs_rq *queue = (const void *)queue_address;
	if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
		__u64 since = BPF_CORE_READ(queue, throttled_clock_self);
		__u64 clock = BPF_CORE_READ(queue, rq, clock);
		return BPF_CORE_READ(queue, throttled_clock_self_time) +
		       (since && clock > since ? clock - since : 0);
	}
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return BPF_CORE_READ(queue, throttled_clock_pelt_time);
	return BPF_CORE_READ((const struct cfs_rq___5_15 *)queue, throttled_clock_task_time);
}

static __always_inline __u64 last_spell_start(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_pelt))
		return BPF_CORE_READ(queue, throttled_clock_pelt);
	return BPF_CORE_READ((const struct cfs_rq___5_15 *)queue, throttled_clock_task);
}

// A spell reaches from the group whose quota ran out down to the task. That group is the highest
// that is throttled now, or afterwards the highest whose last spell began with the task's own.
VERIFIED_ONCE __u64 limiting_group(__u64 queue_address, __u64 parent_address)
{
	const struct cfs_rq *queue = (const void *)queue_address;
	const struct sched_entity *entity = (const void *)parent_address;
	bool ongoing = BPF_CORE_READ(queue, throttle_count) > 0;
	__u64 start = last_spell_start(queue);
	for (int i = 0; i < MAX_CGROUP_DEPTH && entity; i++) {
		const struct cfs_rq *above = BPF_CORE_READ(entity, cfs_rq);
		if (ongoing ? BPF_CORE_READ(above, throttle_count) <= 0
			    : last_spell_start(above) != start)
			break;
		queue = above;
		entity = BPF_CORE_READ(entity, parent);
	}
	return (__u64)BPF_CORE_READ(queue, tg);
}

static __always_inline void throttle_wait_begins(struct throttle_track *track,
						 const struct task_struct *task, __u64 now,
						 bool woken)
{
	track->duration_ns = track->watched_since_ns = track->group = 0;
	if (!kernel_throttles() || (kernel_throttles_tasks() && (woken || !task->throttled)))
		return;
	const struct cfs_rq *queue = task->se.cfs_rq;
	track->watched_since_ns = now;
	track->woken = woken;
	track->held = queue->throttle_count > 0;
	if (!track->held) {
		track->counted_ns = ended_spells_ns(queue);
		return;
	}
	__u64 address = (__u64)BPF_CORE_READ(task, se.cfs_rq);
	track->counted_ns = all_spells_ns(address);
	track->group = limiting_group(address, (__u64)BPF_CORE_READ(task, se.parent));
}

VERIFIED_ONCE_IF_ABLE int count_spells(struct throttle_track *track, __u64 queue, __u64 parent,
				       __u64 now)
{
	__u64 total = all_spells_ns(queue);
	if (!track || total <= track->counted_ns)
		return 0;
	if (!track->group)
		track->group = limiting_group(queue, parent);
	// The length is exact, but its position in the wait is estimated: it ends at the refill.
	const struct task_group *group = (const void *)track->group;
	__u64 begin = track->watched_since_ns;
	__u64 refill = BPF_CORE_READ(group, cfs_bandwidth.period_timer._softexpires) -
		       BPF_CORE_READ(group, cfs_bandwidth.period);
	__u64 end = refill > begin && refill < now ? refill : now;
	// A thread that woke into a spell saw the queue's clock as it stood at its last update.
	__u64 most = (track->held && track->woken ? end : now) - begin;
	__u64 duration = total - track->counted_ns < most ? total - track->counted_ns : most;
	if (!track->duration_ns)
		track->from_ns = track->held || end - begin < duration ? begin : end - duration;
	track->duration_ns += duration;
	return 0;
}

// The task leaves its queue, to run or to move.
static __always_inline void throttle_leave_queue(struct throttle_track *track,
						 const struct task_struct *task, __u64 now)
{
	if (!kernel_throttles() || !track->watched_since_ns)
		return;
	if (track->held || ended_spells_ns(task->se.cfs_rq) != track->counted_ns)
		count_spells(track, (__u64)BPF_CORE_READ(task, se.cfs_rq),
			     (__u64)BPF_CORE_READ(task, se.parent), now);
	track->watched_since_ns = 0;
}

static __always_inline void throttle_task_moves(struct throttle_track *track,
						const struct task_struct *task, __u32 cpu)
{
	if (!kernel_throttles() || !track->watched_since_ns)
		return;
	__u64 now = bpf_ktime_get_ns();
	throttle_leave_queue(track, task, now);
	if (kernel_throttles_tasks())
		return;
	const struct cfs_rq *queue;
	bpf_probe_read_kernel(&queue, sizeof(queue),
			      BPF_CORE_READ(task, se.cfs_rq, tg, cfs_rq) + cpu);
	track->watched_since_ns = now;
	track->woken = true;
	track->held = BPF_CORE_READ(queue, throttle_count) > 0;
	track->counted_ns = all_spells_ns((__u64)queue);
}

// Returns the cgroup's id, after naming it if that is due.
VERIFIED_ONCE __u64 name_limit(__u64 group_address, __u64 time_ns)
{
	const struct task_group *group = (const void *)group_address;
	const struct cgroup *cgroup = BPF_CORE_READ(group, css.cgroup);
	struct named_limit limit = { BPF_CORE_READ(cgroup, kn, id),
				     BPF_CORE_READ(group, cfs_bandwidth.quota),
				     BPF_CORE_READ(group, cfs_bandwidth.period), time_ns };
	struct named_limit *named = &named_limits[limit.id % NAMED_LIMIT_COUNT];
	if (named->id == limit.id && named->quota_ns == limit.quota_ns &&
	    named->period_ns == limit.period_ns && time_ns < named->named_ns + RENAME_NS)
		return limit.id;
	struct life_details *details = life_reserve(sizeof(*details));
	if (!details)
		return limit.id;
	details->event = (struct life_event){
		.time_ns = time_ns,
		.kind = LIFE_CGROUP_LIMIT,
		.limit = { limit.id, limit.quota_ns == NO_QUOTA ? 0 : limit.quota_ns / US,
			   limit.period_ns / US },
	};
	put_cgroup_names(details, (__u64)cgroup);
	bpf_ringbuf_submit(details, BPF_RB_NO_WAKEUP);
	*named = limit;
	return limit.id;
}
