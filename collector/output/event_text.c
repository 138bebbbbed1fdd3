#include "collector/output/event_text.h"

#include <inttypes.h>

#include "collector/base/json.h"
#include "collector/base/text.h"
#include "collector/clr/enums.h"
#include "collector/clr/events.h"
#include "collector/model/names.h"
#include "collector/record/fields.h"
#include "collector/record/value.h"
#include "nettrace/labels.h"

static const char *const id_keys[] = {
	[NETTRACE_LABEL_ACTIVITY_ID] = "activity_id",
	[NETTRACE_LABEL_RELATED_ACTIVITY_ID] = "related_activity_id",
	[NETTRACE_LABEL_TRACE_ID] = "trace_id",
	[NETTRACE_LABEL_SPAN_ID] = "span_id",
};

static bool is_id(const struct nettrace_label *label)
{
	return label->kind < ARRAY_SIZE(id_keys) && id_keys[label->kind];
}

static bool is_pair(const struct nettrace_label *label)
{
	return label->kind == NETTRACE_LABEL_STRING || label->kind == NETTRACE_LABEL_INTEGER;
}

static void append_id(struct buffer *out, const struct nettrace_label *label)
{
	if (label->kind == NETTRACE_LABEL_SPAN_ID)
		buffer_printf(out, "%016" PRIx64, label->number);
	else if (label->kind == NETTRACE_LABEL_TRACE_ID)
		append_hex(out, label->bytes);
	else
		value_append(out, &(struct value){ .kind = VALUE_GUID, .bytes = label->bytes });
}

// Without `json`, as text.
static void append_labels(struct buffer *out, struct span labels, struct json *json)
{
	struct nettrace_label label;
	for (struct cursor c = cursor_of(labels.data, labels.size);
	     nettrace_label_next(&c, &label);) {
		if (!is_id(&label))
			continue;
		if (json)
			buffer_u8(json_put(json, id_keys[label.kind]), '"');
		else
			buffer_printf(out, " %s=", id_keys[label.kind]);
		append_id(out, &label);
		buffer_puts(out, json ? "\"" : "");
	}
	struct json pairs = { .out = out };
	for (struct cursor c = cursor_of(labels.data, labels.size);
	     nettrace_label_next(&c, &label);) {
		if (!is_pair(&label))
			continue;
		if (!pairs.depth) {
			buffer_puts(json ? json_put(json, "labels") : out, json ? "" : " labels=");
			json_open(&pairs, NULL, '{');
		}
		if (label.kind == NETTRACE_LABEL_STRING)
			text_append_json(json_put_named(&pairs, label.key), label.bytes);
		else
			buffer_printf(json_put_named(&pairs, label.key), "%" PRId64,
				      (int64_t)label.number);
	}
	json_close(&pairs, pairs.depth ? "}" : "");
}

// Adds the fields of a dynamic GC event's data to those that were just written.
static void append_dynamic(struct buffer *out, const struct event_style *style,
			   const struct record *record, bool json)
{
	scoped_buffer struct buffer name = { 0 };
	struct span data;
	if (!gc_dynamic_split(record, &name, &data))
		return;
	const struct nettrace_type *type =
		gc_schema_find(style->gc_schema, buffer_text(&name), data);
	if (!type || out->failed)
		return;
	if (!json) {
		buffer_u8(out, ' ');
		fields_append_text(out, type, data);
		return;
	}
	out->data[out->size - 1] = ',';
	size_t opening = out->size;
	fields_append_json(out, type, data);
	if (!out->failed)
		out->data[opening] = ' ';
}

static struct frame resolve(const struct event_style *style, const struct record *record,
			    uint64_t address)
{
	struct model *model = style->trace->model;
	return model_resolve(model, model_process(model, record->pid), address);
}

static uint32_t real_frame_count(const struct record *record)
{
	uint32_t count = record->frame_count;
	return count - (count && record->frames[count - 1] == FRAME_CUT);
}

static void append_json_stack(struct json *json, const struct event_style *style,
			      const struct record *record)
{
	uint32_t count = real_frame_count(record);
	json_open(json, "stack", '[');
	for (uint32_t i = 0; i < count; i++) {
		struct frame frame = resolve(style, record, record->frames[i]);
		json_put_frame(json, record->frames[i], frame_module(frame),
			       frame.symbol ? frame.symbol->name : NULL);
	}
	json_close(json, "]");
	if (count < record->frame_count)
		json_put_boolean(json, "stack_cut", true);
}

static void append_json_header(struct json *json, const struct trace *trace,
			       const struct record *record, const struct nettrace_type *type)
{
	const struct process *process = model_find_process(trace->model, record->pid);
	json_put_number(json, "time_ns", record->time_ns);
	json_put_number(json, "offset_ns", sub_or_zero(record->time_ns, trace->start_ns));
	json_put_number(json, "pid", record->pid);
	json_put_number(json, "tid", record->tid);
	if (process && *process->host)
		json_put_text(json, "host", process->host);
	if (record->cpu != CPU_UNKNOWN)
		json_put_number(json, "cpu", record->cpu);
	json_put_text(json, "provider", type->provider);
	json_put_text(json, "event", type->name);
	json_put_number(json, "id", record->schema->type.id);
	json_put_number(json, "version", record->schema->type.version);
	if (record->schema->origin)
		json_put_text(json, "origin", origin_name(record->schema->origin));
}

void event_append_json(struct buffer *out, const struct event_style *style,
		       const struct record *record)
{
	struct json *json = &(struct json){ .out = out };
	const struct nettrace_type *type = event_type_of(record, style->trace->pointer_size);
	json_open(json, NULL, '{');
	append_json_header(json, style->trace, record, type);
	enum fields_fit fit = fields_append_json(json_put(json, "fields"), type, record->payload);
	append_dynamic(out, style, record, true);
	if (fit >= FIELDS_LONG)
		json_put_hex(json, "payload_hex", record->payload);
	append_labels(out, record->labels, json);
	if (style->stacks)
		append_json_stack(json, style, record);
	json_close(json, "}\n");
}

static void append_text_stack(struct buffer *out, const struct event_style *style,
			      const struct record *record)
{
	scoped_buffer struct buffer line = { 0 };
	uint32_t count = real_frame_count(record);
	for (uint32_t i = 0; i < count; i++) {
		struct frame frame = resolve(style, record, record->frames[i]);
		line.size = 0;
		if (frame.symbol && frame.symbol->module)
			method_append_title(&line, frame.symbol->name);
		else
			frame_append_name(&line, frame, record->frames[i]);
		if (frame.symbol && *frame_module(frame))
			buffer_printf(&line, " %s", text_bracketed(frame_module(frame)).text);
		if (frame.symbol && frame.symbol->source)
			buffer_printf(&line, " %s", frame.symbol->source);
		buffer_puts(out, "        ");
		text_append_printable(out, buffer_span(&line));
		buffer_u8(out, '\n');
	}
	if (count < record->frame_count)
		buffer_puts(out, "        (the rest of the stack is missing)\n");
}

void event_append_text(struct buffer *out, const struct event_style *style,
		       const struct record *record)
{
	const struct nettrace_type *type = event_type_of(record, style->trace->pointer_size);
	uint64_t offset_ns = sub_or_zero(record->time_ns, style->trace->start_ns);
	buffer_printf(out, "%4" PRIu64 ".%06" PRIu64 " %7u/%-7u ", offset_ns / NS_PER_S,
		      offset_ns % NS_PER_S / NS_PER_US, record->pid, record->tid);
	text_append_printable(out, span_of(type->provider));
	buffer_u8(out, ' ');
	if (*type->name)
		text_append_printable(out, span_of(type->name));
	else
		buffer_printf(out, "EventID(%u)", type->id);
	size_t bare = out->size;
	buffer_puts(out, type->field_count ? " " : "");
	enum fields_fit fit = fields_append_named(out, type, record->payload, enum_append_name);
	if (fit == FIELDS_UNREADABLE)
		out->size = bare;
	append_dynamic(out, style, record, false);
	if (fit >= FIELDS_LONG) {
		buffer_puts(out, " payload=");
		append_hex(out, record->payload);
	}
	append_labels(out, record->labels, NULL);
	buffer_u8(out, '\n');
	if (style->stacks)
		append_text_stack(out, style, record);
}
