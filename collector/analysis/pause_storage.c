// Frees what pauses own.
#include "collector/analysis/pause_internal.h"

void dynamic_event_deinit(struct dynamic_event *event)
{
	free(event->name);
	free(event->fields_json);
	buffer_deinit(&event->payload);
}

void culprit_deinit(struct culprit *culprit)
{
	array_for_each(frame, &culprit->stack) {
		free(frame->module);
		free(frame->name);
	}
	array_deinit(&culprit->stack);
	pod_destroy(culprit->pod);
	free(culprit->name);
}

static void pause_deinit(struct pause *pause)
{
	array_for_each(event, &pause->dynamic)
		dynamic_event_deinit(event);
	array_for_each(culprit, &pause->culprits)
		culprit_deinit(culprit);
	array_for_each(lane, &pause->lanes) {
		free(lane->name);
		array_deinit(&lane->spans);
	}
	array_for_each(span, &pause->cpus)
		free(span->name);
	array_deinit(&pause->dynamic);
	array_deinit(&pause->culprits);
	array_deinit(&pause->lanes);
	array_deinit(&pause->cpus);
	array_deinit(&pause->critical_path);
	free(pause->sentence);
}

void suspension_destroy(struct suspension *suspension)
{
	struct gc_process *process = suspension->owner;
	struct suspension **references[] = { &process->holder, &process->last_gc, &process->ending,
					     &process->background.final_pause };
	for (size_t i = 0; i < ARRAY_SIZE(references); i++)
		if (*references[i] == suspension)
			*references[i] = NULL;
	process->suspensions--;
	pause_deinit(&suspension->pause);
	array_deinit(&suspension->sightings);
	array_deinit(&suspension->frames);
	free(suspension);
}
