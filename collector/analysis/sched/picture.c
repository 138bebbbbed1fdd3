// Copies a scene into a pause's lanes, for drawing.
#include "collector/analysis/gc/internal.h"

#define MAX_LANES 256

char *holder_name(const struct model *model, struct holder holder)
{
	if (!holder.tid)
		return must_strdup("idle");
	const struct process *process = model_find_process(model, holder.pid);
	if (process && *process->name)
		return must_strdup(process->name);
	const struct thread *thread = model_find_thread(model, holder.tid);
	return must_strdup(thread && thread->name ? thread->name : "");
}

static bool only_slept(const struct timeline *thread)
{
	array_for_each(segment, &thread->segments)
		if (segment->state != STATE_BLOCKED && segment->state != STATE_UNKNOWN)
			return false;
	return true;
}

static void draw_thread(struct pause *pause, const struct timeline *thread,
			const struct model *model)
{
	const struct thread *known = model_find_thread(model, thread->tid);
	struct pause_lane *lane = array_add(&pause->lanes);
	lane->tid = thread->tid;
	lane->name = must_strdup(known && known->name ? known->name : "");
	lane->gc_thread = thread->gc_thread;
	array_for_each(segment, &thread->segments)
		*array_add(&lane->spans) =
			(struct lane_span){ segment->when.start_ns, segment->when.end_ns,
					    segment->state, segment->cpu };
}

// Before a thread of ours came to a CPU, that CPU's switches went unrecorded.
static uint64_t watched_since(const struct scene *scene, uint16_t cpu, struct interval when)
{
	uint64_t since_ns = when.end_ns;
	struct interval last_instant = { when.end_ns - 1, when.end_ns };
	scene_for_each_thread(thread, scene)
		timeline_for_each(segment, &thread->segments, last_instant)
			if (segment->cpu == cpu)
				since_ns = min_u64(since_ns, segment->when.start_ns);
	return max_u64(since_ns, when.start_ns);
}

static void draw_cpu(struct pause *pause, const struct scene *scene, uint16_t cpu,
		     const struct model *model)
{
	struct interval whole = { scene->phases.start_ns, scene->phases.end_ns };
	timeline_for_each(tenure, &scene->cpus.items[cpu].tenures, whole) {
		struct interval when = interval_common(tenure->when, whole);
		struct holder holder = tenure->last_known ? tenure->last : tenure->first;
		if (!interval_length(when))
			continue;
		if (!tenure->first_known || !tenure->last_known || tenure->first.tid != holder.tid)
			when.start_ns = watched_since(scene, cpu, when);
		if (interval_length(when))
			*array_add(&pause->cpus) = (struct cpu_span){
				when.start_ns, when.end_ns, cpu,
				holder.pid,    holder.tid,  holder_name(model, holder),
			};
	}
}

void pause_draw(struct pause *pause, const struct scene *scene, const struct model *model)
{
	scene_for_each_thread(thread, scene)
		if (thread->gc_thread && !(only_slept(thread) && pause->lanes.count))
			draw_thread(pause, thread, model);
	scene_for_each_thread(thread, scene)
		if (!thread->gc_thread && !only_slept(thread) && pause->lanes.count < MAX_LANES)
			draw_thread(pause, thread, model);
	for (size_t cpu = 0; cpu < scene->cpus.count; cpu++)
		draw_cpu(pause, scene, (uint16_t)cpu, model);
}
