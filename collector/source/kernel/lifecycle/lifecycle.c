#include "collector/source/kernel/lifecycle/lifecycle.h"

#include <bpf/libbpf.h>

#include "collector/base/lock.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/ticker.h"
#include "collector/source/kernel/lifecycle/events.h"
#include "collector/source/kernel/lifecycle/proc.h"
#include "collector/source/kernel/queue.h"
#include "collector/source/stacks/stage.h"

#define BUSY_ROUND_NS (3 * NS_PER_MS)
#define STAGE_LAG_NS NS_PER_MS
#define SWEEP_INTERVAL_NS (100 * NS_PER_MS)
#define RELAXED_SWEEP_INTERVAL_NS (2 * NS_PER_S)
// Looks at /proc take at most one part in so many of a core.
#define LOOK_SHARE 1000
#define RELAXED_LOOK_SHARE 5000
#define LOOK_SHARE_WITHOUT_EVENTS 50
// Up to this many targets are described before the start returns, so that none can end unseen.
#define FEW_TARGETS 16

// Pids that have entered or left the set of targets.
struct pending_changes {
	struct id_list present, removed;
};

struct sweep {
	bool of_stale;
	uint64_t interval_ns, share;
	struct id_list pids; // Still to be looked at.
	uint64_t next_look_ns, next_sweep_ns;
};

struct lifecycle {
	struct lifecycle_table table;
	struct ticker ticker;
	const struct kernel_programs *programs;
	struct ring_buffer *life_ring;
	struct perf_group *perf;
	struct kernel_queue queue;
	uint64_t life_lost;
	bool missed_events; // As the latest drain found.
	_Atomic uint64_t applied_ns;

	// Paced separately, so that repair after missed events is not delayed by routine looks.
	struct sweep repair, routine;

	pthread_mutex_t lock;
	struct pending_changes changes;
};

static void on_target_change(void *context, uint32_t pid, enum target_change change)
{
	struct lifecycle *lifecycle = context;
	if (change == TARGET_EXECUTED || change == TARGET_MAY_BE_DOTNET)
		return;
	SCOPED_LOCK(&lifecycle->lock);
	struct pending_changes *changes = &lifecycle->changes;
	struct id_list *list = change == TARGET_REMOVED ? &changes->removed : &changes->present;
	*array_add(list) = pid;
}

static void pending_changes_deinit(struct pending_changes *changes)
{
	array_deinit(&changes->present);
	array_deinit(&changes->removed);
}

static struct pending_changes take_changes(struct lifecycle *lifecycle)
{
	SCOPED_LOCK(&lifecycle->lock);
	struct pending_changes changes = lifecycle->changes;
	lifecycle->changes = (struct pending_changes){ 0 };
	return changes;
}

static void adopt(struct lifecycle_table *table, uint32_t pid, enum process_reason reason)
{
	struct tracked *process = lifecycle_track(table, pid);
	if (!process)
		return;
	if (!marks_of(table->marks, pid))
		marks_set(table->marks, pid, kernel_new_marks(table->context->config));
	if (!lifecycle_adopt(table, process, table->in.watermark_ns, reason)) {
		lifecycle_release(table, process, table->in.watermark_ns);
	} else if (table->in.watermark_ns > table->in.start_ns) {
		// Until it was marked, it may have been named as a bystander.
		lifecycle_describe(table, process, clock_now_ns(),
				   (struct process_info){ .reason = PROCESS_EXISTING });
	}
}

// These two make the table agree with the set of targets, which others change too.
static void follow_present(struct lifecycle_table *table, uint32_t pid)
{
	struct targets *targets = table->context->targets;
	if (!targets_contains(targets, pid))
		return;
	if (!map_get(&table->processes, pid) && pid != table->held_pid)
		adopt(table, pid, PROCESS_EXISTING);
	if (targets_is_dotnet(targets, pid))
		marks_add_scheduling(table->marks, pid);
}

// Only once the events up to the removal are applied: they mean nothing without their process.
static void follow_removed(struct lifecycle_table *table, uint32_t pid, uint64_t now_ns)
{
	struct tracked *process = map_get(&table->processes, pid);
	if (!process || targets_contains(table->context->targets, pid))
		return;
	struct process_stat stat;
	if (procfs_stat(pid, &stat) && !stat.dead) {
		marks_set(table->marks, pid, 0);
		lifecycle_release(table, process, now_ns);
	} else {
		lifecycle_exit(table, process, now_ns);
	}
}

// Without events, a launched command has run exec once it no longer has our command line.
static void watch_held(struct lifecycle_table *table)
{
	scoped_free char *own = procfs_command_line((uint32_t)getpid());
	scoped_free char *its = procfs_command_line(table->held_pid);
	if (own && its && *its && strcmp(own, its) != 0) {
		adopt(table, table->held_pid, PROCESS_FORKED);
		table->held_pid = 0;
	}
}

static bool is_due(const struct sweep *sweep, const struct tracked *process)
{
	return process && process->stale == sweep->of_stale &&
	       (process->stale || process->modules.count);
}

static void look_at_some(struct lifecycle_table *table, struct sweep *sweep, uint64_t now_ns)
{
	if (!sweep->pids.count && now_ns >= sweep->next_sweep_ns) {
		sweep->next_sweep_ns = now_ns + sweep->interval_ns;
		map_for_each(slot, &table->processes)
			if (is_due(sweep, slot->value))
				*array_add(&sweep->pids) = (uint32_t)slot->key;
	}
	sweep->next_look_ns = max_u64(sweep->next_look_ns, sub_or_zero(now_ns, sweep->interval_ns));
	while (sweep->pids.count && sweep->next_look_ns <= now_ns) {
		uint32_t pid = sweep->pids.items[--sweep->pids.count];
		struct tracked *process = map_get(&table->processes, pid);
		if (!is_due(sweep, process))
			continue;
		uint64_t before_ns = clock_thread_cpu_ns();
		lifecycle_look(table, process, now_ns);
		sweep->next_look_ns += (clock_thread_cpu_ns() - before_ns) * sweep->share;
	}
}

static void mark_all_stale(struct lifecycle *lifecycle)
{
	map_for_each_value(struct tracked, process, &lifecycle->table.processes)
		process->stale = process->modules_changed = true;
}

static int queue_life_event(void *context, void *data, size_t size)
{
	const struct life_event *event = data;
	struct perf_item item = { .time_ns = event->time_ns, .type = ITEM_LIFE_EVENT };
	kernel_queue_add(context, &item, (struct span){ data, size });
	return 0;
}

static void queue_perf_item(void *context, const struct perf_item *item, struct span body)
{
	// perf has no filter for these; it gives the pid 0 to those from outside our namespace.
	if (item->pid || item->type == PERF_RECORD_FORK)
		kernel_queue_add(context, item, body);
}

// Returns the number of events that were lost.
static uint64_t drain(struct lifecycle *lifecycle, uint64_t now_ns, unsigned *full_percent)
{
	uint64_t lost = 0;
	bool gap = false;
	if (lifecycle->perf) {
		*full_percent =
			perf_group_drain(lifecycle->perf, queue_perf_item, &lifecycle->queue);
		gap = perf_group_follow_cpus(lifecycle->perf, now_ns);
		lost = perf_group_take_lost(lifecycle->perf);
	}
	if (lifecycle->life_ring) {
		ring_buffer__consume(lifecycle->life_ring);
		lost += growth(&lifecycle->life_lost, *lifecycle->programs->life_lost);
	}
	if (lost)
		mark_all_stale(lifecycle);
	lifecycle->missed_events = lost || gap;
	return lost;
}

static uint64_t run_round(void *context)
{
	struct lifecycle *lifecycle = context;
	struct lifecycle_table *table = &lifecycle->table;
	if (lifecycle->programs)
		*lifecycle->programs->cgroup_id = targets_cgroup_id(table->context->targets);
	// Changes, then the time, then the rings: so the event behind each change is in this drain.
	struct pending_changes changes = take_changes(lifecycle);
	uint64_t now_ns = clock_now_ns();
	unsigned full_percent = 0;
	bool missed_before = lifecycle->missed_events;
	uint64_t lost = drain(lifecycle, now_ns, &full_percent);
	if (table->in.watermark_ns == table->in.start_ns)
		array_for_each(pid, &changes.present)
			follow_present(table, *pid);
	kernel_queue_deliver(&lifecycle->queue, now_ns, lifecycle_apply, table);
	array_for_each(pid, &changes.present)
		follow_present(table, *pid);
	array_for_each(pid, &changes.removed)
		follow_removed(table, *pid, now_ns);
	pending_changes_deinit(&changes);
	// A gap in the events ends after the `now_ns` of the round that finds it. An exec from its
	// last part is applied only in this round and undoes what /proc showed, so look again.
	if (missed_before)
		mark_all_stale(lifecycle);
	if (table->held_pid && (lost || (!table->has_bpf && !lifecycle->perf)))
		watch_held(table);
	look_at_some(table, &lifecycle->repair, now_ns);
	look_at_some(table, &lifecycle->routine, now_ns);

	lifecycle->applied_ns = now_ns;
	kernel_input_publish(&table->in, now_ns, lost);
	stack_stage_publish(table->stage, max_u64(now_ns - STAGE_LAG_NS, table->in.start_ns));
	bool busy = table->fed || table->held_pid || lifecycle->missed_events;
	table->fed = false;
	return min_u64(busy ? BUSY_ROUND_NS : UINT64_MAX,
		       kernel_paced_round_ns(table->context->pace, full_percent));
}

static struct error *open_perf(struct lifecycle *lifecycle)
{
	const struct lifecycle_table *table = &lifecycle->table;
	const struct recording_config *config = table->context->config;
	struct perf_event_attr event = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = !table->has_bpf,
		.comm_exec = !table->has_bpf,
		.task = !table->has_bpf,
	};
	// An event that follows a process needs no privilege, but slows each of its switches.
	struct perf_group_options options = {
		.events = &event,
		.event_count = 1,
		.launched_pid = table->has_bpf ? 0 : table->held_pid,
		.ring_size = min_u64(kernel_ring_size(config, MIB, 32 * KIB), 256 * KIB),
	};
	return perf_group_open(&options, &lifecycle->perf);
}

// Returns how many there are.
static size_t mark_first_targets(struct lifecycle *lifecycle)
{
	struct lifecycle_table *table = &lifecycle->table;
	struct targets *targets = table->context->targets;
	targets_listen(targets, on_target_change, lifecycle);
	// Only BPF sees a process being moved into a cgroup.
	if (table->has_bpf || (lifecycle->perf && !table->context->config->target.cgroup))
		targets_rely_on_announcements(targets);
	size_t count;
	scoped_free uint32_t *pids = targets_list(targets, &count);
	for (size_t i = 0; i < count; i++) {
		if (pids[i] == table->held_pid)
			continue;
		marks_set(table->marks, pids[i], kernel_new_marks(table->context->config));
		on_target_change(lifecycle, pids[i], TARGET_ADDED);
	}
	return count;
}

static struct error *begin(struct lifecycle *lifecycle, struct error **perf_error)
{
	if (lifecycle->programs) {
		lifecycle->ticker.ready_fd = lifecycle->programs->life_ring_fd;
		lifecycle->life_ring = ring_buffer__new(lifecycle->programs->life_ring_fd,
							queue_life_event, &lifecycle->queue, NULL);
		if (!lifecycle->life_ring)
			return error_from_errno(errno, "mapping the ring of life-cycle events");
	}
	*perf_error = open_perf(lifecycle);
	lifecycle->table.has_events = lifecycle->perf;
	if (mark_first_targets(lifecycle) <= FEW_TARGETS)
		run_round(lifecycle);
	return ticker_start(&lifecycle->ticker, "braid-life");
}

struct error *lifecycle_start(const struct source_context *context,
			      const struct kernel_programs *programs, struct stack_stage *stage,
			      struct error **perf_error, struct lifecycle **out)
{
	struct lifecycle *lifecycle = *out = must_new(struct lifecycle);
	lifecycle->table = (struct lifecycle_table){
		.context = context,
		.in = kernel_input_open(context, "lifecycle", INPUT_ESSENTIAL),
		.stage = stage,
		.marks = programs ? programs->table : must_new(struct target_table),
		.held_pid = targets_launched_pid(context->targets),
		.has_bpf = programs,
	};
	lifecycle->ticker =
		(struct ticker){ .round = run_round, .context = lifecycle, .ready_fd = -1 };
	lifecycle->programs = programs;
	lifecycle->repair = (struct sweep){ .of_stale = true,
					    .interval_ns = SWEEP_INTERVAL_NS,
					    .share = LOOK_SHARE_WITHOUT_EVENTS };
	bool relaxed = context->pace->may_relax;
	lifecycle->routine = (struct sweep){
		.interval_ns = relaxed ? RELAXED_SWEEP_INTERVAL_NS : SWEEP_INTERVAL_NS,
		.share = relaxed ? RELAXED_LOOK_SHARE : LOOK_SHARE,
	};
	pthread_mutex_init(&lifecycle->lock, NULL);
	return begin(lifecycle, perf_error);
}

const struct target_table *lifecycle_marks(const struct lifecycle *lifecycle)
{
	return lifecycle->table.marks;
}

uint64_t lifecycle_marked_until(const struct lifecycle *lifecycle)
{
	return lifecycle->table.has_bpf ? UINT64_MAX : lifecycle->applied_ns;
}

void lifecycle_finish(struct lifecycle *lifecycle)
{
	if (!lifecycle)
		return;
	ticker_stop(&lifecycle->ticker);
	if (lifecycle->perf)
		perf_group_disable(lifecycle->perf);
	run_round(lifecycle);
	lifecycle->applied_ns = UINT64_MAX;
	targets_unlisten(lifecycle->table.context->targets, lifecycle);
	lifecycle_table_deinit(&lifecycle->table);
}

void lifecycle_destroy(struct lifecycle *lifecycle)
{
	if (!lifecycle)
		return;
	if (!lifecycle->table.has_bpf)
		free(lifecycle->table.marks);
	ring_buffer__free(lifecycle->life_ring);
	perf_group_close(lifecycle->perf);
	kernel_queue_deinit(&lifecycle->queue);
	array_deinit(&lifecycle->repair.pids);
	array_deinit(&lifecycle->routine.pids);
	pending_changes_deinit(&lifecycle->changes);
	pthread_mutex_destroy(&lifecycle->lock);
	free(lifecycle);
}
