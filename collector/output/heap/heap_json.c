#include <inttypes.h>

#include "collector/analysis/heap/retention/explain.h"
#include "collector/output/heap/heap_report.h"

static void put_change(const struct retention *retention, struct json *json, const char *key,
		       int64_t change)
{
	if (retention->has_baseline)
		buffer_printf(json_put(json, key), "%" PRId64, change);
}

static size_t rows_of(const struct heap_report *report, size_t count)
{
	return min_u64(report->top ?: count, count);
}

static void put_suspect(const struct retention *retention, struct json *json,
			const struct suspect *suspect)
{
	const struct path_group *group = retention_group(retention, suspect->group);
	const struct dump_type *types = retention->dump.types.items;
	json_open(json, NULL, '{');
	json_put_text(json, "type", types[group->type].name);
	json_put_text(json, "kind", suspect_kind_names[suspect->kind]);
	json_put_number(json, "count", group->now.count);
	json_put_number(json, "bytes", group->now.bytes);
	json_put_number(json, "retained_bytes", group->now.retained);
	put_change(retention, json, "delta_bytes", GROWTH(group, retained));
	put_change(retention, json, "delta_count", GROWTH(group, count));
	json_for_each(json, "path", step, &suspect->path)
		json_put_text(json, NULL, retention_group_type(retention, *step)->name);
	json_put_text(json, "sentence", suspect->sentence);
	json_put_text(json, "advice", suspect->advice);
	json_for_each_object(json, "leads_to", share, &suspect->holds) {
		json_put_text(json, "type", types[share->type].name);
		json_put_number(json, "count", share->count);
		json_put_number(json, "bytes", share->bytes);
	}
	json_for_each_object(json, "also_held_by", share, &suspect->other_holders) {
		json_put_text(json, "type", types[share->type].name);
		json_put_number(json, "references", share->count);
	}
	json_close(json, "}");
}

void heap_report_put_suspects(const struct heap_report *report, struct json *json)
{
	const struct retention *retention = report->retention;
	json_open(json, "suspects", '[');
	for (size_t i = 0; i < rows_of(report, retention->suspects.count); i++)
		put_suspect(retention, json, &retention->suspects.items[i]);
	json_close(json, "]");
}

static void put_types(const struct heap_report *report, struct json *json)
{
	const struct retention *retention = report->retention;
	json_open(json, "types", '[');
	for (size_t i = 0; i < rows_of(report, retention->types.count); i++) {
		const struct dump_type *type =
			&retention->dump.types.items[retention->types.items[i]];
		json_open(json, NULL, '{');
		json_put_text(json, "name", type->name);
		json_put_text(json, "module", type->module);
		json_put_number(json, "count", type->now.count);
		json_put_number(json, "bytes", type->now.bytes);
		json_put_number(json, "retained_bytes", type->now.retained);
		put_change(retention, json, "delta_bytes", GROWTH(type, bytes));
		put_change(retention, json, "delta_count", GROWTH(type, count));
		put_change(retention, json, "delta_retained_bytes", GROWTH(type, retained));
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_async_methods(const struct heap_report *report, struct json *json)
{
	const struct retention *retention = report->retention;
	json_open(json, "async_methods", '[');
	for (size_t i = 0; i < rows_of(report, retention->async_methods.count); i++) {
		const struct async_method *method = &retention->async_methods.items[i];
		json_open(json, NULL, '{');
		json_put_text(json, "name", method->name);
		json_put_number(json, "count", method->now.count);
		json_put_number(json, "retained_bytes", method->now.retained);
		put_change(retention, json, "delta_count", GROWTH(method, count));
		json_close(json, "}");
	}
	json_close(json, "]");
}

void heap_report_print_json(const struct heap_report *report, FILE *out)
{
	const struct retention *retention = report->retention;
	scoped_buffer struct buffer text = { 0 };
	struct json *json = &(struct json){ .out = &text };
	json_open(json, NULL, '{');
	json_put_text(json, "file", report->title);
	json_put_known(json, "pid", report->origin->pid, report->origin->pid);
	json_put_number(json, "objects", retention->now.count);
	json_put_number(json, "bytes", retention->now.bytes);
	put_change(retention, json, "delta_bytes", GROWTH(retention, bytes));
	put_change(retention, json, "delta_count", GROWTH(retention, count));
	json_put_number(json, "unrooted_bytes", retention->unrooted_bytes);
	json_put_number(json, "missing_objects", retention->missing_count);
	json_put_boolean(json, "sampled", report->origin->sampled);
	json_put_number(json, "load_contexts", retention->load_contexts);
	heap_report_put_suspects(report, json);
	put_types(report, json);
	put_async_methods(report, json);
	json_close(json, "}\n");
	fwrite(text.data, 1, must_be_whole(&text).size, out);
}
