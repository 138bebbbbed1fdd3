// The episodes of every type, as episodes.js reads them.
#include "collector/output/html/data.h"

static void put_point(struct json *json, const struct episode_point *point)
{
	json_open(json, NULL, '[');
	json_put_numbers(json, point->number, point->process, point->offset_ns, point->duration_ns);
	json_put_elements(json, point->facts, EPISODE_FACTS);
	json_put_printable(json, NULL, point->kind);
	json_put_number(json, NULL, point->verdict);
	json_put_elements(json, point->causes_ns, CAUSE_COUNT);
	json_close(json, "]");
}

static void put_listed(struct json *json, const struct listed_process *process)
{
	json_open(json, NULL, '{');
	json_put_number(json, "pid", process->pid);
	json_put_printable(json, "name", process->name);
	json_for_each(json, "advice", advice, &process->advice)
		json_put_printable(json, NULL, *advice);
	json_close(json, "}");
}

// What lets the page tell none from none recorded.
static void put_source(struct json *json, const struct report *report,
		       const struct episode_type *type)
{
	for_each_analysis(analysis) {
		if (analysis->episodes != type)
			continue;
		json_put_text(json, "preset", analysis->presets);
		json_put_boolean(json, "recorded",
				 analysis->findings &&
					 report->profile->recorded & analysis->findings->needs);
	}
}

static void put_type(struct output_stream *page, const struct report *report,
		     const struct episode_list *list)
{
	struct json *json = &page->json;
	const struct episode_type *type = list->type;
	json_open(json, NULL, '{');
	json_put_text(json, "name", type->name);
	json_put_text(json, "noun", type->noun);
	json_put_text(json, "title", type->title);
	json_put_boolean(json, "ownView", type->has_page_view);
	json_put_boolean(json, "byRoute", type->by_route);
	put_source(json, report, type);
	json_open(json, "facts", '[');
	for (size_t i = 0; i < EPISODE_FACTS; i++) {
		json_open(json, NULL, '{');
		json_put_text(json, "name", type->facts[i].name);
		json_put_boolean(json, "plotted", type->facts[i].plotted);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_put_number(json, "count", list->count);
	json_put_number(json, "total", list->total_ns);
	put_list(page, "processes", process, &list->processes, put_listed(json, process));
	put_list(page, "points", point, &list->points, put_point(json, point));
	json_open(json, "details", '{');
	array_for_each(detail, &list->details) {
		json_open(json, text_format("%zu", (size_t)detail->point.number).text, '{');
		json_put_raw(json, "episode", detail->json);
		json_put_raw(json, "lanes", detail->lanes_json);
		json_put_printable(json, "sentence", detail->sentence);
		json_close(json, "}");
		output_stream_pass_on(page);
	}
	json_close(json, "}}");
}

void html_put_episodes(struct output_stream *page, const struct report *report)
{
	struct json *json = &page->json;
	json_open(json, "causes", '[');
	for (int i = 0; i < CAUSE_COUNT; i++) {
		json_open(json, NULL, '{');
		json_put_text(json, "name", causes[i].name);
		json_put_text(json, "phrase", causes[i].phrase);
		json_close(json, "}");
	}
	json_close(json, "]");
	put_list(page, "episodes", list, &report->episodes, put_type(page, report, list));
}
