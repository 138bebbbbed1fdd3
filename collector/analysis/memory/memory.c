// Gathers each process's readings, and hands the rest to the other files here.
#include "collector/analysis/memory/internal.h"
#include "collector/clr/events.h"

#define MAX_PROCESSES 4096 // At most 30 KiB each.
#define LARGEST_SIZE (UINT64_C(1) << 56)

static const struct metric metrics[] = {
	{ "braid_memory_resident_bytes", "Resident memory by its owner, as of the last look.",
	  .gauge = true, .label = "owner" },
	{ 0 },
};

static void *create(const struct analysis_context *context)
{
	struct memory_state *state = must_make(struct memory_state, .context = context);
	error_free(counter_selection_add(&state->counters, HEAP_COUNTERS));
	return state;
}

static void clear(struct memory_state *state, struct process_memory *memory)
{
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		array_deinit(&memory->owners[owner].points);
	array_deinit(&memory->heap.occupied.points);
	state->touch_count -= memory->touches.count;
	map_deinit_freeing(&memory->touches);
	map_deinit(&memory->releases);
	free(memory->limit_cgroup);
	*memory = (struct process_memory){ .process = memory->process };
}

static void destroy(void *context)
{
	struct memory_state *state = context;
	array_for_each(memory, &state->processes)
		clear(state, *memory);
	array_deinit_freeing(&state->processes);
	map_deinit(&state->by_serial);
	counter_selection_deinit(&state->counters);
	counter_series_deinit(&state->series);
	free(state);
}

static struct process_memory *admit(struct memory_state *state, const struct process *process,
				    uint32_t index)
{
	if (state->processes.count == MAX_PROCESSES) {
		state->context->profile->overflowed = true;
		return NULL;
	}
	struct process_memory *memory =
		must_make(struct process_memory, .process = index, .start_ns = process->start_ns);
	return *array_add(&state->processes) = must_put(&state->by_serial, process->serial, memory);
}

static bool is_plausible(const struct memory_reading *reading)
{
	uint64_t all = reading->resident | reading->used | reading->limit;
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		all |= reading->owners[owner];
	return all < LARGEST_SIZE;
}

static void keep_reading(struct process_memory *memory, struct memory_reading reading,
			 uint64_t time_ns)
{
	free(memory->limit_cgroup);
	memory->limit_cgroup = must_span_dup(reading.limit_cgroup);
	memory->latest = reading;
	memory->latest.limit_cgroup = span_of(memory->limit_cgroup);
	if (!reading.basis)
		return;
	reading.limit_cgroup = span_of("");
	if (!memory->first_ns) {
		memory->first = reading;
		memory->first_ns = time_ns;
	}
	memory->last = reading;
	memory->last_ns = time_ns;
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		trend_add(&memory->owners[owner], time_ns, reading.owners[owner]);
}

static void note_reading(struct memory_state *state, const struct process *process,
			 const struct record *record)
{
	struct profile *profile = state->context->profile;
	struct memory_reading reading;
	if (!builtin_decode(record, &reading) || !is_plausible(&reading))
		return;
	for (unsigned owner = 0; reading.basis && owner < OWNER_COUNT; owner++)
		yield_metric(state->context, metrics, process->serial, owner_words[owner].name,
			     reading.owners[owner]);
	uint32_t index = profile ? profile_process_of(profile, record) : PROFILE_NONE;
	struct process_memory *memory =
		index == PROFILE_NONE
			? NULL
			: map_get(&state->by_serial, process->serial) ?: admit(state, process, index);
	if (memory)
		keep_reading(memory, reading, record->time_ns);
}

static bool is_of_interest(const struct record *record)
{
	uint32_t id = record->schema->type.id;
	if (record_kind(record) == RECORD_CLR)
		return id == CLR_GC_END || id == CLR_GC_HEAP_STATS || id == CLR_GC_PER_HEAP_HISTORY;
	return record_kind(record) != RECORD_OTHER ||
	       counter_type_is_event_counter(&record->schema->type);
}

static void note_exec(struct memory_state *state, struct process_memory *memory,
		      const struct record *record)
{
	struct process_info info;
	if (!builtin_decode(record, &info) || info.reason != PROCESS_EXECUTED ||
	    record->flags & RECORD_RESTATED)
		return;
	clear(state, memory);
	memory->start_ns = record->time_ns;
}

static struct error *write_record(void *context, const struct record *record)
{
	struct memory_state *state = context;
	enum record_kind kind = record_kind(record);
	const struct process *process =
		kind == RECORD_MEMORY || (state->processes.count && is_of_interest(record))
			? model_find_process(state->context->trace->model, record->pid)
			: NULL;
	struct process_memory *memory =
		process ? map_get(&state->by_serial, process->serial) : NULL;
	if (process && kind == RECORD_MEMORY)
		note_reading(state, process, record);
	else if (!memory || !profile_time_within(state->context->profile, record->time_ns,
						 record->time_ns + 1))
		return NULL;
	else if (kind == RECORD_PAGE_TOUCH)
		growth_note_touch(state, memory, record);
	else if (kind == RECORD_CLR)
		heap_note_event(&memory->heap, record, state->context->trace->pointer_size);
	else if (kind == RECORD_OTHER)
		counters_decode(&state->series, &state->counters, record, heap_note_counter,
				&memory->heap);
	else if (kind == RECORD_EXIT_STATUS)
		memory->ended = builtin_decode(record, &memory->end);
	else
		note_exec(state, memory, record);
	return NULL;
}

ORDER(largest_first, struct process_memory *,
      COMPARE((*b)->latest.resident, (*a)->latest.resident)
	      ?: COMPARE((*a)->process, (*b)->process));

static void finish(void *context, uint64_t end_ns)
{
	struct memory_state *state = context;
	struct profile *profile = state->context->profile;
	array_sort(&state->processes, largest_first);
	array_for_each(memory, &state->processes) {
		(*memory)->end.oom_killed = !!(*memory)->end.oom_killed;
		growth_add_to_profile(profile, *memory);
		if ((*memory)->first_ns)
			profile->recorded |=
				RECORDED_MEMORY |
				(profile->recorded & RECORDED_GC ? RECORDED_HEAP_SIZES : 0);
	}
}

static void conclude(void *context)
{
	const struct memory_state *state = context;
	array_for_each(memory, &state->processes)
		memory_judge(state->context, *memory);
}

const struct analysis memory_analysis = {
	.name = "memory",
	.presets = "memory-growth",
	.kinds = BIT(RECORD_MEMORY) | BIT(RECORD_PAGE_TOUCH) | BIT(RECORD_EXIT_STATUS) |
		 BIT(RECORD_PROCESS) | BIT(RECORD_CLR) | BIT(RECORD_OTHER),
	.measures = growth_measures,
	.metrics = metrics,
	.findings = memory_findings,
	.create = create,
	.write = write_record,
	.finish = finish,
	.conclude = conclude,
	.destroy = destroy,
};
