// Copies the threads' states into an episode's lanes, for drawing.
#include "collector/analysis/sched/thread_states.h"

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
	return !array_find(segment, &thread->segments,
			   segment->state != STATE_BLOCKED && segment->state != STATE_UNKNOWN);
}

static void draw_thread(struct episode *episode, const struct timeline *thread,
			const struct model *model)
{
	const struct thread *known = model_find_thread(model, thread->tid);
	struct episode_lane *lane = array_add(&episode->lanes);
	lane->tid = thread->tid;
	lane->name = must_strdup(known && known->name ? known->name : "");
	lane->leading = thread->leading;
	array_for_each(segment, &thread->segments)
		*array_add(&lane->spans) =
			(struct lane_span){ segment->when.start_ns, segment->when.end_ns,
					    segment->state, segment->cpu };
}

// Before a thread of ours came to a CPU, that CPU's switches went unrecorded.
static uint64_t watched_since(const struct thread_states *states, uint16_t cpu,
			      struct interval when)
{
	uint64_t since_ns = when.end_ns;
	struct interval last_instant = { when.end_ns - 1, when.end_ns };
	thread_states_for_each(thread, states)
		timeline_for_each(segment, &thread->segments, last_instant)
			if (segment->cpu == cpu)
				since_ns = min_u64(since_ns, segment->when.start_ns);
	return max_u64(since_ns, when.start_ns);
}

static void draw_cpu(struct episode *episode, const struct thread_states *states, uint16_t cpu,
		     const struct model *model)
{
	struct interval whole = states->when;
	timeline_for_each(slice, &states->cpus.items[cpu].slices, whole) {
		struct interval when = interval_common(slice->when, whole);
		struct holder holder = slice->last_known ? slice->last : slice->first;
		if (!interval_length(when))
			continue;
		if (!slice->first_known || !slice->last_known || slice->first.tid != holder.tid)
			when.start_ns = watched_since(states, cpu, when);
		if (interval_length(when))
			*array_add(&episode->cpus) = (struct cpu_span){
				when.start_ns, when.end_ns, cpu,
				holder.pid,    holder.tid,  holder_name(model, holder),
			};
	}
}

void thread_states_draw(const struct thread_states *states, struct episode *episode,
			const struct model *model)
{
	thread_states_for_each(thread, states)
		if (thread->leading && !(only_slept(thread) && episode->lanes.count))
			draw_thread(episode, thread, model);
	thread_states_for_each(thread, states)
		if (!thread->leading && !only_slept(thread) && episode->lanes.count < MAX_LANES)
			draw_thread(episode, thread, model);
	for (size_t cpu = 0; cpu < states->cpus.count; cpu++)
		draw_cpu(episode, states, (uint16_t)cpu, model);
}
