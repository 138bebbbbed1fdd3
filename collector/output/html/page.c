#include "collector/output/html/page.h"

#include <inttypes.h>

#include "collector/base/text.h"

#define FLUSH_SIZE (256 * KIB)

// scripts/make/html.mk makes this file depend on them.
#define INCLUDE(name) ".incbin \"collector/output/html/" name "\"\n"
#define EMBED(symbol, files)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(page_markup, INCLUDE("report.html"));
EMBED(page_style, INCLUDE("report.css"));
EMBED(page_script, INCLUDE("common.js") INCLUDE("flame.js") INCLUDE("methods.js")
			   INCLUDE("lanes.js") INCLUDE("pauses.js") INCLUDE("main.js"));

struct page {
	const struct report *report;
	struct output *output;
	struct buffer text;
	struct error *err;
};

static void flush(struct page *page)
{
	if (page->text.failed)
		out_of_memory();
	if (!page->err)
		page->err = output_write(page->output, page->text.data, page->text.size);
	page->text.size = 0;
}

// Starts an element of a list, with a comma unless it is the first.
static struct buffer *next_item(struct page *page, bool first)
{
	if (page->text.size >= FLUSH_SIZE)
		flush(page);
	if (!first)
		buffer_u8(&page->text, ',');
	return &page->text;
}

static void append_text(struct buffer *out, const char *before, const char *text, const char *after)
{
	scoped_buffer struct buffer printable = { 0 };
	text_append_printable(&printable, span_of(text));
	buffer_puts(out, before);
	text_append_json(out, buffer_span(&printable));
	buffer_puts(out, after);
}

static void append_stacks(struct page *page, const struct profile *profile)
{
	buffer_puts(&page->text, ",\"frames\":[");
	array_for_each(frame, &profile->frames) {
		struct buffer *out = next_item(page, frame == profile->frames.items);
		append_text(out, "[", frame->name, ",");
		append_text(out, "", frame->module, ",");
		append_text(out, "", frame_kind_name(frame->kind), frame->named ? ",1]" : ",0]");
	}
	buffer_puts(&page->text, "],\"stacks\":[");
	array_for_each(stack, &profile->stacks)
		buffer_printf(next_item(page, stack == profile->stacks.items), "%u,%u",
			      stack->caller, stack->frame);
	buffer_puts(&page->text, "],\"weights\":[");
	array_for_each(weight, &profile->weights)
		buffer_printf(next_item(page, weight == profile->weights.items),
			      "%u,%u,%u,%" PRIu64, weight->thread, weight->stack, weight->metric,
			      weight->ns);
	buffer_u8(&page->text, ']');
}

static void append_threads(struct page *page, const struct profile *profile)
{
	buffer_puts(&page->text, ",\"processes\":[");
	array_for_each(process, &profile->processes) {
		struct buffer *out = next_item(page, process == profile->processes.items);
		buffer_printf(out, "{\"pid\":%u", process->pid);
		append_text(out, ",\"name\":", process->name, "}");
	}
	buffer_puts(&page->text, "],\"threads\":[");
	array_for_each(thread, &profile->threads) {
		struct buffer *out = next_item(page, thread == profile->threads.items);
		buffer_printf(out, "{\"process\":%u,\"tid\":%u", thread->process, thread->tid);
		append_text(out, ",\"name\":", thread->name, "}");
	}
	buffer_puts(&page->text, "],\"wakeups\":[");
	array_for_each(wakeup, &profile->wakeups)
		buffer_printf(next_item(page, wakeup == profile->wakeups.items),
			      "[%u,%d,%" PRIu64 ",%" PRIu64 "]", wakeup->thread,
			      (int32_t)wakeup->waker, wakeup->ns, wakeup->count);
	buffer_u8(&page->text, ']');
}

static void append_point(struct buffer *out, const struct pause_point *point)
{
	buffer_printf(out, "[%" PRIu64 ",%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%u,%u,%u,\"%s\",%u",
		      point->number, point->process, point->offset_ns, point->duration_ns,
		      point->heap_after, point->heap_count, point->gc, point->generation,
		      pause_kind_name(point->kind), point->verdict);
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		buffer_printf(out, ",%" PRIu64, point->causes_ns[cause]);
	buffer_u8(out, ']');
}

static void append_pauses(struct page *page, const struct report *report)
{
	buffer_printf(&page->text,
		      ",\"pauseCount\":%" PRIu64 ",\"pausedTime\":%" PRIu64 ",\"paused\":[",
		      report->pause_count, report->paused_ns);
	array_for_each(paused, &report->paused) {
		struct buffer *out = next_item(page, paused == report->paused.items);
		buffer_printf(out, "{\"pid\":%u", paused->pid);
		append_text(out, ",\"name\":", paused->name, ",\"advice\":[");
		array_for_each(advice, &paused->advice)
			append_text(out, advice == paused->advice.items ? "" : ",", *advice, "");
		buffer_puts(out, "]}");
	}
	buffer_puts(&page->text, "],\"points\":[");
	array_for_each(point, &report->points)
		append_point(next_item(page, point == report->points.items), point);
	buffer_puts(&page->text, "],\"details\":{");
	array_for_each(detail, &report->details) {
		struct buffer *out = next_item(page, detail == report->details.items);
		buffer_printf(out, "\"%" PRIu64 "\":{\"pause\":%s,\"lanes\":%s",
			      detail->point.number, detail->json, detail->lanes_json ?: "null");
		append_text(out, ",\"sentence\":", detail->sentence, "}");
	}
	buffer_u8(&page->text, '}');
}

static void append_data(struct page *page)
{
	const struct report *report = page->report;
	struct buffer *out = &page->text;
	append_text(out, "{\"title\":", report->options->title, "");
	append_text(out, ",\"host\":", report->trace->host, "");
	buffer_printf(out,
		      ",\"date\":%" PRIu64 ",\"from\":%" PRIu64 ",\"to\":%" PRIu64
		      ",\"lost\":%" PRIu64 ",\"damaged\":%d,\"merged\":%d",
		      report->trace->start_unix_ns / NS_PER_MS, report->from_ns, report->to_ns,
		      report->lost, report->damaged, report->profile->overflowed);
	// The page knows these by their place, and learns their names here.
	buffer_puts(out, ",\"metrics\":[");
	for (int i = 0; i < METRIC_COUNT; i++)
		append_text(out, i ? "," : "", profile_metric_name(i), "");
	buffer_puts(out, "],\"causes\":[");
	for (int i = 0; i < CAUSE_COUNT; i++)
		append_text(out, i ? "," : "", pause_cause_name(i), "");
	buffer_u8(out, ']');
	append_stacks(page, report->profile);
	append_threads(page, report->profile);
	append_pauses(page, report);
	buffer_u8(out, '}');
}

// Copies the markup up to a placeholder, and returns what follows that.
static const char *copy_until(struct page *page, const char *markup, const char *placeholder)
{
	const char *found = strstr(markup, placeholder);
	buffer_append(&page->text, markup, (size_t)(found - markup));
	return found + strlen(placeholder);
}

struct error *html_report_write(const struct report *report, struct output *output)
{
	struct page page = { .report = report, .output = output };
	const char *rest = copy_until(&page, page_markup, "/* style */");
	buffer_puts(&page.text, page_style);
	rest = copy_until(&page, rest, "/* data */");
	append_data(&page);
	rest = copy_until(&page, rest, "/* script */");
	buffer_puts(&page.text, page_script);
	buffer_puts(&page.text, rest);
	flush(&page);
	buffer_deinit(&page.text);
	return page.err ?: output_finish(output);
}
