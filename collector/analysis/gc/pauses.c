// Routes records, and holds each ended pause until the records that look back on it have come.
#include "collector/analysis/gc/internal.h"

#include "collector/base/log.h"
#include "collector/base/text.h"

#define SETTLE_NS (200 * NS_PER_MS)
// A stream's loss shows only at the next event of its thread, or the next sequence point.
#define AWAIT_LOSSES_NS (30 * NS_PER_S)
#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define RECHECK_HELD_NS (10 * NS_PER_MS)
#define LOG_BYTES_LIVE (18 * MIB)
#define LOG_BYTES_FILE (36 * MIB)
#define MAX_QUEUE_BYTES (12 * MIB)
// A suspension this slow has a late thread, which shows by how it is woken after the pause.
#define SLOW_SUSPENSION_NS NS_PER_MS
#define FIELDS_OF_OUR_SWITCHES 5

static uint64_t log_needed_from(const struct sched_history *log)
{
	const struct pauses *pauses = CONTAINER_OF(log, struct pauses, log);
	uint64_t from_ns = UINT64_MAX;
	for (const struct suspension *ended = pauses->unexplained; ended; ended = ended->next)
		from_ns = min_u64(from_ns, ended->phases.start_ns);
	map_for_each(slot, &pauses->processes) {
		const struct gc_process *process = slot->value;
		for (const struct suspension *open = process->open; open; open = open->next)
			from_ns = min_u64(from_ns, open->phases.start_ns);
	}
	return from_ns;
}

struct pauses *pauses_create(struct trace *trace, const struct pauses_options *options)
{
	struct pauses *pauses = must_new(struct pauses);
	pauses->trace = trace;
	pauses->options = *options;
	pauses->options.prompt |= trace->live;
	pauses->queue_end = &pauses->queue;
	pauses->log.max_bytes = trace->live ? LOG_BYTES_LIVE : LOG_BYTES_FILE;
	pauses->log.needed_from = log_needed_from;
	if (!options->schema) {
		error_free(gc_schema_load(NULL, &pauses->default_schema));
		pauses->options.schema = must(pauses->default_schema);
	}
	return pauses;
}

static bool is_overfull(const struct pauses *pauses)
{
	return pauses->queue_bytes > MAX_QUEUE_BYTES;
}

void pauses_weigh(struct pauses *pauses, struct suspension *suspension)
{
	pauses->queue_bytes -= suspension->counted_bytes;
	suspension->counted_bytes = suspension_memory(suspension);
	pauses->queue_bytes += suspension->counted_bytes;
	if (is_overfull(pauses))
		pauses->next_due_ns = 0;
}

void pauses_enqueue(struct pauses *pauses, struct suspension *suspension)
{
	if (suspension->pause.kind == PAUSE_NOT_GC) {
		suspension->owner->summary.other_suspensions++;
		if (!pauses->options.all_suspensions) {
			pauses->in_need_of_log--;
			suspension_destroy(suspension);
			return;
		}
	}
	*pauses->queue_end = suspension;
	pauses->queue_end = &suspension->next;
	pauses->unexplained = pauses->unexplained ?: suspension;
	pauses->next_due_ns = min_u64(pauses->next_due_ns, suspension->phases.end_ns + SETTLE_NS);
	pauses_weigh(pauses, suspension);
}

// The absence of switches means that a thread ran only if switches were being recorded. Events
// from another tool's file may reach beyond the kernel recording that they were merged with.
static enum scheduling_detail scheduling_of(const struct pauses *pauses,
					    const struct suspension *suspension)
{
	const struct gc_process *process = suspension->owner;
	enum scheduling_detail stated = model_config(pauses->trace->model)->scheduling;
	bool surrounded = process->first_switch_ns <= suspension->phases.start_ns &&
			  process->last_switch_ns >= suspension->phases.end_ns;
	if (!process->first_switch_ns || !(surrounded || (suspension->native && stated)))
		return SCHEDULING_NONE;
	return stated == SCHEDULING_FULL ? SCHEDULING_FULL : SCHEDULING_SWITCHES;
}

static void split_into_causes(struct pauses *pauses, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	uint64_t lanes_from_ns = pauses->options.lanes_from_ns;
	bool lanes = lanes_from_ns && pause->duration_ns >= lanes_from_ns;
	thread_states_build(&pauses->states, &pauses->log, pauses->trace->model,
			    &suspension->phases, lanes || pause->suspend_ns >= SLOW_SUSPENSION_NS);
	path_find(&pauses->path, &pauses->states, suspension->owner->signals_seen);
	pause->path = pauses->states.has_joins ? PATH_JOINS
		      : pause->heap_count > 1  ? PATH_INFERRED
					       : PATH_SINGLE;
	if (lanes)
		pause_draw(pause, &pauses->states, pauses->trace->model);
	pause_blame(pauses, suspension);
}

static void explain(struct pauses *pauses, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	const struct phases *phases = &suspension->phases;
	pause->process = &suspension->owner->identity;
	pause->start_ns = phases->start_ns;
	pause->offset_ns = sub_or_zero(phases->start_ns, pauses->trace->start_ns);
	pause->duration_ns = phases->end_ns - phases->start_ns;
	pause->suspend_ns = phases->suspended_ns - phases->start_ns;
	pause->restart_ns = phases->end_ns - phases->restarting_ns;
	pause->scheduling = scheduling_of(pauses, suspension);
	bool forgotten = pause->scheduling && phases->start_ns < pauses->log.whole_from_ns;
	pause->incomplete |= forgotten;
	if (pause->scheduling && !forgotten)
		split_into_causes(pauses, suspension);
	else
		pause->causes_ns[CAUSE_UNKNOWN] = pause->duration_ns;
	pauses->in_need_of_log--;
	array_deinit(&suspension->sightings);
	array_deinit(&suspension->frames);
	pauses_weigh(pauses, suspension);
}

static void hand_over(struct pauses *pauses, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	gc_process_refresh(pauses, suspension->owner);
	pause_doubt(pause, suspension->unwatched_ns);
	pause->verdict = CAUSE_UNKNOWN;
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		if (pause->causes_ns[cause] > pause->causes_ns[pause->verdict])
			pause->verdict = cause;
	if (pause->kind != PAUSE_NOT_GC && !pauses->cut_ns)
		gc_process_count(pauses, suspension->owner, pause);
	if (pauses->options.on_pause && !pauses->cut_ns) {
		pause->sentence = pause_sentence(pause);
		pauses->options.on_pause(pauses->options.context, pause);
	}
	pauses->queue_bytes -= suspension->counted_bytes;
	suspension_destroy(suspension);
}

static void note_early(struct pauses *pauses, const struct phases *phases)
{
	struct interval *early = &pauses->handed_early;
	early->start_ns =
		early->end_ns ? min_u64(early->start_ns, phases->start_ns) : phases->start_ns;
	early->end_ns = max_u64(early->end_ns, phases->end_ns);
}

static void release(struct pauses *pauses, uint64_t time_ns)
{
	struct suspension **link = &pauses->queue;
	while (*link != pauses->unexplained) {
		struct suspension *suspension = *link;
		bool held = suspension->held_until_ns > time_ns;
		if (pauses->options.prompt && held) {
			link = &suspension->next;
			continue;
		}
		if (!pauses->options.prompt &&
		    (held || suspension->phases.end_ns > sub_or_zero(time_ns, AWAIT_LOSSES_NS))) {
			if (!is_overfull(pauses))
				return;
			note_early(pauses, &suspension->phases);
		}
		*link = suspension->next;
		if (!*link)
			pauses->queue_end = link;
		hand_over(pauses, suspension);
	}
}

static void settle(struct pauses *pauses, uint64_t time_ns)
{
	release(pauses, time_ns);
	while (pauses->unexplained &&
	       (pauses->unexplained->phases.end_ns <= sub_or_zero(time_ns, SETTLE_NS) ||
		is_overfull(pauses))) {
		explain(pauses, pauses->unexplained);
		pauses->unexplained = pauses->unexplained->next;
		release(pauses, time_ns);
	}
}

void pauses_advance(struct pauses *pauses, uint64_t time_ns)
{
	if (likely(time_ns < pauses->next_due_ns))
		return;
	settle(pauses, time_ns);
	if (time_ns >= pauses->next_sweep_ns) {
		pauses->next_sweep_ns = time_ns + SWEEP_INTERVAL_NS;
		gc_processes_sweep(pauses, time_ns);
		pause_losses_forget(pauses, time_ns);
	}
	uint64_t due_ns = pauses->next_sweep_ns;
	if (pauses->unexplained)
		due_ns = min_u64(due_ns, pauses->unexplained->phases.end_ns + SETTLE_NS);
	if (pauses->queue != pauses->unexplained)
		due_ns = min_u64(due_ns, time_ns + RECHECK_HELD_NS);
	pauses->next_due_ns = due_ns;
}

static void add_stack(struct pauses *pauses, const struct record *record)
{
	if (likely(!pauses->suspending || !record->frame_count))
		return;
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (process)
		gc_events_add_stack(process, record);
}

static void add_target_switch(struct pauses *pauses, const struct record *record)
{
	// Other writers' switches say neither who left nor when the thread was woken.
	if (record->schema->type.field_count < FIELDS_OF_OUR_SWITCHES)
		return;
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (unlikely(!process || process->exit_ns))
		process = gc_process_of(pauses, record);
	process->first_switch_ns = process->first_switch_ns ?: record->time_ns;
	process->last_switch_ns = record->time_ns;
	if (pauses->in_need_of_log)
		sched_history_add_scheduling(&pauses->log, pauses->trace->model, record);
	add_stack(pauses, record);
}

static void add_signal(struct pauses *pauses, const struct record *record)
{
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (!process || !process->open)
		return;
	process->signals_seen = true;
	sched_history_add(&pauses->log, EVENT_SIGNAL, record);
}

static void add_session(struct pauses *pauses, const struct record *record)
{
	struct session_info session;
	if (builtin_decode(record, &session) && !span_equals(session.kinds, "none"))
		dotnet_process_of(pauses, record);
}

static void add_exit(struct pauses *pauses, const struct record *record)
{
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (!process)
		return;
	gc_process_refresh(pauses, process);
	process->exit_ns = record->time_ns;
	gc_events_abandon(pauses, process, UINT64_MAX);
	release_final_pause(process);
}

void pauses_write(struct pauses *pauses, const struct record *record)
{
	switch (record_kind(record)) {
	case RECORD_CLR:
		gc_events_write(pauses, record);
		break;
	case RECORD_TARGET_SWITCH:
		add_target_switch(pauses, record);
		break;
	case RECORD_OTHER_SWITCH:
	case RECORD_THROTTLE:
	case RECORD_STALL:
		if (pauses->in_need_of_log)
			sched_history_add_scheduling(&pauses->log, pauses->trace->model, record);
		break;
	case RECORD_SUSPEND_SIGNAL:
		add_signal(pauses, record);
		break;
	case RECORD_CPU_SAMPLE:
		if (pauses->in_need_of_log)
			sched_history_add(&pauses->log, EVENT_SAMPLE, record);
		add_stack(pauses, record);
		break;
	case RECORD_LOSS:
		pause_losses_add(pauses, record);
		break;
	case RECORD_SESSION:
		add_session(pauses, record);
		break;
	case RECORD_PROCESS_EXIT:
		add_exit(pauses, record);
		break;
	default:
		break;
	}
	pauses_advance(pauses, record->time_ns);
}

void pauses_cut(struct pauses *pauses, const struct pause *last)
{
	pauses->cut_ns = max_u64(last->start_ns + last->duration_ns, 1);
}

static void tell_what_is_left_out(const struct pauses *pauses)
{
	if (pauses->losses_too_late)
		log_warning("pauses came too fast to wait for news of lost events, so some that "
			    "overlap %s may not be marked as incomplete",
			    text_counted(pauses->losses_too_late, "gap").text);
	if (pauses->dropped_dynamic_events)
		log_warning("left out %s, of pauses that had too many",
			    text_counted(pauses->dropped_dynamic_events, "dynamic event").text);
}

void pauses_finish(struct pauses *pauses, uint64_t end_ns)
{
	settle(pauses, UINT64_MAX);
	// Only in a damaged trace does a pause end so late.
	for (; pauses->unexplained; pauses->unexplained = pauses->unexplained->next)
		explain(pauses, pauses->unexplained);
	release(pauses, UINT64_MAX);
	gc_processes_finish(pauses, end_ns);
	tell_what_is_left_out(pauses);
}

void pauses_destroy(struct pauses *pauses)
{
	if (!pauses)
		return;
	while (pauses->queue) {
		struct suspension *suspension = pauses->queue;
		pauses->queue = suspension->next;
		suspension_destroy(suspension);
	}
	gc_processes_deinit(pauses);
	sched_history_deinit(&pauses->log);
	thread_states_deinit(&pauses->states);
	array_deinit(&pauses->path);
	array_deinit(&pauses->gaps);
	gc_schema_destroy(pauses->default_schema);
	free(pauses);
}
