#include "collector/store/read/file_names.h"

#include "collector/clr/method_events.h"
#include "collector/record/stored.h"
#include "nettrace/base/utf.h"

#define MAX_RUNTIMES 4096
#define MAX_METADATA_SIZE (16 * MIB)
#define MAX_LATE_NAMES 2000000

struct file_names {
	struct namer namer;
	bool own, need_code, previewed;
	struct model *late; // What the preview found.
	size_t late_count;
	struct map runtimes; // struct method_events, by pid.
	struct map metadata; // JSON, by id.
	size_t metadata_size;
	struct buffer text, payload;
};

// Where code goes that method events tell of.
struct code_target {
	struct file_names *names;
	struct model *model;
	uint32_t pid;
};

static void copy_symbol(struct model *model, struct process *process, const struct symbol *symbol)
{
	struct symbol *copy = model_add_symbol(
		model, process, symbol->range.start, symbol->range.end - symbol->range.start,
		span_of(symbol->name), span_of(symbol->module), span_of(symbol->tier));
	symbol_set_source(copy, span_of(symbol->source));
	if (symbol->assembly && symbol->range.start < KERNEL_START)
		symbol_set_assembly(process, copy, symbol->token, span_of(symbol->assembly->path),
				    (struct span){ symbol->assembly->pdb_id, PDB_ID_SIZE });
}

static void name_from_preview(struct namer *namer, struct model *model, struct process *process,
			      const struct mapping *mapping, uint64_t address)
{
	struct file_names *names = CONTAINER_OF(namer, struct file_names, namer);
	if (!names->late_count)
		return;
	const struct symbol *symbol =
		model_resolve(names->late, model_process(names->late, process->pid), address)
			.symbol;
	// Code that is known to be there now wins over code that the preview saw there later.
	if (symbol &&
	    !ranges_first_overlap(&process->symbols, symbol->range.start, symbol->range.end))
		copy_symbol(model, process, symbol);
}

struct file_names *file_names_create(bool own, bool need_code)
{
	return must_make(struct file_names, .namer.name = name_from_preview, .own = own,
			 .need_code = need_code);
}

void file_names_destroy(struct file_names *names)
{
	if (!names)
		return;
	map_for_each(slot, &names->runtimes)
		method_events_destroy(slot->value);
	map_deinit(&names->runtimes);
	map_deinit_freeing(&names->metadata);
	model_destroy(names->late);
	buffer_deinit(&names->text);
	buffer_deinit(&names->payload);
	free(names);
}

struct namer *file_names_namer(struct file_names *names)
{
	return &names->namer;
}

static bool is_process_info(const struct schema *schema)
{
	return schema->type.id == 1 && strcmp(schema->type.provider, PROVIDER_EVENT_PIPE) == 0;
}

bool file_names_reads(const struct file_names *names, const struct schema *schema)
{
	if (schema->kind == RECORD_UNIVERSAL_SYSTEM)
		return true;
	return !names->own &&
	       (is_process_info(schema) || (names->need_code && method_events_reads(schema)));
}

static void apply_internal(struct file_names *names, struct model *model, enum record_kind kind,
			   uint64_t time_ns, uint32_t pid, const void *fields)
{
	struct record record = builtin_record(kind, time_ns, pid, pid, fields, &names->payload);
	model_apply(model, &record);
}

// The file name, without ".exe", of the first word of a command line from Linux or Windows.
static struct span program_name(const char *command_line)
{
	bool quoted = *command_line == '"';
	const char *start = command_line + quoted,
		   *end = start + strcspn(start, quoted ? "\"" : " ");
	for (const char *at = start; at < end; at++)
		if (*at == '/' || *at == '\\')
			start = at + 1;
	if (end - start > 4 && strncasecmp(end - 4, ".exe", 4) == 0)
		end -= 4;
	return (struct span){ (const uint8_t *)start, (size_t)(end - start) };
}

static void apply_process_info(struct file_names *names, struct model *model,
			       const struct record *record)
{
	struct cursor c = record_cursor(record);
	names->text.size = 0;
	utf16_to_utf8(&names->text, cursor_utf16z(&c));
	const char *command_line = buffer_text(&names->text);
	bool named = *model_process(model, record->pid)->name;
	struct process_info info = { .reason = PROCESS_UPDATED,
				     .name = program_name(named ? "" : command_line),
				     .command_line = span_of(command_line) };
	apply_internal(names, model, RECORD_PROCESS, 0, record->pid, &info);
}

static void apply_universal_process(struct file_names *names, struct model *model,
				    const struct record *record)
{
	struct universal_process stored;
	if (names->own || !universal_decode_process(record->payload, &stored))
		return;
	bool created = record->schema->type.id == UNIVERSAL_PROCESS_CREATE;
	struct process_info info = { .reason = created ? PROCESS_FORKED : PROCESS_EXISTING,
				     .local_pid = stored.local_pid,
				     .name = stored.name };
	apply_internal(names, model, RECORD_PROCESS, record->time_ns, record->pid, &info);
}

// Ours come right before their mapping; another writer's may serve many, for the whole file.
static void keep_metadata(struct file_names *names, const struct record *record)
{
	uint64_t id;
	struct span json;
	if (!universal_decode_metadata(record->payload, &id, &json) || !json.size)
		return;
	if (names->own || names->metadata_size > MAX_METADATA_SIZE) {
		map_deinit_freeing(&names->metadata);
		names->metadata_size = 0;
	}
	free(map_remove(&names->metadata, id));
	must_put(&names->metadata, id, must_span_dup(json));
	names->metadata_size += json.size + 64;
}

static void apply_mapping(struct file_names *names, struct model *model,
			  const struct record *record)
{
	struct universal_mapping stored;
	if (!universal_decode_mapping(record->payload, &stored) || stored.placeholder)
		return;
	struct mapping *mapping =
		model_add_mapping(model, model_process(model, record->pid), &stored.info);
	const char *json =
		stored.metadata_id ? map_get(&names->metadata, stored.metadata_id) : NULL;
	if (mapping && json && !mapping->symbol_metadata)
		mapping->symbol_metadata = must_strdup(json);
}

static void apply_symbol(struct file_names *names, struct model *model, const struct record *record)
{
	struct universal_symbol symbol;
	bool previewing = model == names->late;
	if (!universal_decode_symbol(record->payload, &names->text, &symbol) ||
	    symbol.start == FRAME_CUT || (previewing && !symbol.late))
		return;
	names->late_count += previewing;
	struct symbol *added =
		model_add_symbol(model, model_process(model, record->pid), symbol.start,
				 symbol.size, symbol.name, symbol.module, symbol.tier);
	symbol_set_source(added, symbol.source);
	if (previewing || !names->late_count || !symbol_lacks_assembly(added))
		return;
	const struct symbol *whole = process_find_symbol(model_process(names->late, record->pid),
							 symbol.start, symbol.size, symbol.name);
	if (whole)
		copy_symbol(model, model_process(model, record->pid), whole);
}

static void apply_function(struct model *model, const struct record *record)
{
	uint64_t start, size;
	if (universal_decode_function(record->payload, &start, &size))
		model_add_function(model, model_process(model, record->pid), start, size);
}

static void apply_code(void *context, uint64_t time_ns, const struct code_info *code)
{
	struct code_target *target = context;
	bool previewing = target->model == target->names->late;
	if (previewing && code->reason != CODE_EXISTING)
		return;
	target->names->late_count += previewing;
	apply_internal(target->names, target->model, RECORD_CODE, 0, target->pid, code);
}

static void apply_method_event(struct file_names *names, struct model *model,
			       const struct record *record)
{
	struct code_target target = { names, model, record->pid };
	struct method_events *methods = map_get(&names->runtimes, record->pid);
	if (!methods && names->runtimes.count < MAX_RUNTIMES) {
		methods = method_events_create();
		must_put(&names->runtimes, record->pid, methods);
		if (model != names->late)
			method_events_flush(methods, true, apply_code, &target);
	}
	if (methods)
		method_events_add(methods, record, apply_code, &target);
}

void file_names_preview(struct file_names *names, const struct record *record)
{
	if (!names->late)
		names->late = model_create(NULL);
	if (names->late_count >= MAX_LATE_NAMES)
		return;
	if (record_kind(record) == RECORD_OTHER)
		apply_process_info(names, names->late, record);
	else if (record_kind(record) != RECORD_UNIVERSAL_SYSTEM)
		apply_method_event(names, names->late, record);
	else if (record->schema->type.id == UNIVERSAL_SYMBOL)
		apply_symbol(names, names->late, record);
}

void file_names_end_preview(struct file_names *names, struct model *model)
{
	names->previewed = true;
	if (!names->late)
		return;
	map_for_each(slot, &names->runtimes)
		method_events_flush(
			slot->value, true, apply_code,
			&(struct code_target){ names, names->late, (uint32_t)slot->key });
	map_for_each_value(const struct process, process, model_processes(names->late)) {
		struct process_info info = { .reason = PROCESS_UPDATED,
					     .name = span_of(process->name),
					     .command_line = span_of(process->command_line) };
		if (info.command_line.size)
			apply_internal(names, model, RECORD_PROCESS, 0, process->pid, &info);
	}
}

void file_names_apply(struct file_names *names, struct model *model, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	uint32_t id = record->schema->type.id;
	if (kind == RECORD_OTHER)
		apply_process_info(names, model, record);
	else if (kind == RECORD_CLR || (kind == RECORD_CLR_RUNDOWN && !names->previewed))
		apply_method_event(names, model, record);
	if (kind != RECORD_UNIVERSAL_SYSTEM)
		return;
	if (id == UNIVERSAL_EXISTING_PROCESS || id == UNIVERSAL_PROCESS_CREATE)
		apply_universal_process(names, model, record);
	else if (id == UNIVERSAL_MAPPING_METADATA)
		keep_metadata(names, record);
	else if (id == UNIVERSAL_MAPPING)
		apply_mapping(names, model, record);
	else if (id == UNIVERSAL_SYMBOL)
		apply_symbol(names, model, record);
	else if (id == FUNCTION_ID)
		apply_function(model, record);
}
