// The lists that a suspension passes through, and what it weighs.
#include "collector/analysis/gc/internal.h"

void dynamic_event_deinit(struct dynamic_event *event)
{
	free_all(event->name, event->fields_json);
	buffer_deinit(&event->payload);
}

void suspension_destroy(struct suspension *suspension)
{
	struct gc_process *process = suspension->owner;
	struct suspension **references[] = { &process->holder, &process->last_gc, &process->ending,
					     &process->last_ended,
					     &process->background.final_pause };
	for (size_t i = 0; i < ARRAY_SIZE(references); i++)
		if (*references[i] == suspension)
			*references[i] = NULL;
	process->suspensions--;
	array_deinit_each(&suspension->pause.dynamic, dynamic_event_deinit);
	trigger_release(suspension->pause.trigger);
	episode_deinit(&suspension->pause.episode);
	array_deinit(&suspension->sightings);
	array_deinit(&suspension->frames);
	free(suspension);
}

void suspension_unlink(struct pauses *pauses, struct suspension *suspension)
{
	struct suspension **link = &suspension->owner->open;
	while (*link != suspension)
		link = &(*link)->next;
	*link = take_ptr(&suspension->next);
	pauses->suspending -= !suspension->phases.suspended_ns;
	if (suspension->owner->holder == suspension)
		suspension->owner->holder = NULL;
}

// For a suspension whose end was lost: its length is unknown.
void suspension_abandon(struct pauses *pauses, struct suspension *suspension)
{
	suspension_unlink(pauses, suspension);
	pauses->history.holds--;
	suspension->owner->summary.unfinished++;
	suspension_destroy(suspension);
}

void suspensions_abandon(struct pauses *pauses, struct gc_process *process, uint64_t before_ns)
{
	for (struct suspension *open = process->open, *next; open; open = next) {
		next = open->next;
		if (open->phases.start_ns <= before_ns)
			suspension_abandon(pauses, open);
	}
}

void release_final_pause(struct gc_process *process)
{
	struct suspension *pause = take_ptr(&process->background.final_pause);
	if (pause)
		pause->held_until_ns = 0;
}

static size_t suspension_memory(const struct suspension *suspension)
{
	const struct pause *pause = &suspension->pause;
	size_t bytes = sizeof(*suspension) + array_memory(&suspension->sightings) +
		       array_memory(&suspension->frames) + array_memory(&pause->dynamic);
	array_for_each(event, &pause->dynamic)
		bytes += text_memory(event->name) + text_memory(event->fields_json) +
			 event->payload.capacity + ALLOCATION_OVERHEAD;
	// The pause that first has a trigger pays for it.
	bytes += suspension->new_trigger ? pause->trigger->bytes : 0;
	return bytes + episode_memory(&pause->episode);
}

void suspension_weigh(struct pauses *pauses, struct suspension *suspension)
{
	pauses->queue_bytes -= suspension->counted_bytes;
	suspension->counted_bytes = suspension_memory(suspension);
	pauses->queue_bytes += suspension->counted_bytes;
	if (is_overfull(pauses))
		pauses->next_due_ns = 0;
}

void suspension_enqueue(struct pauses *pauses, struct suspension *suspension)
{
	if (suspension->pause.kind == PAUSE_NOT_GC) {
		suspension->owner->summary.other_suspensions++;
		if (suspension->reason == SUSPEND_FOR_GC_PREPARATION)
			suspension->owner->preparation_ns +=
				interval_length(phases_interval(&suspension->phases));
		if (!pauses->options.all_suspensions) {
			pauses->history.holds--;
			suspension_destroy(suspension);
			return;
		}
	}
	*pauses->queue_end = suspension;
	pauses->queue_end = &suspension->next;
	pauses->unexplained = pauses->unexplained ?: suspension;
	pauses->next_due_ns = min_u64(pauses->next_due_ns, suspension->phases.end_ns + SETTLE_NS);
	suspension_weigh(pauses, suspension);
}
