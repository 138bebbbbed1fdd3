#include "collector/store/read/file.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/record/stored.h"
#include "collector/store/read/file_names.h"
#include "nettrace/index.h"
#include "nettrace/labels.h"

#define DEFAULT_CPU_COUNT 256
#define MAX_SCHEMA_BYTES (64 * MIB)

// What is known of a schema; each type of the file points to one.
struct event_class {
	const struct schema *schema;
	bool declares; // The model or the names learn from it.
	bool for_names;
	struct event_class *variant; // The one last made of it by an event's labels.
};

struct trace_file {
	struct nettrace_input *input;
	struct nettrace_reader *reader;
	const struct nettrace_header *header;
	const struct nettrace_reader_status *status;
	struct trace trace;
	struct file_names *names;
	struct map classes; // By the schema's index.
	size_t schema_bytes;
	struct record record;
	struct buffer payload;
	uint64_t end_ns;
	uint64_t misplaced_count;
	bool tallying, in_damage;
	uint64_t damage_ns, told_unreadable;
	struct error *failure;
};

static size_t field_bytes(const struct nettrace_field *fields, size_t count)
{
	size_t size = count * sizeof(*fields);
	for (size_t i = 0; i < count; i++)
		size += strlen(fields[i].name) +
			field_bytes(fields[i].children, fields[i].child_count);
	return size;
}

static size_t type_bytes(const struct nettrace_type *type)
{
	size_t size = strlen(type->provider) + strlen(type->name) +
		      field_bytes(type->fields, type->field_count);
	for (size_t i = 0; i < type->pair_count; i++)
		size += strlen(type->pairs[i].key) + strlen(type->pairs[i].value);
	return size;
}

static struct event_class *class_of_type(struct trace_file *file, const struct nettrace_type *type)
{
	const struct schema *schema =
		file->schema_bytes <= MAX_SCHEMA_BYTES
			? schemas_intern(file->trace.schemas, type, ORIGIN_NONE)
			: NULL;
	if (!schema) {
		file->failure =
			error_first(file->failure,
				    error_new("it has more than the limit of %d types of events, "
					      "or %zu MiB of them",
					      SCHEMA_MAX_COUNT, MAX_SCHEMA_BYTES / MIB));
		return NULL;
	}
	struct event_class *class = map_get(&file->classes, schema->index);
	if (class)
		return class;
	class = must_new(struct event_class);
	class->schema = schema;
	class->for_names = file_names_reads(file->names, schema);
	class->declares = class->for_names ||
			  record_kinds[schema->kind].channel == STORED_CHANNEL_DECLARATIONS ||
			  strcmp(type->provider, PROVIDER_BRAID) == 0;
	class->declares &= record_kinds[schema->kind].channel != STORED_CHANNEL_SCHEDULING;
	file->schema_bytes += type_bytes(type);
	must_put(&file->classes, schema->index, class);
	return class;
}

static struct event_class *find_class(struct trace_file *file, const struct nettrace_event *event)
{
	struct nettrace_metadata *metadata = event->metadata;
	struct event_class *class = metadata->user;
	if (!class) {
		metadata->user = class = class_of_type(file, metadata->type);
		metadata->countable = class && !class->declares;
	}
	if (!class || !event->overrides)
		return class;
	struct nettrace_type type = *metadata->type;
	nettrace_labels_override(event->labels, &type);
	const struct nettrace_type *last = class->variant ? &class->variant->schema->type : NULL;
	if (!last || last->version != type.version || last->opcode != type.opcode ||
	    last->level != type.level || last->keywords != type.keywords)
		class->variant = class_of_type(file, &type);
	return class->variant;
}

// NULL if the file has too many types.
static inline const struct event_class *
fill_record(struct trace_file *file, const struct nettrace_event *event, struct record *record)
{
	const struct event_class *class = event->metadata->user;
	if (unlikely(!class || event->overrides) && !(class = find_class(file, event)))
		return NULL;
	record->time_ns = nettrace_ticks_to_ns(file->header, event->ticks);
	record->schema = class->schema;
	record->pid = (uint32_t)event->pid;
	record->tid = (uint32_t)event->tid;
	record->cpu = event->cpu < file->trace.cpu_count ? (uint16_t)event->cpu : CPU_UNKNOWN;
	record->flags = 0;
	record->frame_count = (uint32_t)min_u64(event->frame_count, RECORD_MAX_FRAMES);
	record->frames = event->frames;
	record->payload.data = event->payload.data;
	record->payload.size = event->payload.size;
	record->labels.data = event->labels.data;
	record->labels.size = event->labels.size;
	return class;
}

static void preview_until(struct trace_file *file, struct nettrace_input *input,
			  uint64_t last_ticks)
{
	const struct nettrace_event *event;
	for (enum nettrace_item item;
	     !file->failure && (item = nettrace_input_next(input, &event)) != NETTRACE_END;) {
		if (item != NETTRACE_EVENT)
			continue;
		if (event->ticks > last_ticks)
			return;
		struct record record;
		const struct event_class *class = fill_record(file, event, &record);
		if (class && class->for_names)
			file_names_preview(file->names, &record);
	}
}

static void preview_flagged_segments(struct trace_file *file, struct nettrace_input *input,
				     const struct nettrace_index *index)
{
	const struct nettrace_index_entry *entry, *next;
	for (size_t i = 0; (entry = nettrace_index_at(index, i)); i++) {
		if (!(entry->flags & NETTRACE_INDEX_LATE_NAMES))
			continue;
		while ((next = nettrace_index_at(index, i + 1)) &&
		       (next->flags & NETTRACE_INDEX_LATE_NAMES))
			i++;
		if (nettrace_input_jump(input, entry->offset))
			preview_until(file, input, next ? next->first_ticks : UINT64_MAX);
	}
}

// A pipe is copied for this first pass only if names are sure to come at its end. Damage is left
// for the real pass to report.
static struct error *preview_names(struct trace_file *file)
{
	bool spool = !file->status->segmented ||
		     nettrace_header_value(file->header, HEADER_KEY_LATE_NAMES);
	struct nettrace_input *input;
	TRY(nettrace_input_reopen(file->input, spool, &input));
	if (!input)
		return NULL;
	nettrace_reader_skip_channels(nettrace_input_reader(input), ~1u);
	scoped(nettrace_index_deinit) struct nettrace_index index = { 0 };
	if (nettrace_input_load_index(input, &index))
		preview_flagged_segments(file, input, &index);
	else
		preview_until(file, input, UINT64_MAX);
	nettrace_input_close(input);
	error_free(take_ptr(&file->failure));
	file_names_end_preview(file->names, file->trace.model);
	return NULL;
}

static struct trace describe_trace(const struct nettrace_header *header)
{
	const char *start_unix_ns = nettrace_header_value(header, HEADER_KEY_START_UNIX_NS);
	return (struct trace){
		.start_ns = nettrace_ticks_to_ns(header, header->sync_ticks),
		.start_unix_ns =
			start_unix_ns ? strtoull(start_unix_ns, NULL, 10) : header->sync_unix_ns,
		.clock = nettrace_header_value(header, HEADER_KEY_CLOCK) ?: "unknown",
		.host = nettrace_header_value(header, HEADER_KEY_HOST) ?: "",
		.boot_id = nettrace_header_value(header, HEADER_KEY_BOOT_ID) ?: "",
		.architecture = nettrace_header_value(header, HEADER_KEY_ARCHITECTURE) ?: "",
		.page_size = (uint32_t)strtoul(
			nettrace_header_value(header, HEADER_KEY_PAGE_SIZE) ?: "0", NULL, 10),
		.pid_namespace = strtoull(
			nettrace_header_value(header, HEADER_KEY_PID_NAMESPACE) ?: "0", NULL, 10),
		.cpu_count =
			(uint32_t)min_u64(header->cpu_count ?: DEFAULT_CPU_COUNT, MAX_CPU_COUNT),
		.pointer_size = header->pointer_size,
		.managed_sample_period_ns = header->sample_period_ns,
		.only_pid = header->pid,
	};
}

struct error *trace_file_open(struct nettrace_input *input, bool need_names,
			      struct trace_file **out)
{
	struct trace_file *file = must_make(struct trace_file, .input = input);
	file->reader = nettrace_input_reader(input);
	file->header = nettrace_reader_header(file->reader);
	file->status = nettrace_reader_status(file->reader);
	file->names = file_names_create(file->status->segmented, need_names);
	file->trace = describe_trace(file->header);
	file->trace.schemas = schemas_create();
	file->trace.model = model_create(file_names_namer(file->names));
	struct error *err = need_names ? preview_names(file) : NULL;
	if (err)
		trace_file_close(file);
	else
		*out = file;
	return err;
}

void trace_file_close(struct trace_file *file)
{
	if (!file)
		return;
	model_destroy(file->trace.model);
	file_names_destroy(file->names);
	schemas_destroy(file->trace.schemas);
	map_deinit_freeing(&file->classes);
	buffer_deinit(&file->payload);
	error_free(file->failure);
	nettrace_input_close(file->input);
	free(file);
}

struct trace *trace_file_trace(struct trace_file *file)
{
	return &file->trace;
}

struct nettrace_input *trace_file_input(const struct trace_file *file)
{
	return file->input;
}

void trace_file_skip(struct trace_file *file, unsigned channels, uint64_t before_ns)
{
	nettrace_reader_skip_channels(file->reader, channels << 1);
	if (before_ns && file->status->segmented && file->header->ticks_per_second == NS_PER_S)
		nettrace_input_skip_to(file->input, before_ns);
}

static const struct record *loss_record(struct trace_file *file, uint32_t pid, struct loss loss)
{
	file->end_ns = file->end_ns ?: file->trace.start_ns;
	file->record = builtin_record(RECORD_LOSS, file->end_ns, pid, 0, &loss, &file->payload);
	return &file->record;
}

static const struct record *record_of_gap(struct trace_file *file)
{
	const struct nettrace_gap *gap = nettrace_reader_gap(file->reader);
	return loss_record(file, (uint32_t)gap->pid,
			   (struct loss){ gap->count,
					  nettrace_ticks_to_ns(file->header, gap->from_ticks),
					  nettrace_ticks_to_ns(file->header, gap->to_ticks),
					  span_of("stream"), span_of("buffer_full") });
}

// Damage reaches as far as the next sequence point, since declarations may be lost with it.
static const struct record *record_of_damage(struct trace_file *file)
{
	uint64_t unreadable = file->status->unreadable_count;
	uint64_t count = unreadable - file->told_unreadable;
	file->told_unreadable = unreadable;
	file->in_damage = false;
	if (!count)
		return NULL;
	return loss_record(file, 0,
			   (struct loss){ count, file->damage_ns, trace_file_end_ns(file),
					  span_of("file"), span_of("damage") });
}

// The record that an item other than an event makes, if any.
static const struct record *record_of_item(struct trace_file *file, enum nettrace_item item)
{
	if (item == NETTRACE_GAP)
		return record_of_gap(file);
	if (item == NETTRACE_DAMAGE) {
		file->damage_ns = file->in_damage ? file->damage_ns : trace_file_end_ns(file);
		file->in_damage = true;
		return NULL;
	}
	if (item == NETTRACE_SEQUENCE_POINT && file->status->segmented) {
		uint64_t ticks = nettrace_reader_settled_ticks(file->reader);
		file->end_ns = max_u64(file->end_ns, nettrace_ticks_to_ns(file->header, ticks));
	}
	return record_of_damage(file);
}

static void learn(struct trace_file *file, const struct event_class *class)
{
	struct record *record = &file->record;
	struct span restated = RESTATED_LABELS;
	if (record->labels.size == restated.size &&
	    memcmp(record->labels.data, restated.data, restated.size) == 0) {
		record->flags = RECORD_RESTATED;
		record->labels.size = 0;
	}
	if (class->for_names)
		file_names_apply(file->names, file->trace.model, record);
	else if (record_properties(record)->builtin)
		model_apply(file->trace.model, record);
}

const struct record *trace_file_next(struct trace_file *file)
{
	const struct nettrace_event *event;
	enum nettrace_item item = nettrace_reader_next(file->reader, &event);
	while (unlikely(item != NETTRACE_EVENT)) {
		item = nettrace_input_resume(file->input, item, &event);
		if (item == NETTRACE_EVENT)
			break;
		const struct record *made = record_of_item(file, item);
		if (made || item == NETTRACE_END)
			return made;
		item = nettrace_reader_next(file->reader, &event);
	}
	struct record *record = &file->record;
	const struct event_class *class = fill_record(file, event, record);
	if (unlikely(!class))
		return NULL;
	if (unlikely(record->time_ns < file->end_ns)) {
		file->misplaced_count += !file->tallying || file->header->version >= 6;
		record->time_ns = file->end_ns;
	}
	file->end_ns = record->time_ns;
	if (unlikely(class->declares))
		learn(file, class);
	return record;
}

bool trace_file_tally(struct trace_file *file, struct sink *sink)
{
	file->tallying = true;
	const struct nettrace_tally *tallies;
	size_t count = nettrace_reader_tally(file->reader, &tallies);
	for (size_t i = 0; i < count; i++) {
		const struct event_class *class = tallies[i].metadata->user;
		struct record like = { .time_ns = file->end_ns,
				       .schema = class->schema,
				       .pid = (uint32_t)tallies[i].pid };
		sink->count(sink, &like, tallies[i].count);
	}
	return count;
}

uint64_t trace_file_end_ns(const struct trace_file *file)
{
	uint64_t tallied_ns = nettrace_ticks_to_ns(file->header, file->status->tallied_ticks);
	return max_u64(max_u64(file->end_ns, tallied_ns), file->trace.start_ns);
}

struct error *trace_file_take_error(struct trace_file *file)
{
	return error_first(take_ptr(&file->failure), nettrace_input_take_error(file->input));
}

struct error *trace_file_finish(struct trace_file *file)
{
	if (file->misplaced_count)
		log_warning("%" PRIu64 " events are stored later than the file's order allows, and "
			    "have been given the time of the event before them",
			    file->misplaced_count);
	return trace_file_take_error(file);
}
