// Charges each leg of the critical path to causes and to culprits.
#include "collector/analysis/gc/internal.h"

#define MAX_CULPRITS 32
#define MAX_CANDIDATES 1024

struct ledger {
	struct pause *pause;
	const struct thread_states *states;
};

static void accuse(struct pause *pause, struct culprit charge)
{
	if (!charge.ns)
		return;
	array_for_each(culprit, &pause->culprits) {
		if (culprit->kind == charge.kind && culprit->cause == charge.cause &&
		    culprit->pid == charge.pid && culprit->tid == charge.tid &&
		    culprit->cgroup_id == charge.cgroup_id) {
			culprit->ns += charge.ns;
			return;
		}
	}
	if (pause->culprits.count < MAX_CANDIDATES)
		*array_add(&pause->culprits) = charge;
}

// Switches are recorded for as long as a thread waits on a CPU. So whoever leaves it during the
// wait has held it since the switch before, or since the wait began.
static void accuse_holders(struct ledger *ledger, const struct segment *wait, struct interval when)
{
	if (wait->cpu >= ledger->states->cpus.count)
		return;
	timeline_for_each(slice, &ledger->states->cpus.items[wait->cpu].slices, when) {
		bool left_in_wait = slice->last_known && slice->when.end_ns <= wait->when.end_ns;
		struct holder holder =
			left_in_wait || !slice->first_known ? slice->last : slice->first;
		if (!holder.tid)
			continue;
		accuse(ledger->pause,
		       (struct culprit){
			       .kind = CULPRIT_PROCESS,
			       .cause = CAUSE_RUN_QUEUE,
			       .pid = holder.pid ?: holder.tid,
			       .ns = interval_length(interval_common(slice->when, when)),
		       });
	}
}

static void mark_path(struct pause *pause, uint32_t tid, enum pause_cause cause,
		      struct interval when)
{
	if (!pause->lanes.count)
		return;
	size_t count = pause->critical_path.count;
	struct path_span *last = count ? &pause->critical_path.items[count - 1] : NULL;
	if (count && last->tid == tid && last->cause == cause)
		last->end_ns = when.end_ns;
	else
		*array_add(&pause->critical_path) =
			(struct path_span){ when.start_ns, when.end_ns, tid, cause };
}

static void charge_thread(struct pause *pause, const struct leg *leg, enum pause_cause cause,
			  uint64_t ns)
{
	pause->causes_ns[cause] += ns;
	if (leg->role != ROLE_COLLECTING)
		accuse(pause, (struct culprit){ .kind = CULPRIT_THREAD,
						.cause = cause,
						.pid = pause->process->pid,
						.tid = leg->thread->tid,
						.ns = ns });
}

// Running or blocked. Returns the larger of its two causes.
static enum pause_cause charge_own_time(struct pause *pause, const struct leg *leg,
					const struct segment *segment, struct interval when)
{
	enum pause_cause cause = CAUSE_BLOCKED;
	// The whole process is stopped, so no thread is to blame.
	if (segment->state == STATE_BLOCKED && segment->asleep_as == THREAD_STOPPED) {
		pause->causes_ns[cause] += interval_length(when);
		return cause;
	}
	if (leg->role == ROLE_LATE)
		cause = CAUSE_STRAGGLER;
	else if (leg->role == ROLE_COLLECTING && segment->state == STATE_RUNNING)
		cause = CAUSE_GC_WORK;
	uint64_t fault_ns = timeline_fault_ns(leg->thread, segment, when);
	uint64_t rest_ns = interval_length(when) - fault_ns;
	charge_thread(pause, leg, CAUSE_PAGE_FAULTS, fault_ns);
	charge_thread(pause, leg, cause, rest_ns);
	return fault_ns > rest_ns ? CAUSE_PAGE_FAULTS : cause;
}

static enum pause_cause charge_segment(struct ledger *ledger, const struct leg *leg,
				       const struct segment *segment, struct interval when)
{
	struct pause *pause = ledger->pause;
	enum pause_cause cause = CAUSE_UNKNOWN;
	if (segment->state == STATE_RUNNING || segment->state == STATE_BLOCKED)
		return charge_own_time(pause, leg, segment, when);
	if (segment->state == STATE_READY) {
		cause = CAUSE_RUN_QUEUE;
		accuse_holders(ledger, segment, when);
	} else if (segment->state == STATE_THROTTLED) {
		cause = CAUSE_THROTTLED;
		accuse(pause, (struct culprit){ .kind = CULPRIT_CGROUP,
						.cause = cause,
						.cgroup_id = segment->throttle->amount,
						.quota_us = segment->throttle->quota_us,
						.period_us = segment->throttle->period_us,
						.ns = interval_length(when) });
	}
	pause->causes_ns[cause] += interval_length(when);
	return cause;
}

// The sighting nearest the middle of the suspension. One in the kernel is more likely the signal
// that asks the thread to stop than what kept it.
static const struct sighting *typical_sighting(const struct suspension *suspension, uint32_t tid)
{
	const struct phases *phases = &suspension->phases;
	uint64_t length_ns = phases->suspended_ns - phases->start_ns;
	uint64_t middle_ns = phases->start_ns + length_ns / 2, best_score = UINT64_MAX;
	const struct sighting *best = NULL;
	array_for_each(sighting, &suspension->sightings) {
		uint64_t score = max_u64(sighting->time_ns, middle_ns) -
				 min_u64(sighting->time_ns, middle_ns);
		if (suspension->frames.items[sighting->first_frame] >= KERNEL_START)
			score += length_ns / 8;
		if (sighting->tid == tid && score < best_score) {
			best = sighting;
			best_score = score;
		}
	}
	return best;
}

static void name_thread(struct culprit *culprit, struct model *model,
			const struct suspension *suspension)
{
	const struct thread *thread = model_find_thread(model, culprit->tid);
	const struct sighting *sighting = typical_sighting(suspension, culprit->tid);
	struct process *process = model_find_process(model, culprit->pid);
	culprit->name = must_strdup(thread && thread->name ? thread->name : "");
	for (uint32_t i = 0; sighting && i < sighting->frame_count; i++) {
		uint64_t address = suspension->frames.items[sighting->first_frame + i];
		if (address == FRAME_CUT)
			break;
		struct frame frame =
			process ? model_resolve(model, process, address) : (struct frame){ 0 };
		*array_add(&culprit->stack) = (struct pause_frame){
			.address = address,
			.module = must_strdup(frame_module(frame)),
			.name = frame.symbol ? must_strdup(frame.symbol->name) : NULL,
			.managed = frame.symbol && frame.symbol->module,
		};
	}
}

static void name_culprit(struct culprit *culprit, struct model *model,
			 const struct suspension *suspension)
{
	if (culprit->kind == CULPRIT_THREAD) {
		name_thread(culprit, model, suspension);
	} else if (culprit->kind == CULPRIT_PROCESS) {
		const struct process *process = model_find_process(model, culprit->pid);
		culprit->name = holder_name(model, (struct holder){ culprit->pid, culprit->pid });
		culprit->pod = process ? pod_copy(process->pod) : NULL;
	} else {
		const struct cgroup *cgroup = model_find_cgroup(model, culprit->cgroup_id);
		culprit->name = must_strdup(cgroup ? cgroup->path : "");
	}
}

static int compare_culprits(const void *a, const void *b)
{
	const struct culprit *first = a, *second = b;
	return COMPARE(second->ns, first->ns) ?: COMPARE(first->pid, second->pid);
}

void pause_blame(struct pauses *pauses, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	struct ledger ledger = { pause, &pauses->states };
	for (size_t i = pauses->path.count; i--;) {
		const struct leg *leg = &pauses->path.items[i];
		timeline_for_each(segment, &leg->thread->segments, leg->when) {
			struct interval when = interval_common(segment->when, leg->when);
			mark_path(pause, leg->thread->tid,
				  charge_segment(&ledger, leg, segment, when), when);
		}
	}
	array_sort(&pause->culprits, compare_culprits);
	pause->culprits.count = min_u64(pause->culprits.count, MAX_CULPRITS);
	array_for_each(culprit, &pause->culprits)
		name_culprit(culprit, pauses->trace->model, suspension);
}

void pause_doubt(struct pause *pause, uint64_t unwatched_ns)
{
	uint64_t left_ns = sub_or_zero(unwatched_ns, pause->causes_ns[CAUSE_UNKNOWN]);
	for (int cause = 0; left_ns && cause < CAUSE_UNKNOWN; cause++) {
		// These have records of their own to show for them.
		if (cause == CAUSE_THROTTLED || cause == CAUSE_PAGE_FAULTS)
			continue;
		uint64_t doubted_ns = min_u64(left_ns, pause->causes_ns[cause]);
		pause->causes_ns[cause] -= doubted_ns;
		pause->causes_ns[CAUSE_UNKNOWN] += doubted_ns;
		left_ns -= doubted_ns;
	}
	array_for_each(culprit, &pause->culprits)
		culprit->ns = min_u64(culprit->ns, pause->causes_ns[culprit->cause]);
	array_sort(&pause->culprits, compare_culprits);
	while (pause->culprits.count && !pause->culprits.items[pause->culprits.count - 1].ns)
		culprit_deinit(&pause->culprits.items[--pause->culprits.count]);
}
