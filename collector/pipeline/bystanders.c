#include "collector/pipeline/bystanders.h"

#include <signal.h>

#include "collector/platform/clock.h"

#define SWEEP_INTERVAL_NS (10 * NS_PER_S)

static void end(struct model *model, const struct departed *departed, uint64_t time_ns)
{
	const struct process *process = model_find_process(model, departed->pid);
	const struct thread *thread = model_find_thread(model, departed->tid);
	bool same = departed->tid ? thread && thread->serial == departed->serial
				  : process && process->serial == departed->serial;
	if (!same)
		return;
	scoped_buffer struct buffer payload = { 0 };
	struct record record =
		builtin_record(departed->tid ? RECORD_THREAD_EXIT : RECORD_PROCESS_EXIT, time_ns,
			       departed->pid, departed->tid, &(struct thread_info){ 0 }, &payload);
	model_apply(model, &record);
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
	bystanders->due_ns = now_ns + SWEEP_INTERVAL_NS;
}

void bystanders_deinit(struct bystanders *bystanders)
{
	array_deinit(&bystanders->departed);
}
