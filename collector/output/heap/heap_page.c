#include "collector/analysis/heap/retention/explain.h"
#include "collector/analysis/heap/retention/type_names.h"
#include "collector/output/heap/heap_report.h"
#include "collector/output/html/data.h"
#include "collector/output/html/embed.h"

#define MAX_GROUPS 50000

EMBED(heap_markup, INCLUDE("../heap/heap.html"));
EMBED(heap_style, INCLUDE("report.css") INCLUDE("../heap/heap.css"));
EMBED(heap_script, INCLUDE("common.js") INCLUDE("../heap/heap.js"));

static void put_type(struct json *json, const struct dump_type *type)
{
	scoped_free char *title = dump_type_title(type);
	json_open(json, NULL, '[');
	json_put_printable(json, NULL, title);
	json_put_printable(json, NULL, type->module);
	json_put_boolean(json, NULL, type->role == NODE_OBJECT);
	json_put_numbers(json, type->now.count, type->now.bytes, type->now.retained,
			 type->before.bytes);
	json_close(json, "]");
}

static void put_suspect(struct json *json, const struct suspect *suspect)
{
	json_open(json, NULL, '{');
	json_put_number(json, "group", suspect->group);
	json_put_text(json, "kind", suspect_kind_names[suspect->kind]);
	json_put_printable(json, "sentence", suspect->sentence);
	json_put_text(json, "advice", suspect->advice);
	json_for_each(json, "path", step, &suspect->path)
		json_put_number(json, NULL, *step);
	json_for_each(json, "holders", share, &suspect->other_holders)
		json_put_number(json, NULL, share->type);
	json_close(json, "}");
}

static void put_async_method(struct json *json, const struct async_method *method)
{
	json_open(json, NULL, '[');
	json_put_printable(json, NULL, method->name);
	json_put_numbers(json, method->now.count, method->now.retained, method->before.count);
	json_close(json, "]");
}

// Groups reach less the deeper they lie, so those that reach at least this much make a tree.
static uint64_t least_to_show(const struct retention *retention)
{
	for (uint64_t least = 1;; least *= 2) {
		size_t count = 0;
		array_for_each(group, &retention->paths.groups)
			count += group->reached >= least;
		if (count <= MAX_GROUPS)
			return least;
	}
}

static bool leads_to_suspect(const struct retention *retention, uint32_t group)
{
	return array_find(suspect, &retention->suspects,
			  heap_paths_is_within(&retention->paths, suspect->group, group));
}

static void put_groups(struct output_stream *page, const struct retention *retention)
{
	struct json *json = &page->json;
	uint64_t least = least_to_show(retention);
	json_put_number(json, "least", least);
	json_open(json, "groups", '[');
	for (uint32_t i = PATH_TOP + 1; i < retention->paths.groups.count; i++) {
		const struct path_group *group = retention_group(retention, i);
		if (group->reached < least && !leads_to_suspect(retention, i))
			continue;
		json_open(json, NULL, '[');
		json_put_numbers(json, i, group->parent, group->type, group->now.count,
				 group->now.retained, group->reached, group->reached_before);
		json_close(json, "]");
		output_stream_pass_on(page);
	}
	json_close(json, "]");
}

static void put_data(struct output_stream *page, const struct heap_report *report)
{
	const struct retention *retention = report->retention;
	struct json *json = &page->json;
	json_open(json, NULL, '{');
	json_put_printable(json, "title", report->title);
	json_put_printable(json, "baseline", report->baseline_title ?: "");
	json_put_printable(json, "type", report->type ?: "");
	json_put_number(json, "objects", retention->now.count);
	json_put_number(json, "bytes", retention->now.bytes);
	json_put_number(json, "bytesBefore", retention->before.bytes);
	json_put_number(json, "missing", retention->missing_count);
	json_put_boolean(json, "sampled", report->origin->sampled);
	put_list(page, "types", type, &retention->dump.types, put_type(json, type));
	put_list(page, "suspects", suspect, &retention->suspects, put_suspect(json, suspect));
	put_list(page, "waiting", method, &retention->async_methods,
		 put_async_method(json, method));
	put_groups(page, retention);
	json_close(json, "}");
}

struct error *heap_report_write_page(const struct heap_report *report, struct output *output)
{
	scoped(output_stream_deinit) struct output_stream page;
	output_stream_init(&page, output);
	const char *rest = html_begin(&page, heap_markup, heap_style);
	put_data(&page, report);
	return html_finish(&page, rest, heap_script);
}
