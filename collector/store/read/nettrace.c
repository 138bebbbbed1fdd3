// The collector ends the program when memory runs out, which a library must not. Each call here
// catches that instead, and gives up the trace without freeing it, as it may be half changed.
#include "collector/store/read/nettrace.h"

#include "collector/clr/events.h"
#include "collector/record/fields.h"
#include "collector/store/read/file.h"

struct nettrace_trace {
	struct trace_file *file;
	enum nettrace_status status;
	struct error *error;
	struct nettrace_summary summary;
	unsigned skipped_channels;
	uint64_t first_ns;
	bool started;
	const struct record *current;
	struct nettrace_record record;
	struct buffer json, module, name;
};

static void end_with(struct nettrace_trace *trace, struct error *err)
{
	trace->error = err;
	trace->current = NULL;
	trace->status = NETTRACE_DONE;
	if (err)
		trace->status = err->kind == ERROR_DAMAGED ? NETTRACE_DAMAGED : NETTRACE_FAILED;
}

static void guarded(struct nettrace_trace *trace, void (*work)(struct nettrace_trace *, void *),
		    void *argument)
{
	jmp_buf escape;
	if (trace->status != NETTRACE_OK)
		return;
	out_of_memory_escape = &escape;
	if (setjmp(escape) == 0) {
		work(trace, argument);
	} else {
		trace->file = NULL;
		end_with(trace, error_no_memory());
	}
	out_of_memory_escape = NULL;
}

static void open_file(struct nettrace_trace *trace, void *input)
{
	struct error *err = trace_file_open(input, true, &trace->file);
	if (err) {
		end_with(trace, err);
		return;
	}
	const struct trace *stored = trace_file_trace(trace->file);
	trace->summary = (struct nettrace_summary){ stored->start_ns, stored->start_unix_ns,
						    stored->clock,    stored->host,
						    stored->boot_id,  stored->pointer_size };
}

enum nettrace_status nettrace_open(const char *path, const char *identity_path,
				   struct nettrace_trace **trace)
{
	*trace = calloc(1, sizeof(**trace));
	if (!*trace)
		return NETTRACE_FAILED;
	(*trace)->summary = (struct nettrace_summary){ .clock = "", .host = "", .boot_id = "" };
	struct nettrace_input *input;
	struct error *err = nettrace_input_open(path, identity_path, &input);
	if (err)
		end_with(*trace, err);
	else
		guarded(*trace, open_file, input);
	return (*trace)->status;
}

void nettrace_close(struct nettrace_trace *trace)
{
	if (!trace)
		return;
	trace_file_close(trace->file);
	error_free(trace->error);
	buffer_deinit(&trace->json);
	buffer_deinit(&trace->module);
	buffer_deinit(&trace->name);
	free(trace);
}

const char *nettrace_message(const struct nettrace_trace *trace)
{
	if (!trace)
		return "out of memory";
	return trace->error ? trace->error->message : "";
}

const struct nettrace_summary *nettrace_summary(const struct nettrace_trace *trace)
{
	return &trace->summary;
}

void nettrace_skip(struct nettrace_trace *trace, unsigned lanes, uint64_t before_offset_ns)
{
	trace->skipped_channels = lanes;
	trace->first_ns = before_offset_ns ? trace->summary.start_ns + before_offset_ns : 0;
}

static bool is_skipped(const struct nettrace_trace *trace, const struct record *record)
{
	return record->time_ns < trace->first_ns ||
	       (trace->skipped_channels << 1 >> record_properties(record)->channel & 1);
}

static void read_record(struct nettrace_trace *trace, void *unused)
{
	if (!trace->started)
		trace_file_skip(trace->file, trace->skipped_channels, trace->first_ns);
	trace->started = true;
	const struct record *record;
	while ((record = trace_file_next(trace->file)) && is_skipped(trace, record))
		continue;
	trace->current = record;
	if (!record) {
		end_with(trace, trace_file_take_error(trace->file));
		return;
	}
	const struct nettrace_type *type = event_type_of(record, trace->summary.pointer_size);
	trace->record = (struct nettrace_record){
		.time_ns = record->time_ns,
		.offset_ns = sub_or_zero(record->time_ns, trace->summary.start_ns),
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu == CPU_UNKNOWN ? -1 : record->cpu,
		.id = record->schema->type.id,
		.version = record->schema->type.version,
		.provider = type->provider,
		.name = type->name,
		.payload = record->payload.data,
		.payload_size = record->payload.size,
		.labels = record->labels.data,
		.labels_size = record->labels.size,
		.frames = record->frames,
		.frame_count = record->frame_count,
		.declaration = record_kind(record) == RECORD_UNIVERSAL_SYSTEM ||
			       (record->flags & RECORD_RESTATED),
	};
}

enum nettrace_status nettrace_next(struct nettrace_trace *trace,
				   const struct nettrace_record **record)
{
	guarded(trace, read_record, NULL);
	*record = trace->current ? &trace->record : NULL;
	return trace->status;
}

static struct model *model_of(const struct nettrace_trace *trace)
{
	return trace_file_trace(trace->file)->model;
}

const char *nettrace_process_name(struct nettrace_trace *trace)
{
	const struct process *process =
		trace->current ? model_find_process(model_of(trace), trace->current->pid) : NULL;
	return process && *process->name ? process->name : NULL;
}

const char *nettrace_thread_name(struct nettrace_trace *trace)
{
	const struct thread *thread =
		trace->current ? model_find_thread(model_of(trace), trace->current->tid) : NULL;
	return thread && thread->process->pid == trace->current->pid && *thread->name ? thread->name
										      : NULL;
}

struct frame_query {
	size_t index;
	struct frame frame;
};

static void resolve_frame(struct nettrace_trace *trace, void *argument)
{
	struct frame_query *query = argument;
	const struct record *record = trace->current;
	if (record && query->index < record->frame_count)
		query->frame =
			model_resolve(model_of(trace), model_process(model_of(trace), record->pid),
				      record->frames[query->index]);
}

// Resolving the next frame may change the model, so the caller gets a copy.
static const char *keep(struct buffer *copy, const char *text)
{
	copy->size = 0;
	buffer_puts(copy, text);
	return *text && !copy->failed ? buffer_text(copy) : NULL;
}

const char *nettrace_frame_module(struct nettrace_trace *trace, size_t frame)
{
	struct frame_query query = { .index = frame };
	guarded(trace, resolve_frame, &query);
	return keep(&trace->module, frame_module(query.frame));
}

const char *nettrace_frame_name(struct nettrace_trace *trace, size_t frame)
{
	struct frame_query query = { .index = frame };
	guarded(trace, resolve_frame, &query);
	return keep(&trace->name, query.frame.symbol ? query.frame.symbol->name : "");
}

static void decode_fields(struct nettrace_trace *trace, void *unused)
{
	if (trace->current)
		fields_append_json(&trace->json,
				   event_type_of(trace->current, trace->summary.pointer_size),
				   trace->current->payload);
}

const char *nettrace_fields_json(struct nettrace_trace *trace)
{
	trace->json.size = 0;
	guarded(trace, decode_fields, NULL);
	return trace->current && !trace->json.failed ? buffer_text(&trace->json) : NULL;
}
