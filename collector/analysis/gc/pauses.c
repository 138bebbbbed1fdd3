// Routes records, and holds each ended pause until the records that look back on it have come.
#include "collector/analysis/gc/internal.h"

#include "collector/analysis/profile/profile.h"
#include "collector/analysis/sched/blame.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/clr/events.h"

// A stream's loss shows only at the next event of its thread, or the next sequence point.
#define AWAIT_LOSSES_NS (30 * NS_PER_S)
#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define RECHECK_HELD_NS (10 * NS_PER_MS)
#define HISTORY_BYTES_LIVE (18 * MIB)
#define HISTORY_BYTES_FILE (36 * MIB)

// The start of the oldest suspension that is open, or in the queue from `ended` on.
static uint64_t oldest_start(const struct pauses *pauses, const struct suspension *ended)
{
	uint64_t from_ns = UINT64_MAX;
	for (; ended; ended = ended->next)
		from_ns = min_u64(from_ns, ended->phases.start_ns);
	map_for_each_value(const struct gc_process, process, &pauses->processes) {
		for (const struct suspension *open = process->open; open; open = open->next)
			from_ns = min_u64(from_ns, open->phases.start_ns);
	}
	return from_ns;
}

static uint64_t history_needed_from(const struct sched_history *history)
{
	const struct pauses *pauses = CONTAINER_OF(history, struct pauses, history);
	return oldest_start(pauses, pauses->unexplained);
}

static void *create(const struct analysis_context *context)
{
	struct pauses *pauses =
		must_make(struct pauses, .context = context, .trace = context->trace);
	if (context->options)
		pauses->options = *(const struct pauses_options *)context->options;
	pauses->queue_end = &pauses->queue;
	pauses->history = (struct sched_history){
		.model = context->trace->model,
		.max_bytes = context->trace->live ? HISTORY_BYTES_LIVE : HISTORY_BYTES_FILE,
		.needed_from = history_needed_from,
	};
	if (!pauses->options.schema) {
		error_free(gc_schema_load(NULL, &pauses->default_schema));
		pauses->options.schema = must(pauses->default_schema);
	}
	return pauses;
}

// A report's advice and findings are of the stretch that it shows.
static bool passes_filter(const struct pauses *pauses, const struct suspension *suspension)
{
	struct profile *profile = pauses->context->profile;
	return !profile || profile_time_within(profile, suspension->phases.start_ns,
					       suspension->phases.end_ns + 1);
}

// Whole GCs were lost in it, so its start and its end belong to different pauses.
static bool is_spliced(const struct pauses *pauses, const struct suspension *suspension)
{
	return suspension->near_missing_gcs &&
	       sched_history_lost_within(&pauses->history, suspension->phases.pid,
					 phases_interval(&suspension->phases));
}

static void tell(struct pauses *pauses, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	gc_process_refresh(pauses, suspension->owner);
	uint64_t unwatched_ns;
	pause->episode.incomplete |=
		sched_history_has_gap(&pauses->history, suspension->phases.pid,
				      phases_interval(&suspension->phases), &unwatched_ns);
	blame_doubt(&pause->episode, unwatched_ns);
	episode_choose_verdict(&pause->episode);
	pause_diagnose(pause, suspension->owner);
	pause->episode.sentence = pause_sentence(pause, &suspension->owner->settings);
	if (pause->kind != PAUSE_NOT_GC && !pauses->cut_ns && passes_filter(pauses, suspension))
		gc_process_count(pauses, suspension->owner, pause);
	if (!pauses->cut_ns)
		pause_yield(pauses->context, pause);
}

static void hand_over(struct pauses *pauses, struct suspension *suspension)
{
	if (is_spliced(pauses, suspension))
		suspension->owner->summary.unfinished++;
	else
		tell(pauses, suspension);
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
	while (*link && *link != pauses->unexplained) {
		struct suspension *suspension = *link;
		bool held = suspension->held_until_ns > time_ns;
		if (pauses->context->prompt && held) {
			link = &suspension->next;
			continue;
		}
		if (!pauses->context->prompt &&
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

// On a copy, since losses may yet change it.
static void preview(struct pauses *pauses, const struct suspension *suspension)
{
	const struct analysis_context *context = pauses->context;
	if (!context->preview || suspension->pause.kind == PAUSE_NOT_GC ||
	    is_spliced(pauses, suspension))
		return;
	struct pause pause = suspension->pause;
	gc_process_refresh(pauses, suspension->owner);
	episode_choose_verdict(&pause.episode);
	pause_diagnose(&pause, suspension->owner);
	scoped_free char *sentence = pause_sentence(&pause, &suspension->owner->settings);
	pause.episode.sentence = sentence;
	context->preview(context, &pause.episode);
}

static void settle(struct pauses *pauses, uint64_t time_ns)
{
	release(pauses, time_ns);
	while (pauses->unexplained &&
	       (pauses->unexplained->phases.end_ns <= sub_or_zero(time_ns, SETTLE_NS) ||
		is_overfull(pauses))) {
		suspension_explain(pauses, pauses->unexplained);
		preview(pauses, pauses->unexplained);
		pauses->unexplained = pauses->unexplained->next;
		release(pauses, time_ns);
	}
}

static inline void advance(void *state, uint64_t time_ns)
{
	struct pauses *pauses = state;
	if (likely(time_ns < pauses->next_due_ns))
		return;
	settle(pauses, time_ns);
	if (time_ns >= pauses->next_sweep_ns) {
		pauses->next_sweep_ns = time_ns + SWEEP_INTERVAL_NS;
		gc_processes_sweep(pauses, time_ns);
		sched_history_forget(&pauses->history,
				     min_u64(time_ns, oldest_start(pauses, pauses->queue)));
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

static void add_signal(struct pauses *pauses, const struct record *record)
{
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (!process || !process->open)
		return;
	process->signals_seen = true;
	sched_history_mark(&pauses->history, record, (struct sched_mark){ .tag = MARK_SIGNAL });
}

static void add_exit(struct pauses *pauses, const struct record *record)
{
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (!process)
		return;
	gc_process_refresh(pauses, process);
	process->exit_ns = record->time_ns;
	suspensions_abandon(pauses, process, UINT64_MAX);
	release_final_pause(process);
}

static void add_loss(struct pauses *pauses, const struct record *record)
{
	struct loss loss;
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	// The next end of a wait may be that of another.
	if (process)
		process->waiters.count = 0;
	if (!pauses->handed_early.end_ns || !builtin_decode(record, &loss))
		return;
	pauses->losses_too_late += max_u64(loss.from_ns, pauses->handed_early.start_ns) <=
				   min_u64(loss.to_ns, pauses->handed_early.end_ns);
}

static bool is_private(const struct record *record)
{
	const struct nettrace_type *type = &record->schema->type;
	return type->id <= PRIVATE_ALLOCATION_WAIT_END &&
	       strcmp(type->provider, PROVIDER_CLR_PRIVATE) == 0;
}

static struct error *write_record(void *state, const struct record *record)
{
	struct pauses *pauses = state;
	enum record_kind kind = record_kind(record);
	sched_history_write(&pauses->history, record);
	if (kind == RECORD_TARGET_SWITCH || kind == RECORD_CPU_SAMPLE)
		add_stack(pauses, record);
	else if (kind == RECORD_CLR)
		gc_events_write(pauses, record);
	else if (kind == RECORD_SUSPEND_SIGNAL)
		add_signal(pauses, record);
	else if (kind == RECORD_LOSS)
		add_loss(pauses, record);
	else if (kind == RECORD_SESSION)
		gc_process_add_session(pauses, record);
	else if (kind == RECORD_CLR_RUNDOWN && record->schema->type.id == RUNDOWN_GC_SETTINGS)
		clr_read_gc_settings(record, pauses->trace->pointer_size,
				     &gc_process_of(pauses, record)->settings);
	else if (kind == RECORD_OTHER && is_private(record))
		gc_stalls_write_private(pauses, record);
	else if (kind == RECORD_PROCESS_EXIT)
		add_exit(pauses, record);
	advance(pauses, record->time_ns);
	return NULL;
}

void pauses_cut(struct pauses *pauses, const struct episode *last)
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

static void finish(void *state, uint64_t end_ns)
{
	struct pauses *pauses = state;
	settle(pauses, UINT64_MAX);
	// Only in a damaged trace does a pause end so late.
	for (; pauses->unexplained; pauses->unexplained = pauses->unexplained->next)
		suspension_explain(pauses, pauses->unexplained);
	release(pauses, UINT64_MAX);
	gc_processes_finish(pauses, end_ns);
	tell_what_is_left_out(pauses);
}

static void destroy(void *state)
{
	struct pauses *pauses = state;
	while (pauses->queue) {
		struct suspension *suspension = pauses->queue;
		pauses->queue = suspension->next;
		suspension_destroy(suspension);
	}
	gc_processes_deinit(pauses);
	sched_history_deinit(&pauses->history);
	gc_threads_deinit(&pauses->threads);
	array_deinit(&pauses->path);
	gc_schema_destroy(pauses->default_schema);
	free(pauses);
}

const struct analysis gc_analysis = {
	.name = "gc",
	.presets = "gc-collect,sched,cpu-sampling",
	.kinds = UINT64_MAX, // Any record may show that a pause is due.
	.episodes = &pause_type,
	.metrics = gc_metrics,
	.findings = gc_findings,
	.create = create,
	.write = write_record,
	.advance = advance,
	.finish = finish,
	.destroy = destroy,
};
