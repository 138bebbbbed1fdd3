#include "collector/pipeline/bystanders.h"

#include <signal.h>

#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
// The kernel source names a cgroup every few seconds for as long as it throttles a target.
#define REMEMBER_CGROUPS_NS (60 * NS_PER_S)

static void end(struct model *model, const struct departed *departed, uint64_t time_ns)
{
	struct process *process = model_find_process(model, departed->pid);
	struct thread *thread = model_find_thread(model, departed->tid);
	// No two objects share a serial, so at most one of these holds.
	if (process && process->serial == departed->serial)
		model_end_process(model, process, time_ns);
	if (thread && thread->serial == departed->serial)
		model_end_thread(model, thread, time_ns);
}

static void look_at(struct bystanders *bystanders, const struct process *process)
{
	if (process->exit_ns || !process->pid || process->pid >= MAX_REAL_PID)
		return;
	if (kill((pid_t)process->pid, 0) < 0 && errno == ESRCH) {
		*array_add(&bystanders->departed) =
			(struct departed){ process->pid, 0, process->serial };
		return;
	}
	for (const struct thread *thread = process->threads; thread; thread = thread->next)
		if (tgkill((pid_t)process->pid, (pid_t)thread->tid, 0) < 0 && errno == ESRCH)
			*array_add(&bystanders->departed) =
				(struct departed){ process->pid, thread->tid, thread->serial };
}

void bystanders_sweep(struct bystanders *bystanders, struct model *model, uint64_t position_ns,
		      uint64_t now_ns)
{
	if (position_ns < bystanders->due_ns)
		return;
	array_for_each(departed, &bystanders->departed)
		end(model, departed, position_ns);
	bystanders->departed.count = 0;
	map_for_each(slot, model_processes(model))
		look_at(bystanders, slot->value);
	model_forget_cgroups(model, sub_or_zero(position_ns, REMEMBER_CGROUPS_NS));
	bystanders->due_ns = now_ns + SWEEP_INTERVAL_NS;
}

void bystanders_deinit(struct bystanders *bystanders)
{
	array_deinit(&bystanders->departed);
}
