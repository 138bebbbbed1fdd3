#include "collector/source/kernel/sched_perf.h"

#include <xxhash.h>

#include "collector/platform/cpus.h"
#include "collector/platform/procfs.h"
#include "collector/platform/ticker.h"
#include "collector/source/kernel/queue.h"
#include "collector/source/kernel/sched_records.h"
#include "collector/source/kernel/tracepoint_list.h"

#define COMMON_PID_OFFSET 4

enum tracepoint_index {
	ON_SWITCH,
	ON_WAKING,
	ON_FIRST_WAKE,
	ON_MIGRATION,
	TRACEPOINT_COUNT
};

enum field_index {
	PREVIOUS_ID,
	PREVIOUS_NAME,
	PREVIOUS_STATE,
	NEXT_ID,
	NEXT_NAME,
	WOKEN_ID,
	WOKEN_CPU,
	NEW_ID,
	NEW_CPU,
	MOVED_ID,
	MOVED_CPU,
	FIELD_COUNT,
};

// Tracepoints name tasks by the ids of the first PID namespace, so these are kept by those.
struct perf_thread {
	uint32_t kernel_id;
	uint32_t pid, tid; // Ours; 0 until it has been in a switch, or outside our PID namespace.
	uint32_t waker_tid;
	uint32_t waits_on; // A CPU plus one, or 0.
	bool preempted;
	uint64_t switched_out_ns, woken_ns;
	uint64_t told_hash; // Of the name that it was introduced by.
	char name[TASK_NAME_SIZE];
};

// A switch comes as two records: the tracepoint, and then perf's own, which has our ids.
struct perf_cpu {
	uint32_t previous_id, next_id, previous_state;
	bool announced;
	uint32_t waiting;
};

struct sched_perf {
	const struct lifecycle *lifecycle;
	const struct target_table *marks;
	struct ticker ticker;
	struct sched_records records;
	struct tracepoint_list list;
	struct tracepoint_field fields[FIELD_COUNT];
	struct perf_group *perf;
	struct kernel_queue queue;
	struct map threads;
	struct perf_cpu *cpus;
};

static struct perf_thread *thread_of(struct sched_perf *sched, uint32_t kernel_id)
{
	return map_get_or_make(&sched->threads, kernel_id, struct perf_thread,
			       .kernel_id = kernel_id);
}

static uint32_t number_at(const struct sched_perf *sched, enum field_index field,
			  struct span record)
{
	return (uint32_t)tracepoint_field_number(&sched->fields[field], record);
}

static bool is_traced(const struct sched_perf *sched, const struct perf_thread *thread)
{
	return marks_of(sched->marks, thread->pid) & MARK_SCHEDULING;
}

static void set_waiting(struct sched_perf *sched, struct perf_thread *thread, uint32_t waits_on)
{
	if (thread->waits_on)
		sched->cpus[thread->waits_on - 1].waiting--;
	thread->waits_on =
		waits_on <= cpu_possible_count() && is_traced(sched, thread) ? waits_on : 0;
	if (thread->waits_on)
		sched->cpus[thread->waits_on - 1].waiting++;
}

static void learn_ids(struct perf_thread *thread, uint32_t pid, uint32_t tid)
{
	// An exiting task has no ids left, so the earlier ones are kept.
	if (pid && tid && pid < PID_LIMIT && tid < PID_LIMIT) {
		thread->pid = pid;
		thread->tid = tid;
	}
}

// The tid by which a record refers to any task. A bystander is named first.
static uint32_t introduce(struct sched_perf *sched, struct perf_thread *thread, uint64_t time_ns)
{
	if (!thread->pid)
		return thread->kernel_id ? STRANGER_ID : 0;
	uint64_t hash = XXH3_64bits(thread->name, sizeof(thread->name));
	if (marks_of(sched->marks, thread->pid) || thread->told_hash == hash)
		return thread->tid;
	thread->told_hash = hash;
	struct sched_slot slot = { time_ns, thread->pid, thread->pid,
				   .kind = SLOT_BYSTANDER_PROCESS };
	struct process_stat stat;
	bool lives = procfs_stat(thread->pid, &stat);
	memcpy(slot.bystander.name, lives ? stat.name : thread->name, TASK_NAME_SIZE);
	slot.bystander.start_ns = lives ? procfs_start_ns(stat.start_ticks) : 0;
	sched_records_push(&sched->records, &slot, CPU_UNKNOWN);
	slot.kind = SLOT_BYSTANDER_THREAD;
	slot.tid = thread->tid;
	memcpy(slot.bystander.name, thread->name, TASK_NAME_SIZE);
	sched_records_push(&sched->records, &slot, CPU_UNKNOWN);
	return thread->tid;
}

static enum left_as state_of(uint32_t reported)
{
	enum {
		UNINTERRUPTIBLE = 0x2,
		STOPPED = 0xc,
		DEAD = 0x30,
		ANY = 0xff
	};
	if (reported & DEAD)
		return LEFT_DEAD;
	if (reported & STOPPED)
		return LEFT_STOPPED;
	if (reported & UNINTERRUPTIBLE)
		return LEFT_UNINTERRUPTIBLE;
	return reported & ANY ? LEFT_SLEEPING : LEFT_RUNNABLE;
}

static uint32_t note_task(struct sched_perf *sched, struct span record, enum field_index id,
			  enum field_index name)
{
	struct perf_thread *thread = thread_of(sched, number_at(sched, id, record));
	struct span text = tracepoint_field_bytes(&sched->fields[name], record);
	memset(thread->name, 0, sizeof(thread->name));
	if (text.size)
		memcpy(thread->name, text.data, min_u64(text.size, sizeof(thread->name)));
	return thread->kernel_id;
}

static void note_wake(struct sched_perf *sched, const struct perf_item *item,
		      const struct tracepoint_sample *sample, bool first)
{
	static const struct tracepoint_field running = { .offset = COMMON_PID_OFFSET, .size = 4 };
	struct span record = sample->record;
	struct perf_thread *thread =
		thread_of(sched, number_at(sched, first ? NEW_ID : WOKEN_ID, record));
	struct perf_thread *waker =
		thread_of(sched, (uint32_t)tracepoint_field_number(&running, record));
	if (waker == thread)
		return;
	learn_ids(waker, item->pid, item->tid);
	bool named = is_traced(sched, thread) || is_traced(sched, waker);
	thread->waker_tid = named && waker->pid && !sample->in_interrupt
				    ? introduce(sched, waker, item->time_ns)
				    : 0;
	thread->woken_ns = item->time_ns;
	if (first)
		thread->switched_out_ns = item->time_ns;
	set_waiting(sched, thread, number_at(sched, first ? NEW_CPU : WOKEN_CPU, record) + 1);
}

static void apply_sample(struct sched_perf *sched, const struct perf_item *item, struct span body)
{
	const struct tracepoint_format *formats = sched->list.items;
	struct tracepoint_sample sample;
	if (!tracepoint_sample_read(body, false, &sample))
		return;
	if (sample.id == formats[ON_SWITCH].type->id) {
		struct perf_cpu *cpu = &sched->cpus[item->cpu];
		cpu->previous_id = note_task(sched, sample.record, PREVIOUS_ID, PREVIOUS_NAME);
		cpu->next_id = note_task(sched, sample.record, NEXT_ID, NEXT_NAME);
		cpu->previous_state = state_of(number_at(sched, PREVIOUS_STATE, sample.record));
		cpu->announced = true;
	} else if (sample.id == formats[ON_MIGRATION].type->id) {
		struct perf_thread *thread =
			map_get(&sched->threads, number_at(sched, MOVED_ID, sample.record));
		if (thread && thread->waits_on)
			set_waiting(sched, thread, number_at(sched, MOVED_CPU, sample.record) + 1);
	} else {
		note_wake(sched, item, &sample, sample.id == formats[ON_FIRST_WAKE].type->id);
	}
}

static void report_switch(struct sched_perf *sched, const struct perf_item *item,
			  struct perf_thread *previous, struct perf_thread *next)
{
	uint64_t now_ns = item->time_ns;
	struct sched_slot slot = {
		.time_ns = now_ns,
		.tid = introduce(sched, next, now_ns),
		.kind = is_traced(sched, next) ? SLOT_TARGET_SWITCH : SLOT_OTHER_SWITCH,
		.previous_state = sched->cpus[item->cpu].previous_state,
		.change.previous_tid = introduce(sched, previous, now_ns),
		.change.off_ns = next->switched_out_ns ? now_ns - next->switched_out_ns : 0,
	};
	slot.pid = next->pid ?: slot.tid;
	if (next->preempted) {
		slot.change.ready_ns = slot.change.off_ns;
	} else if (next->woken_ns) {
		slot.change.ready_ns = now_ns - max_u64(next->woken_ns, next->switched_out_ns);
		slot.change.waker_tid = next->waker_tid;
	}
	sched_records_push(&sched->records, &slot, item->cpu);
}

static void bury(struct sched_perf *sched, struct perf_thread *thread, uint64_t time_ns)
{
	if (thread->told_hash && !marks_of(sched->marks, thread->pid))
		merger_push_builtin(sched->records.in.input,
				    thread->tid == thread->pid ? RECORD_PROCESS_EXIT
							       : RECORD_THREAD_EXIT,
				    time_ns, thread->pid, thread->tid, NULL);
	free(map_remove(&sched->threads, thread->kernel_id));
}

static void apply_switch(struct sched_perf *sched, const struct perf_item *item, struct span body)
{
	struct perf_cpu *cpu = &sched->cpus[item->cpu];
	if (!cpu->announced || !(item->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return;
	cpu->announced = false;
	struct perf_thread *previous = thread_of(sched, cpu->previous_id);
	struct perf_thread *next = thread_of(sched, cpu->next_id);
	struct cursor c = cursor_of(body.data, body.size);
	uint32_t next_pid = cursor_le32(&c);
	learn_ids(next, next_pid, cursor_le32(&c));
	learn_ids(previous, item->pid, item->tid);
	if (cpu->waiting || is_traced(sched, previous) || is_traced(sched, next))
		report_switch(sched, item, previous, next);

	set_waiting(sched, next, 0);
	next->woken_ns = 0;
	previous->switched_out_ns = item->time_ns;
	previous->preempted = cpu->previous_state == LEFT_RUNNABLE;
	set_waiting(sched, previous, previous->preempted ? item->cpu + 1u : 0);
	if (cpu->previous_state == LEFT_DEAD)
		bury(sched, previous, item->time_ns);
}

static void apply(void *context, const struct perf_item *item, struct span body)
{
	if (item->cpu >= cpu_possible_count())
		return;
	if (item->type == PERF_RECORD_SAMPLE)
		apply_sample(context, item, body);
	else if (item->type == PERF_RECORD_SWITCH_CPU_WIDE)
		apply_switch(context, item, body);
}

static uint64_t run_round(void *context)
{
	struct sched_perf *sched = context;
	uint64_t now_ns = clock_now_ns();
	unsigned full_percent = perf_group_drain(sched->perf, kernel_queue_add, &sched->queue);
	uint64_t marked_ns = lifecycle_marked_until(sched->lifecycle);
	uint64_t until_ns = marked_ns == UINT64_MAX ? marked_ns : min_u64(now_ns, marked_ns);
	kernel_queue_deliver(&sched->queue, until_ns, apply, sched);
	bool gap = perf_group_follow_cpus(sched->perf, now_ns);
	uint64_t lost = perf_group_take_lost(sched->perf);
	// A wait whose start was missed must show as unknown, and not as one that began earlier.
	if (lost || gap) {
		map_deinit_freeing(&sched->threads);
		memset(sched->cpus, 0, cpu_possible_count() * sizeof(*sched->cpus));
	}
	kernel_input_publish(&sched->records.in, min_u64(now_ns, until_ns), lost);
	return kernel_round_ns(full_percent);
}

static struct error *look_up(struct sched_perf *sched)
{
	static const char *const names[TRACEPOINT_COUNT] = { "sched:sched_switch",
							     "sched:sched_waking",
							     "sched:sched_wakeup_new",
							     "sched:sched_migrate_task" };
	static const struct {
		enum tracepoint_index tracepoint;
		const char *name;
	} fields[FIELD_COUNT] = {
		{ ON_SWITCH, "prev_pid" },	 { ON_SWITCH, "prev_comm" },
		{ ON_SWITCH, "prev_state" },	 { ON_SWITCH, "next_pid" },
		{ ON_SWITCH, "next_comm" },	 { ON_WAKING, "pid" },
		{ ON_WAKING, "target_cpu" },	 { ON_FIRST_WAKE, "pid" },
		{ ON_FIRST_WAKE, "target_cpu" }, { ON_MIGRATION, "pid" },
		{ ON_MIGRATION, "dest_cpu" },
	};
	for (size_t i = 0; i < TRACEPOINT_COUNT; i++)
		TRY(tracepoint_list_add(&sched->list, names[i]));
	for (size_t i = 0; i < FIELD_COUNT; i++) {
		const struct tracepoint_field *field = tracepoint_format_find(
			&sched->list.items[fields[i].tracepoint], fields[i].name);
		if (!field)
			return error_new("%s has no %s", names[fields[i].tracepoint],
					 fields[i].name);
		sched->fields[i] = *field;
	}
	return NULL;
}

static struct error *begin(struct sched_perf *sched, const struct recording_config *config)
{
	TRY(look_up(sched));
	scoped_free struct perf_event_attr *events = tracepoint_list_events(&sched->list, false);
	events[ON_SWITCH].context_switch = 1;
	struct perf_group_options options = {
		.events = events,
		.event_count = TRACEPOINT_COUNT,
		.ring_size = kernel_ring_size(config, 8 * MIB, 256 * KIB),
	};
	TRY(perf_group_open(&options, &sched->perf));
	return ticker_start(&sched->ticker, "braid-sched");
}

struct error *sched_perf_start(const struct source_context *context,
			       const struct lifecycle *lifecycle, struct sched_perf **out)
{
	struct sched_perf *sched = must_make(struct sched_perf, .lifecycle = lifecycle);
	sched->marks = lifecycle_marks(lifecycle);
	sched->cpus = must_new_array(struct perf_cpu, cpu_possible_count());
	sched->records.in = kernel_input_open(context, "sched", INPUT_ESSENTIAL);
	sched->ticker = (struct ticker){ .round = run_round, .context = sched, .ready_fd = -1 };
	struct error *err = begin(sched, context->config);
	if (err) {
		sched_records_deinit(&sched->records);
		sched_perf_destroy(sched);
	} else {
		*out = sched;
	}
	return err;
}

void sched_perf_finish(struct sched_perf *sched)
{
	if (!sched)
		return;
	ticker_stop(&sched->ticker);
	perf_group_disable(sched->perf);
	run_round(sched);
	sched_records_deinit(&sched->records);
}

void sched_perf_destroy(struct sched_perf *sched)
{
	if (!sched)
		return;
	perf_group_close(sched->perf);
	tracepoint_list_deinit(&sched->list);
	kernel_queue_deinit(&sched->queue);
	map_deinit_freeing(&sched->threads);
	free_all(sched->cpus, sched);
}
