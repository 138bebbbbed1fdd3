#include "collector/analysis/sched/blame.h"

#define MAX_CULPRITS 32
#define MAX_RIVALS 20
#define MAX_CANDIDATES 1024

static void accuse(struct episode *episode, struct culprit charge)
{
	if (!charge.ns)
		return;
	array_for_each(culprit, &episode->culprits) {
		if (culprit->kind == charge.kind && culprit->cause == charge.cause &&
		    culprit->pid == charge.pid && culprit->tid == charge.tid &&
		    culprit->cgroup_id == charge.cgroup_id) {
			culprit->ns += charge.ns;
			return;
		}
	}
	if (episode->culprits.count < MAX_CANDIDATES)
		*array_add(&episode->culprits) = charge;
}

// Switches are recorded for as long as a thread waits on a CPU. So whoever leaves it during the
// wait has held it since the switch before, or since the wait began.
static void accuse_holders(struct episode *episode, const struct thread_states *states,
			   const struct segment *wait, struct interval when)
{
	if (wait->cpu >= states->cpus.count)
		return;
	timeline_for_each(slice, &states->cpus.items[wait->cpu].slices, when) {
		bool left_in_wait = slice->last_known && slice->when.end_ns <= wait->when.end_ns;
		struct holder holder =
			left_in_wait || !slice->first_known ? slice->last : slice->first;
		if (!holder.tid)
			continue;
		accuse(episode, (struct culprit){
					.kind = CULPRIT_PROCESS,
					.cause = CAUSE_RUN_QUEUE,
					.pid = holder.pid ?: holder.tid,
					.ns = interval_length(interval_common(slice->when, when)),
				});
	}
}

static void mark_path(struct episode *episode, uint32_t tid, enum cause cause, struct interval when)
{
	if (!episode->lanes.count)
		return;
	size_t count = episode->critical_path.count;
	struct path_span *last = count ? &episode->critical_path.items[count - 1] : NULL;
	if (count && last->tid == tid && last->cause == cause)
		last->end_ns = when.end_ns;
	else
		*array_add(&episode->critical_path) =
			(struct path_span){ when.start_ns, when.end_ns, tid, cause };
}

static void charge_thread(struct episode *episode, const struct charge *charge, enum cause cause,
			  uint64_t ns)
{
	episode->causes_ns[cause] += ns;
	if (charge->accuses_thread)
		accuse(episode, (struct culprit){ .kind = CULPRIT_THREAD,
						  .cause = cause,
						  .pid = episode->process->pid,
						  .tid = charge->thread->tid,
						  .ns = ns });
}

// Running or blocked. Returns the largest of its causes.
static enum cause charge_own_time(struct episode *episode, const struct charge *charge,
				  const struct segment *segment, struct interval when)
{
	bool blocked = segment->state == STATE_BLOCKED;
	// The whole process is stopped, so no thread is to blame.
	if (blocked && segment->asleep_as == THREAD_STOPPED) {
		episode->causes_ns[CAUSE_BLOCKED] += interval_length(when);
		return CAUSE_BLOCKED;
	}
	enum cause cause = !blocked				  ? charge->running
			   : segment->asleep_as == THREAD_IO_WAIT ? charge->io
								  : charge->blocked;
	uint64_t stolen_ns = blocked ? 0 : holdups_ns(&charge->thread->steals, when);
	uint64_t own_ns = interval_length(when) - stolen_ns;
	uint64_t fault_ns = min_u64(holdups_ns(&charge->thread->stalls, when), own_ns);
	uint64_t rest_ns = own_ns - fault_ns;
	episode->causes_ns[CAUSE_STOLEN] += stolen_ns;
	charge_thread(episode, charge, CAUSE_PAGE_FAULTS, fault_ns);
	charge_thread(episode, charge, cause, rest_ns);
	if (stolen_ns > own_ns)
		return CAUSE_STOLEN;
	return fault_ns > rest_ns ? CAUSE_PAGE_FAULTS : cause;
}

static enum cause charge_segment(struct episode *episode, const struct thread_states *states,
				 const struct charge *charge, const struct segment *segment,
				 struct interval when)
{
	enum cause cause = CAUSE_UNKNOWN;
	if (segment->state == STATE_RUNNING || segment->state == STATE_BLOCKED)
		return charge_own_time(episode, charge, segment, when);
	if (segment->state == STATE_READY) {
		cause = CAUSE_RUN_QUEUE;
		accuse_holders(episode, states, segment, when);
	} else if (segment->state == STATE_THROTTLED) {
		cause = CAUSE_THROTTLED;
		accuse(episode, (struct culprit){ .kind = CULPRIT_CGROUP,
						  .cause = cause,
						  .cgroup_id = segment->throttle->amount,
						  .quota_us = segment->throttle->quota_us,
						  .period_us = segment->throttle->period_us,
						  .ns = interval_length(when) });
	}
	episode->causes_ns[cause] += interval_length(when);
	return cause;
}

void blame_charge(struct episode *episode, const struct thread_states *states,
		  const struct charge *charge)
{
	timeline_for_each(segment, &charge->thread->segments, charge->when) {
		struct interval when = interval_common(segment->when, charge->when);
		mark_path(episode, charge->thread->tid,
			  charge_segment(episode, states, charge, segment, when), when);
	}
}

static void name_culprit(struct culprit *culprit, const struct model *model)
{
	if (culprit->kind == CULPRIT_THREAD) {
		const struct thread *thread = model_find_thread(model, culprit->tid);
		culprit->name = must_strdup(thread && thread->name ? thread->name : "");
	} else if (culprit->kind == CULPRIT_PROCESS) {
		const struct process *process = model_find_process(model, culprit->pid);
		culprit->name = holder_name(model, (struct holder){ culprit->pid, culprit->pid });
		culprit->pod = process ? pod_copy(process->pod) : NULL;
	} else {
		const struct cgroup *cgroup = model_find_cgroup(model, culprit->cgroup_id);
		culprit->name = must_strdup(cgroup ? cgroup->path : "");
	}
}

ORDER(compare_culprits, struct culprit, COMPARE(b->ns, a->ns) ?: COMPARE(a->pid, b->pid));

ORDER(compare_rivals, struct rival, COMPARE(b->ns, a->ns) ?: strcmp(a->name, b->name));

static void add_rival(struct episode *episode, const struct culprit *holder)
{
	struct rival rival = { .processes = 1 };
	if (holder->pid == episode->process->pid)
		rival.name = must_strdup(OWN_THREADS);
	else if (holder->pid == MAX_REAL_PID) // Stands for all outside our PID namespace.
		rival.name = must_strdup("processes outside this PID namespace");
	else if (holder->pod)
		rival.name =
			must_format("pod %s/%s", holder->pod->namespace_name, holder->pod->name);
	else
		rival = (struct rival){ must_strdup(*holder->name ? holder->name : "a process"), 0,
					1, holder->pid };
	struct rival *same =
		array_find(known, &episode->rivals, strcmp(known->name, rival.name) == 0);
	if (same) {
		same->processes++;
		free(rival.name);
	} else {
		*(same = array_add(&episode->rivals)) = rival;
	}
	same->ns += holder->ns;
}

void blame_name_culprits(struct episode *episode, const struct model *model)
{
	array_sort(&episode->culprits, compare_culprits);
	array_for_each(culprit, &episode->culprits) {
		if (!culprit->name)
			name_culprit(culprit, model);
		if (culprit->kind == CULPRIT_PROCESS)
			add_rival(episode, culprit);
	}
	array_sort(&episode->rivals, compare_rivals);
	while (episode->culprits.count > MAX_CULPRITS)
		culprit_deinit(&episode->culprits.items[--episode->culprits.count]);
	while (episode->rivals.count > MAX_RIVALS)
		free(episode->rivals.items[--episode->rivals.count].name);
}

void blame_doubt(struct episode *episode, uint64_t unwatched_ns)
{
	uint64_t left_ns = sub_or_zero(unwatched_ns, episode->causes_ns[CAUSE_UNKNOWN]);
	for_each_cause(cause, episode->type->causes & ~BIT(CAUSE_UNKNOWN)) {
		uint64_t doubted_ns = causes[cause].has_own_records
					      ? 0
					      : min_u64(left_ns, episode->causes_ns[cause]);
		episode->causes_ns[cause] -= doubted_ns;
		episode->causes_ns[CAUSE_UNKNOWN] += doubted_ns;
		left_ns -= doubted_ns;
	}
	array_for_each(culprit, &episode->culprits)
		culprit->ns = min_u64(culprit->ns, episode->causes_ns[culprit->cause]);
	array_for_each(rival, &episode->rivals)
		rival->ns = min_u64(rival->ns, episode->causes_ns[CAUSE_RUN_QUEUE]);
	array_sort(&episode->culprits, compare_culprits);
	while (episode->culprits.count && !episode->culprits.items[episode->culprits.count - 1].ns)
		culprit_deinit(&episode->culprits.items[--episode->culprits.count]);
}
