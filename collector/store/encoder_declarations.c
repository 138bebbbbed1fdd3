// Declares the processes, mappings and symbols that a segment uses.
#include <xxhash.h>

#include "collector/store/encoder_rows.h"
#include "nettrace/index.h"

#define MAX_UNNAMED 65536
#define MAX_BUILD_ID_SIZE 64
// These stand in for the serials of mappings that the model does not have.
#define PLACEHOLDER_SERIAL ((UINT64_C(1) << 40) - 2)
#define CUT_SERIAL ((UINT64_C(1) << 40) - 3)

// The payload is that in `encoder->payload`.
static void write_universal(struct encoder *encoder, enum universal_event event, uint32_t pid,
			    uint32_t tid)
{
	must_be_whole(&encoder->payload);
	uint32_t *id = &encoder->universal_ids[event];
	if (!*id)
		*id = nettrace_writer_add_type(encoder->writer, universal_type(event));
	struct nettrace_row row = { .ticks = encoder->time_ns,
				    .type_id = *id,
				    .thread_id = thread_entry(encoder, pid, tid)->row_id,
				    .cpu = UINT32_MAX,
				    .payload = buffer_span(&encoder->payload) };
	if (event == UNIVERSAL_THREAD_REUSE) {
		row.labels_id = nettrace_writer_intern_labels(encoder->writer, RESTATED_LABELS);
		row.stack_id =
			nettrace_writer_intern_stack(encoder->writer, &(uint64_t){ FRAME_CUT }, 1);
	}
	nettrace_writer_add_event(encoder->writer, &row);
}

// TraceEvent leaves a reused tid with the old process unless it sees a stack of it under another
// pid.
void encoder_declare_reused_thread(struct encoder *encoder, uint32_t pid, uint32_t tid)
{
	struct announced *announced = map_get(&encoder->announced, pid);
	if (!tid || !announced || !announced->reused_pid ||
	    map_get(&announced->renewed_threads, tid))
		return;
	must_put(&announced->renewed_threads, tid, MAP_VALUE(1));
	encoder->payload.size = 0;
	write_universal(encoder, UNIVERSAL_THREAD_REUSE, 0, tid);
}

static struct announced *add_announced(struct encoder *encoder, const struct process *process)
{
	forget_announced(encoder, map_remove(&encoder->announced, process->pid));
	// Made-up pids share bits, which only costs a needless ProcessCreate.
	uint8_t *used = &encoder->used_pids[process->pid % MAX_REAL_PID / 8];
	uint8_t bit = 1u << process->pid % 8;
	struct announced *announced =
		must_make(struct announced, .serial = process->serial, .reused_pid = *used & bit);
	*used |= bit;
	must_put(&encoder->announced, process->pid, announced);
	encoder_declare_reused_thread(encoder, process->pid, process->pid);
	return announced;
}

// Each ExistingProcess moves the process's start in TraceEvent, so only a new name repeats it.
void encoder_announce(struct encoder *encoder, const struct process *process, bool executed)
{
	struct announced *announced = map_get(&encoder->announced, process->pid);
	bool created = false;
	if (!announced || announced->serial != process->serial) {
		announced = add_announced(encoder, process);
		created = announced->reused_pid || (process->forked_in_trace &&
						    process->start_ns >= encoder->trace->start_ns);
	} else if (!executed && (announced->named || !*process->name)) {
		return;
	}
	announced->named = *process->name;
	// TraceEvent takes a name for a path, and would show kworker/0:1 as 0:1.
	scoped_free char *name = must_strdup(process->name);
	for (char *slash = name; *name != '/' && (slash = strchr(slash, '/'));)
		*slash = '_';
	struct universal_process stored = {
		.local_pid = process->local_pid ?: process->original_pid ?: process->pid,
		.name = span_of(name),
		.namespace_name = span_of(*process->host ? process->host : process->container_id),
	};
	universal_encode_process(&encoder->payload, &stored);
	write_universal(encoder, created ? UNIVERSAL_PROCESS_CREATE : UNIVERSAL_EXISTING_PROCESS,
			process->pid, process->pid);
}

static void restate_process(struct encoder *encoder, const struct process *process)
{
	uint32_t pid = process->pid;
	struct process_info info = process_describe(process);
	restate(encoder, RECORD_PROCESS, pid, pid, &info);
	if (process->pod) {
		struct pod_info pod = pod_describe(process->pod);
		restate(encoder, RECORD_POD, pid, pid, &pod);
	}
	if (*process->session_kinds || *process->runtime_version)
		restate(encoder, RECORD_SESSION, pid, pid,
			&(struct session_info){
				span_of(process->session_kinds), span_of(process->runtime_version),
				process->session_command, process->gc_joins, process->gc_events });
	if (runtime_settings_are_known(&process->settings))
		restate(encoder, RECORD_SETTINGS, pid, pid, &process->settings);
	for (size_t i = 0; i < DETAIL_SUBJECTS; i++)
		if (process->details[i].level)
			restate(encoder, RECORD_DETAIL, pid, pid, &process->details[i]);
}

void encoder_use_process(struct encoder *encoder, const struct process *process)
{
	if (!needs_declaring(&encoder->declared, process->serial, process->info_version))
		return;
	encoder_announce(encoder, process, false);
	restate_process(encoder, process);
}

// Processes share the kernel in the model, but in TraceEvent each needs a copy of its own.
static uint64_t declaration_key(const struct process *process, uint64_t serial)
{
	return serial + (process->serial << 40);
}

static uint64_t declared_id(const struct encoder *encoder, uint64_t key)
{
	return MAP_NUMBER(map_get(&encoder->declared, key));
}

static uint64_t new_id(struct encoder *encoder, uint64_t key)
{
	must_put(&encoder->declared, key, MAP_VALUE(++encoder->last_id));
	return encoder->last_id;
}

static void write_mapping(struct encoder *encoder, const struct process *process,
			  const struct universal_mapping *mapping)
{
	universal_encode_mapping(&encoder->payload, mapping);
	write_universal(encoder, UNIVERSAL_MAPPING, process->pid, process->pid);
}

static struct span parse_build_id(const char *hex, uint8_t bytes[MAX_BUILD_ID_SIZE])
{
	size_t size = hex ? min_u64(strlen(hex) / 2, MAX_BUILD_ID_SIZE) : 0;
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	return (struct span){ bytes, size };
}

static uint64_t use_mapping(struct encoder *encoder, const struct process *process,
			    const struct mapping *mapping)
{
	uint64_t key = declaration_key(process, mapping->serial);
	uint64_t id = declared_id(encoder, key);
	if (id)
		return id;
	id = new_id(encoder, key);
	if (mapping->symbol_metadata) {
		universal_encode_metadata(&encoder->payload, id, span_of(mapping->symbol_metadata));
		write_universal(encoder, UNIVERSAL_MAPPING_METADATA, process->pid, process->pid);
	}
	uint8_t build_id[MAX_BUILD_ID_SIZE];
	struct universal_mapping stored = { .id = id,
					    .metadata_id = mapping->symbol_metadata ? id : 0,
					    .info = mapping_describe(mapping) };
	stored.info.build_id = parse_build_id(mapping->build_id, build_id);
	write_mapping(encoder, process, &stored);
	return id;
}

static uint64_t use_placeholder(struct encoder *encoder, const struct process *process,
				bool for_cut)
{
	uint64_t key = declaration_key(process, for_cut ? CUT_SERIAL : PLACEHOLDER_SERIAL);
	struct universal_mapping mapping = { .id = declared_id(encoder, key), .placeholder = true };
	if (mapping.id)
		return mapping.id;
	mapping.id = new_id(encoder, key);
	if (for_cut)
		mapping.info = (struct mapping_info){ .start = FRAME_CUT,
						      .end = FRAME_CUT + 1,
						      .path = span_of("[cut]") };
	write_mapping(encoder, process, &mapping);
	return mapping.id;
}

static void use_function(struct encoder *encoder, const struct process *process,
			 const struct function *function)
{
	uint64_t key = declaration_key(process, function->serial);
	if (declared_id(encoder, key))
		return;
	new_id(encoder, key);
	universal_encode_function(&encoder->payload, function->range.start,
				  function->range.end - function->range.start);
	write_universal(encoder, UNIVERSAL_FUNCTION, process->pid, process->pid);
}

static void use_frame(struct encoder *encoder, const struct process *process, struct frame frame,
		      bool late)
{
	uint64_t mapping_id = frame.mapping ? use_mapping(encoder, process, frame.mapping) : 0;
	if (frame.function)
		use_function(encoder, process, frame.function);
	const struct symbol *symbol = frame.symbol;
	if (!symbol)
		return;
	// Late names have a mark of their own, and so are declared again.
	uint64_t key = declaration_key(process, symbol->serial) ^ (uint64_t)late << 63;
	if (declared_id(encoder, key))
		return;
	if (!mapping_id)
		mapping_id = use_placeholder(encoder, process, symbol->range.start == FRAME_CUT);
	struct universal_symbol stored = {
		.id = new_id(encoder, key),
		.mapping_id = mapping_id,
		.start = symbol->range.start,
		.size = symbol->range.end - symbol->range.start,
		.name = span_of(symbol->name),
		.module = span_of(symbol->module),
		.tier = span_of(symbol->tier),
		.source = span_of(symbol->source),
		.late = late,
	};
	universal_encode_symbol(&encoder->payload, &stored);
	write_universal(encoder, UNIVERSAL_SYMBOL, process->pid, process->pid);
}

// A rundown at the end of a recording names managed code that was sampled long before.
static void remember_unnamed(struct encoder *encoder, const struct process *process,
			     const struct mapping *mapping, uint64_t address)
{
	struct announced *announced = map_get(&encoder->announced, process->pid);
	if (!encoder->trace->live || !announced || encoder->unnamed_count == MAX_UNNAMED ||
	    !*process->session_kinds || address >= KERNEL_START ||
	    (mapping && strstr(mapping->module, ".so")))
		return;
	encoder->unnamed_count += !map_get(&announced->unnamed, address);
	must_put(&announced->unnamed, address, MAP_VALUE(1));
}

void encoder_use_stack(struct encoder *encoder, const struct record *record,
		       struct process *process, uint32_t stack_id)
{
	struct stack_use *use = array_at(&encoder->stack_uses, stack_id);
	struct model *model = encoder->trace->model;
	uint32_t version = process->layout_version;
	if (record->frames[0] >= KERNEL_START)
		version += model_kernel_of(model, process)->layout_version;
	if (use->process_serial == process->serial && use->layout_version == version)
		return;
	*use = (struct stack_use){ process->serial, version };
	uint64_t setting[] = { encoder->segment_number, process->serial, process->layout_version,
			       model_kernel_of(model, process)->layout_version };
	uint64_t seed = XXH3_64bits(setting, sizeof(setting));
	for (uint32_t i = 0; i < record->frame_count; i++) {
		uint64_t mark = (record->frames[i] ^ seed) * 0x9e3779b97f4a7c15u;
		uint64_t *known =
			&encoder->frame_marks[mark >> 40 & (encoder->frame_mark_count - 1)];
		if (*known == mark)
			continue;
		struct frame frame = model_resolve(model, process, record->frames[i]);
		use_frame(encoder, process, frame, false);
		if (frame.symbol)
			*known = mark;
		else
			remember_unnamed(encoder, process, frame.mapping, record->frames[i]);
		if (encoder->trace->late_names && symbol_lacks_assembly(frame.symbol))
			remember_unnamed(encoder, process, NULL, frame.symbol->range.start);
	}
}

void encoder_name_late(struct encoder *encoder, uint32_t pid, struct announced *announced)
{
	struct model *model = encoder->trace->model;
	struct process *process = model_find_process(model, pid);
	if (!announced || !process || process->serial != announced->serial)
		return;
	map_for_each(slot, &announced->unnamed) {
		struct frame frame = model_resolve(model, process, slot->key);
		if (!frame.symbol)
			continue;
		encoder_use_process(encoder, process);
		use_frame(encoder, process, frame, true);
		nettrace_writer_flag_segment(encoder->writer, NETTRACE_INDEX_LATE_NAMES);
	}
	encoder->unnamed_count -= announced->unnamed.count;
	map_deinit(&announced->unnamed);
}
