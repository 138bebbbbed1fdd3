// The processes that the pause analyser knows, from their first record to their summary.
#include "collector/analysis/gc/internal.h"

#define MAX_PAUSE_NS (3600 * NS_PER_S)

static void identify(struct gc_process *process, const struct process *known)
{
	episode_process_deinit(&process->identity);
	process->info_version = known->info_version;
	episode_process_init(&process->identity, known);
	process->from_ns = known->start_ns;
}

bool gc_process_refresh(struct pauses *pauses, struct gc_process *process)
{
	const struct process *known =
		model_find_process(pauses->trace->model, process->identity.pid);
	if (!known || known->serial != process->identity.serial)
		return false;
	if (known->info_version != process->info_version)
		identify(process, known);
	return true;
}

static void process_destroy(struct gc_process *process)
{
	episode_process_deinit(&process->identity);
	array_for_each(event, &process->stray_dynamic)
		dynamic_event_deinit(event);
	array_for_each(advice, &process->summary.advice)
		free(*advice);
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		for (int i = 0; i < OFFENDER_COUNT; i++)
			free(process->offenders[cause][i].name);
	array_deinit(&process->stray_dynamic);
	array_deinit(&process->summary.advice);
	durations_deinit(&process->durations);
	free(process);
}

static void retire(struct pauses *pauses, struct gc_process *process, uint64_t time_ns)
{
	suspensions_abandon(pauses, process, UINT64_MAX);
	map_remove(&pauses->processes, process->identity.pid);
	process->exit_ns = process->exit_ns ?: time_ns;
	*array_add(&pauses->retired) = process;
}

struct gc_process *gc_process_of(struct pauses *pauses, const struct record *record)
{
	struct gc_process *process = map_get(&pauses->processes, record->pid);
	if (process && gc_process_refresh(pauses, process))
		return process;
	if (process)
		retire(pauses, process, record->time_ns);
	process = must_new(struct gc_process);
	identify(process, model_process(pauses->trace->model, record->pid));
	process->summary.process = &process->identity;
	must_put(&pauses->processes, record->pid, process);
	return process;
}

static void summarize(struct pauses *pauses, struct gc_process *process)
{
	process->from_ns = max_u64(process->from_ns, pauses->trace->start_ns);
	gc_process_summarize(process, min_u64(process->exit_ns, pauses->cut_ns ?: UINT64_MAX));
	if (pauses->options.on_summary)
		pauses->options.on_summary(pauses->context->taker, &process->summary);
	if (!pauses->context->on_finding)
		return;
	array_for_each(advice, &process->summary.advice)
		pauses->context->on_finding(pauses->context->taker,
					    &(struct finding){ "gc_paused", SEVERITY_WARNING,
							       &process->identity, *advice,
							       .shown_with = &pause_type });
}

static void retire_processes(struct pauses *pauses, uint64_t time_ns, bool all)
{
	ARRAY(struct gc_process *) gone = { 0 };
	map_for_each_value(struct gc_process, process, &pauses->processes) {
		suspensions_abandon(pauses, process, sub_or_zero(time_ns, MAX_PAUSE_NS));
		if (!gc_process_refresh(pauses, process) || all)
			*array_add(&gone) = process;
	}
	array_for_each(process, &gone)
		retire(pauses, *process, time_ns);
	array_deinit(&gone);
}

static void forget_retired(struct pauses *pauses)
{
	array_take_each(process, &pauses->retired, !(*process)->suspensions) {
		summarize(pauses, *process);
		process_destroy(*process);
	}
}

ORDER(compare_processes, struct gc_process *,
      COMPARE((*a)->identity.pid, (*b)->identity.pid)
	      ?: COMPARE((*a)->identity.serial, (*b)->identity.serial));

void gc_processes_sweep(struct pauses *pauses, uint64_t time_ns)
{
	retire_processes(pauses, time_ns, false);
	if (pauses->context->endless)
		forget_retired(pauses);
}

void gc_processes_finish(struct pauses *pauses, uint64_t end_ns)
{
	retire_processes(pauses, end_ns, true);
	array_sort(&pauses->retired, compare_processes);
	forget_retired(pauses);
}

void gc_processes_deinit(struct pauses *pauses)
{
	map_for_each(slot, &pauses->processes) {
		suspensions_abandon(pauses, slot->value, UINT64_MAX);
		process_destroy(slot->value);
	}
	array_for_each(process, &pauses->retired)
		process_destroy(*process);
	array_deinit(&pauses->retired);
	map_deinit(&pauses->processes);
}
