#include "collector/output/html/page.h"

#include "collector/output/html/data.h"
#include "collector/output/html/embed.h"

EMBED(page_markup, INCLUDE("report.html"));
EMBED(page_style, INCLUDE("report.css"));
// clang-format off
EMBED(page_script, INCLUDE("common.js") INCLUDE("view.js") INCLUDE("stacks.js")
		   INCLUDE("findings.js") INCLUDE("episodes.js") INCLUDE("lanes.js")
		   INCLUDE("requests.js")
		   INCLUDE("timeline.js") INCLUDE("flame.js") INCLUDE("tables.js")
		   INCLUDE("main.js"));
// clang-format on

static void put_finding(struct json *json, const struct finding *finding)
{
	json_open(json, NULL, '{');
	json_put_text(json, "id", finding->type->id);
	json_put_text(json, "severity", severity_names[finding->severity]);
	json_put_number(json, "pid", finding->pid);
	json_put_printable(json, "name", finding->process);
	json_put_printable(json, "sentence", finding->sentence);
	json_put_printable(json, "advice", finding->advice);
	json_put_text(json, "measure", finding->measure ? finding->measure->name : NULL);
	json_put_raw(json, "evidence", finding->evidence_json);
	json_close(json, "}");
}

// What a trace and its baseline both have.
static void put_side(struct output_stream *page, const struct report *report)
{
	struct json *json = &page->json;
	json_put_printable(json, "title", report->options->title);
	json_put_number(json, "lost", report->lost);
	json_for_each(json, "leftOut", omission, &report->omissions.list) {
		scoped_buffer struct buffer text = { 0 };
		omission_append_text(&text, omission, report->trace->start_ns);
		json_put_text(json, NULL, buffer_text(&text));
	}
	put_list(page, "findings", finding, &report->findings, put_finding(json, finding));
	html_put_profile(page, report->profile);
}

static void put_checks(struct json *json, const struct report *report)
{
	scoped_buffer struct buffer checked = { 0 };
	scoped_buffer struct buffer unchecked = { 0 };
	report_append_checked(&checked, report);
	report_append_unchecked(&unchecked, report);
	json_put_text(json, "checked", buffer_text(&checked));
	json_put_text(json, "unchecked", buffer_text(&unchecked));
}

static void put_filter(struct json *json, const struct profile_filter *filter)
{
	json_open(json, "filter", '{');
	json_for_each(json, "pids", pid, &filter->pids)
		json_put_number(json, NULL, *pid);
	json_for_each(json, "tids", tid, &filter->tids)
		json_put_number(json, NULL, *tid);
	json_put_printable(json, "name", filter->process_name ?: "");
	json_put_printable(json, "route", filter->route ?: "");
	json_put_boolean(json, "time", filter->from_ns || filter->to_ns);
	json_close(json, "}");
}

static void put_baseline(struct output_stream *page, const struct report *baseline)
{
	struct json *json = &page->json;
	json_open(json, "baseline", '{');
	put_side(page, baseline);
	json_for_each_object(json, "episodes", list, &baseline->episodes) {
		json_put_number(json, "count", list->count);
		json_put_number(json, "total", list->total_ns);
	}
	json_close(json, "}");
}

static void put_data(struct output_stream *page, const struct report *report)
{
	struct json *json = &page->json;
	json_open(json, NULL, '{');
	put_side(page, report);
	json_put_printable(json, "host", report->trace->host);
	json_put_number(json, "date", report->trace->start_unix_ns / NS_PER_MS);
	json_put_number(json, "from", report->from_ns);
	json_put_number(json, "to", report->to_ns);
	json_put_number(json, "cutShort", report->cut_short);
	json_put_number(json, "damaged", report->damaged);
	json_put_number(json, "merged", report->profile->overflowed);
	json_put_text(json, "by", report->options->by);
	put_checks(json, report);
	put_filter(json, &report->options->filter);
	html_put_measures(page, report);
	html_put_episodes(page, report);
	if (report->options->baseline)
		put_baseline(page, report->options->baseline);
	json_close(json, "}");
}

struct error *html_report_write(const struct report *report, struct output *output)
{
	scoped(output_stream_deinit) struct output_stream page;
	output_stream_init(&page, output);
	const char *rest = html_begin(&page, page_markup, page_style);
	put_data(&page, report);
	return html_finish(&page, rest, page_script);
}
