// A profile from its creation to its end.
#include <assert.h>

#include "collector/analysis/profile/builder.h"

struct profile *profile_create(struct trace *trace, const struct profile_filter *filter)
{
	struct builder *b = must_make(struct builder, .trace = trace);
	if (filter)
		b->filter = *filter;
	b->filter.to_ns = b->filter.to_ns ?: UINT64_MAX;
	b->profile.filter = &b->filter;
	b->profile.max_stacks = PROFILE_MAX_STACKS;
	array_add(&b->profile.stacks);
	b->cut_frame = marker_frame(b, "[cut]");
	b->no_stack_frame = marker_frame(b, "[no stack]");
	b->ready_frame = marker_frame(b, "[waiting for a CPU]");
	b->other_frame = marker_frame(b, "[other]");
	profile_watch_start(&b->profile);
	return &b->profile;
}

void profile_declare(struct profile *profile, const struct measure *measures)
{
	for (; measures && measures->name; measures++)
		*array_add(&profile->measures) = measures;
	assert(profile->measures.count <= PROFILE_MAX_MEASURES);
}

unsigned profile_find_measure(const struct profile *profile, const char *name)
{
	const struct measure **found =
		array_find(measure, &profile->measures, strcmp((*measure)->name, name) == 0);
	return found ? (unsigned)(found - profile->measures.items) : PROFILE_NONE;
}

struct error *profile_check_measure(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->measures.count; i++)
		if (!name ||
		    (profile->values[i] && measure_is_chosen(profile->measures.items[i], name)))
			return NULL;
	const struct measure *measure =
		profile->measures.items[profile_find_measure(profile, name)];
	if (!measure->preset)
		return error_new(
			"--by takes cpu, wait, alloc, exceptions, contention, faults or an "
			"event's name, and no event is named '%s'; `braid info` lists them",
			profile->filter->event ?: name);
	if (profile->recorded & measure->recorded)
		return NULL;
	// Without `recorded`, a trace does not tell whether it was asked for.
	return error_new(
		"the trace has nothing for --by %s; %s --profile +%s", measure->alias ?: name,
		measure->recorded ? "record with" : "there was none, or it was recorded without",
		measure->preset);
}

static uint32_t process_of(const struct profile *profile, uint32_t weight)
{
	return profile->threads.items[profile->weights.items[weight].thread].process;
}

static void group_by_process(struct profile *profile)
{
	uint32_t first = 0;
	for (uint32_t i = 0; i < profile->weights.count; i++)
		profile->processes.items[process_of(profile, i)].weight_count++;
	array_for_each(process, &profile->processes) {
		process->first_weight = first;
		first += process->weight_count;
		process->weight_count = 0;
	}
	profile->by_process = must_new_array(uint32_t, profile->weights.count);
	for (uint32_t i = 0; i < profile->weights.count; i++) {
		struct profile_process *process = &profile->processes.items[process_of(profile, i)];
		profile->by_process[process->first_weight + process->weight_count++] = i;
	}
}

void profile_finish(struct profile *profile, uint64_t end_ns)
{
	struct builder *b = builder_of(profile);
	close_waits(b);
	group_by_process(profile);
	profile->duration_ns = offset_within(b, end_ns);
	profile->observed_ns = profile_time_within(profile, b->trace->start_ns, end_ns);
	if (profile->steps)
		steps_settle(profile->steps, profile->duration_ns);
	array_for_each(process, &profile->processes)
		process->observed_ns = profile_time_within(profile, process->start_ns,
							   min_u64(process->end_ns, end_ns));
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	array_for_each(frame, &profile->frames)
		free_all(frame->name, frame->module, frame->title, frame->source, frame->build_id);
	array_for_each(process, &profile->processes)
		free_all(process->name, process->title, process->host, process->cgroup);
	array_deinit_freeing_member(&profile->threads, name);
	array_for_each(route, &profile->routes)
		free_all(route->method, route->name);
	array_deinit(&profile->routes);
	array_deinit(&profile->measures);
	array_deinit(&profile->frames);
	array_deinit(&profile->stacks);
	array_deinit(&profile->processes);
	array_deinit(&profile->weights);
	array_deinit(&profile->wakeups);
	steps_destroy(profile->steps);
	struct builder *b = builder_of(profile);
	struct map *maps[] = { &b->frames,  &b->stacks,	 &b->processes,	 &b->threads,
			       &b->weights, &b->wakeups, &b->known_code, &b->routes };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		map_deinit(maps[i]);
	map_deinit_freeing(&b->watches);
	map_deinit_freeing(&b->suspensions);
	map_deinit_freeing(&b->stand_ins);
	buffer_deinit(&b->name);
	free_all(profile->by_process, b);
}
