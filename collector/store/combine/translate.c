// Each input has a model of its own. The combined one mirrors what the records that pass need.
#include <xxhash.h>

#include "collector/base/log.h"
#include "collector/clr/widen.h"
#include "collector/store/combine/internal.h"

// An id that is taken moves up by a multiple of this, which is above any that Linux gives out.
#define ID_STRIDE 10000000u
#define MAX_ID INT32_MAX

static uint32_t allocate_id(struct combine *combine, const struct id_space *space, uint32_t wanted)
{
	uint64_t id = wanted;
	if (map_get(&combine->taken_ids, id))
		id += (uint64_t)(space->number ?: combine->spaces.count) * ID_STRIDE;
	while (map_get(&combine->taken_ids, id) || (id != wanted && id > MAX_ID))
		id = MAX_ID - combine->spare_id++;
	must_put(&combine->taken_ids, id, MAP_VALUE(1));
	return (uint32_t)id;
}

static uint32_t combined_id(struct combine *combine, const struct combine_input *input,
			    uint64_t own_id)
{
	if (!(uint32_t)own_id)
		return 0;
	uint32_t matched = (uint32_t)MAP_NUMBER(map_get(&input->matched_ids, own_id));
	struct id_space *space = matched ? input->matched_space : input->space;
	uint32_t key = matched ?: (uint32_t)own_id;
	uint32_t id = (uint32_t)MAP_NUMBER(map_get(&space->ids, key));
	if (!id) {
		id = allocate_id(combine, space, key);
		must_put(&space->ids, key, MAP_VALUE(id));
	}
	return id;
}

static uint64_t combined_cgroup(const struct combine *combine, const struct combine_input *input,
				uint64_t id)
{
	return id ^ (uint64_t)(input->machine - combine->inputs.items) << 48;
}

static void apply(struct combine *combine, enum record_kind kind, const struct record *about,
		  const void *fields)
{
	struct record record = builtin_record(kind, about->time_ns, about->pid, about->tid, fields,
					      &combine->scratch);
	model_apply(combine->trace.model, &record);
}

static void translate_process(struct combine *combine, const struct combine_input *input,
			      uint32_t own_pid, struct process_info *info)
{
	const struct process *known =
		model_find_process(combine->trace.model, combined_id(combine, input, own_pid));
	// One recording's bystander may be another's target.
	if (known && *known->host && !known->bystander)
		info->bystander = 0;
	info->start_ns = info->start_ns ? max_u64(combine_time(input, info->start_ns), 1) : 0;
	info->parent_pid = combined_id(combine, input, info->parent_pid);
	info->original_pid = info->original_pid ?: own_pid;
	if (!info->host.size)
		info->host = span_of(input->space->host);
}

// Tells the combined model of a process that has changed without a record, as in foreign traces.
static void mirror_process(struct combine *combine, struct combine_input *input,
			   const struct process *own, const struct record *combined)
{
	uint64_t state = own->serial << 32 | own->info_version;
	if (likely(MAP_NUMBER(map_get(&input->mirrored, own->pid)) == state))
		return;
	must_put(&input->mirrored, own->pid, MAP_VALUE(state));
	struct process_info info = process_describe(own);
	info.cgroup = info.container_id = (struct span){ 0 };
	translate_process(combine, input, own->pid, &info);
	const struct process *known = model_process(combine->trace.model, combined->pid);
	if (input->matched_space) {
		info.host = span_of(input->matched_space->host);
		info.original_pid = MAP_NUMBER(map_get(&input->matched_ids, own->pid));
		if (*known->name)
			info.name = info.command_line = (struct span){ 0 };
	}
	if (known->exit_ns && !info.start_ns)
		info.reason = PROCESS_UPDATED;
	apply(combine, RECORD_PROCESS, combined, &info);
}

static void mirror_thread(struct combine *combine, const struct combine_input *input,
			  const struct record *own, const struct record *combined)
{
	if (own->tid != combined->tid && !model_find_thread(combine->trace.model, combined->tid) &&
	    !map_get(&input->matched_ids, own->tid))
		apply(combine, RECORD_THREAD_NAME, combined,
		      &(struct thread_info){ .original_tid = own->tid });
}

static void mirror_frame(struct model *model, struct process *process, struct frame frame)
{
	const struct mapping *mapping = frame.mapping;
	if (mapping) {
		struct mapping_info info = mapping_describe(mapping);
		struct mapping *copy = model_add_mapping(model, process, &info);
		if (copy && !copy->build_id)
			copy->build_id = copy_or_null(mapping->build_id);
		if (copy && !copy->symbol_metadata)
			copy->symbol_metadata = copy_or_null(mapping->symbol_metadata);
	}
	const struct symbol *symbol = frame.symbol;
	if (symbol && symbol->range.start != FRAME_CUT) {
		struct symbol *copy = model_add_symbol(
			model, process, symbol->range.start,
			symbol->range.end - symbol->range.start, span_of(symbol->name),
			span_of(symbol->module), span_of(symbol->tier));
		symbol_set_source(copy, span_of(symbol->source));
	}
	if (frame.function)
		model_add_function(model, process, frame.function->range.start,
				   frame.function->range.end - frame.function->range.start);
}

static uint64_t stack_state(const struct combine_input *input, const struct record *record,
			    const struct process *own, const struct process *combined)
{
	uint64_t kernel_version =
		record->frames[0] < KERNEL_START
			? 0
			: model_kernel_of(input->trace->model, own)->layout_version;
	uint64_t state[] = { (uintptr_t)input,	       own->serial,	 own->layout_version,
			     combined->layout_version, combined->serial, kernel_version };
	return XXH3_64bits_withSeed(record->frames, record->frame_count * sizeof(uint64_t),
				    XXH3_64bits(state, sizeof(state)));
}

static void mirror_stack(struct combine *combine, const struct combine_input *input,
			 struct process *own, const struct record *record)
{
	struct process *combined = model_process(combine->trace.model, record->pid);
	uint64_t state = stack_state(input, record, own, combined);
	if (combine->mirrored_stacks[state % MIRRORED_STACKS] == state)
		return;
	for (uint32_t i = 0; i < record->frame_count; i++)
		mirror_frame(combine->trace.model, combined,
			     model_resolve(input->trace->model, own, record->frames[i]));
	state = stack_state(input, record, own, combined);
	combine->mirrored_stacks[state % MIRRORED_STACKS] = state;
}

// False if the kind has no ids or times in its payload.
static bool translate_fields(struct combine *combine, const struct combine_input *input,
			     const struct record *own, union builtin_fields *fields)
{
	enum record_kind kind = record_kind(own);
	bool is_switch = kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH;
	bool is_thread = kind == RECORD_THREAD_START || kind == RECORD_THREAD_NAME;
	if (!(is_switch || is_thread || kind == RECORD_THROTTLE || kind == RECORD_PROCESS ||
	      kind == RECORD_CGROUP || kind == RECORD_LOSS) ||
	    !builtin_decode(own, fields))
		return false;
	if (is_switch) {
		struct context_switch *change = &fields->context_switch;
		change->previous_tid = combined_id(combine, input, change->previous_tid);
		change->waker_tid = combined_id(combine, input, change->waker_tid);
	} else if (is_thread) {
		if (combined_id(combine, input, own->tid) != own->tid &&
		    !fields->thread.original_tid)
			fields->thread.original_tid = own->tid;
	} else if (kind == RECORD_THROTTLE) {
		fields->throttle.cgroup_id =
			combined_cgroup(combine, input, fields->throttle.cgroup_id);
	} else if (kind == RECORD_PROCESS) {
		translate_process(combine, input, own->pid, &fields->process);
	} else if (kind == RECORD_CGROUP) {
		fields->cgroup.id = combined_cgroup(combine, input, fields->cgroup.id);
	} else {
		fields->loss.from_ns = combine_time(input, fields->loss.from_ns);
		fields->loss.to_ns = combine_time(input, fields->loss.to_ns);
	}
	return true;
}

// The wall clock at the trace's start is as uncertain as any later reading disagrees with it.
static void note_clock(struct combine_input *input, const struct record *own)
{
	struct clock_info clock;
	if (!builtin_decode(own, &clock))
		return;
	uint64_t expected_ns =
		input->trace->start_unix_ns + (own->time_ns - input->trace->start_ns);
	uint64_t apart_ns =
		max_u64(clock.unix_ns, expected_ns) - min_u64(clock.unix_ns, expected_ns);
	input->clock_uncertainty_ns =
		max_u64(input->clock_uncertainty_ns, max_u64(apart_ns + clock.uncertainty_ns, 1));
}

// Another version's or writer's type may have more fields than ours, which stay, or fewer.
static struct span translate_builtin(struct combine *combine, const struct combine_input *input,
				     const struct record *own)
{
	enum record_kind kind = record_kind(own);
	union builtin_fields fields;
	if (!translate_fields(combine, input, own, &fields))
		return own->payload;
	struct span translated = builtin_record(kind, 0, 0, 0, &fields, &combine->payload).payload;
	if (likely(own->schema == builtin_schema(kind)) || !builtin_decode(own, &fields))
		return translated;
	struct span known = builtin_record(kind, 0, 0, 0, &fields, &combine->scratch).payload;
	if (known.size == translated.size && memcmp(known.data, translated.data, known.size) == 0)
		return own->payload;
	if (own->payload.size > known.size)
		buffer_append(&combine->payload, own->payload.data + known.size,
			      own->payload.size - known.size);
	return must_be_whole(&combine->payload);
}

static struct span translate_payload(struct combine *combine, struct combine_input *input,
				     const struct record *own)
{
	if (record_kind(own) == RECORD_CLOCK)
		note_clock(input, own);
	if (record_properties(own)->builtin)
		return translate_builtin(combine, input, own);
	if (input->trace->pointer_size < combine->trace.pointer_size)
		return clr_widen_payload(own, &combine->payload);
	return own->payload;
}

static const struct schema *combined_schema(struct combine *combine, struct combine_input *input,
					    const struct schema *own)
{
	const struct schema **combined = array_at(&input->schemas, own->index);
	if (!*combined)
		*combined = schemas_intern(combine->trace.schemas, &own->type, ORIGIN_NONE);
	return *combined;
}

static struct error *state_config(struct combine *combine, struct config_info config,
				  uint64_t time_ns, struct sink *sink)
{
	if (combine->mixed_periods)
		config.sample_period_ns = 0;
	struct record record =
		builtin_record(RECORD_CONFIG, time_ns, 0, 0, &config, &combine->payload);
	model_apply(combine->trace.model, &record);
	return sink->write(sink, &record);
}

// The combined trace has scheduling, or samples, while any of its parts has.
static struct error *write_config(struct combine *combine, struct combine_input *input,
				  uint64_t time_ns, struct sink *sink)
{
	input->config_version = model_config_version(input->trace->model);
	struct config_info config = *model_config(input->trace->model);
	bool alone = combine->inputs.count == 1;
	config.since_ns = alone && config.since_ns ? combine_time(input, config.since_ns) : 0;
	array_for_each(part, &combine->inputs) {
		const struct config_info *other = model_config(part->trace->model);
		config.scheduling = max_u64(config.scheduling, other->scheduling);
		config.requests |= other->requests;
		config.sample_period_ns = config.sample_period_ns ?: other->sample_period_ns;
	}
	return state_config(combine, config, time_ns, sink);
}

// One period cannot be right for both, so from here on each sample counts by its own weight.
static struct error *check_period(struct combine *combine, const struct combine_input *input,
				  uint64_t time_ns, struct sink *sink)
{
	const struct config_info *combined = model_config(combine->trace.model);
	if (!combined->sample_period_ns ||
	    combined->sample_period_ns == model_config(input->trace->model)->sample_period_ns)
		return NULL;
	log_warning("the traces sample at different rates; each sample counts as its own period in "
		    "whole milliseconds, and at least one");
	combine->mixed_periods = true;
	return state_config(combine, *combined, time_ns, sink);
}

struct error *combine_translate(struct combine *combine, struct combine_input *input,
				struct sink *sink)
{
	const struct record *own = input->head;
	struct record record = *own;
	record.time_ns = combine_time(input, own->time_ns);
	if (record_kind(own) == RECORD_CONFIG) {
		bool changed = input->config_version != model_config_version(input->trace->model);
		return changed ? write_config(combine, input, record.time_ns, sink) : NULL;
	}
	if (record_kind(own) == RECORD_CPU_SAMPLE)
		TRY(check_period(combine, input, record.time_ns, sink));
	record.schema = combined_schema(combine, input, own->schema);
	if (!record.schema)
		return error_new(
			"together the traces have more than the limit of %d types of events",
			SCHEMA_MAX_COUNT);
	record.pid = combined_id(combine, input, own->pid);
	record.tid = combined_id(combine, input, own->tid);
	uint32_t cpu = own->cpu + input->first_cpu;
	record.cpu = cpu < combine->trace.cpu_count ? (uint16_t)cpu : CPU_UNKNOWN;
	record.payload = translate_payload(combine, input, own);
	if (record_properties(own)->builtin)
		model_apply(combine->trace.model, &record);

	struct process *process = model_process(input->trace->model, own->pid);
	if (record.pid) {
		mirror_process(combine, input, process, &record);
		mirror_thread(combine, input, own, &record);
	}
	if (record.frame_count)
		mirror_stack(combine, input, process, &record);
	return sink->write(sink, &record);
}
