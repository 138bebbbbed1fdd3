// Weighs and frees what pauses own.
#include "collector/analysis/gc/internal.h"

#define ALLOCATION_OVERHEAD 16
#define array_memory(array) \
	((array)->capacity * sizeof(*(array)->items) + ((array)->items ? ALLOCATION_OVERHEAD : 0))

static size_t text_memory(const char *text)
{
	return text ? strlen(text) + 1 + ALLOCATION_OVERHEAD : 0;
}

static size_t dynamic_event_memory(const struct dynamic_event *event)
{
	return text_memory(event->name) + text_memory(event->fields_json) +
	       event->payload.capacity + ALLOCATION_OVERHEAD;
}

static size_t culprit_memory(const struct culprit *culprit)
{
	size_t bytes = text_memory(culprit->name) + array_memory(&culprit->stack);
	array_for_each(frame, &culprit->stack)
		bytes += text_memory(frame->module) + text_memory(frame->name);
	return bytes + (culprit->pod ? KIB + text_memory(culprit->pod->labels_json) : 0);
}

size_t suspension_memory(const struct suspension *suspension)
{
	const struct pause *pause = &suspension->pause;
	size_t bytes = sizeof(*suspension) + array_memory(&suspension->sightings) +
		       array_memory(&suspension->frames) + array_memory(&pause->dynamic) +
		       array_memory(&pause->culprits) + array_memory(&pause->lanes) +
		       array_memory(&pause->cpus) + array_memory(&pause->critical_path);
	array_for_each(event, &pause->dynamic)
		bytes += dynamic_event_memory(event);
	array_for_each(culprit, &pause->culprits)
		bytes += culprit_memory(culprit);
	array_for_each(lane, &pause->lanes)
		bytes += text_memory(lane->name) + array_memory(&lane->spans);
	array_for_each(span, &pause->cpus)
		bytes += text_memory(span->name);
	return bytes;
}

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
