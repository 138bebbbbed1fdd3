#include "collector/analysis/heap/retention/explain.h"
#include "collector/analysis/heap/retention/type_names.h"
#include "collector/output/heap/heap_report.h"
#include "collector/output/text/terminal.h"

#define USUAL_SUSPECTS 5
#define USUAL_ROWS 15
#define LONGEST_PATH 14 // A longer one is shown by its two ends.
#define INDENT "   "

static void print_step(const struct terminal *terminal, const struct retention *retention,
		       uint32_t index)
{
	const struct dump_type *type = retention_group_type(retention, index);
	uint64_t count =
		type->role == NODE_OBJECT ? retention_group(retention, index)->now.count : 0;
	scoped_free char *title = dump_type_title(type);
	terminal_row(terminal,
		     text_format(INDENT "%11s  ", count ? text_count(count).text : "").text, title,
		     NULL);
}

static void print_shares(const struct terminal *terminal, const struct retention *retention,
			 const char *opening, const struct type_shares *shares)
{
	scoped_buffer struct buffer text = { 0 };
	array_for_each(share, shares) {
		scoped_free char *title =
			dump_type_title(&retention->dump.types.items[share->type]);
		buffer_printf(&text, "%s %s (%s)", text.size ? "," : opening, title,
			      share->bytes ? text_size(share->bytes).text
					   : text_counted(share->count, "reference").text);
	}
	if (text.size) {
		buffer_u8(&text, '.');
		terminal_wrap(terminal, INDENT, buffer_text(&text));
	}
}

static void print_suspect(const struct terminal *terminal, const struct retention *retention,
			  const struct suspect *suspect)
{
	size_t number = suspect - retention->suspects.items + 1, steps = suspect->path.count;
	terminal_wrap(terminal, text_format("%zu. ", number).text, suspect->sentence);
	for (size_t i = 0; i < steps; i++) {
		if (steps <= LONGEST_PATH || i < LONGEST_PATH / 2 || i >= steps - LONGEST_PATH / 2)
			print_step(terminal, retention, suspect->path.items[i]);
		else if (i == LONGEST_PATH / 2)
			fprintf(terminal->out, INDENT "%11s  [%s, which --json has]\n", "",
				text_counted(steps - LONGEST_PATH, "more step").text);
	}
	print_step(terminal, retention, suspect->group);
	print_shares(terminal, retention, "Leads to", &suspect->holds);
	print_shares(terminal, retention, "Also held by", &suspect->other_holders);
}

void heap_report_print_suspects(const struct heap_report *report, FILE *out)
{
	const struct retention *retention = report->retention;
	struct terminal terminal = terminal_of(out);
	size_t count = retention->suspects.count,
	       shown = min_u64(report->top ?: USUAL_SUSPECTS, count);
	if (report->type)
		fprintf(out, "\nWho holds %s\n", text_printable(report->type).text);
	else
		fprintf(out, "\nSuspects%s\n",
			retention->has_baseline ? ", by what they grew" : "");
	if (!count)
		fprintf(out, "  %s\n",
			report->type		  ? "No such object is left."
			: retention->has_baseline ? "None: no path grew by much."
						  : "None: no path holds much of the heap.");
	uint32_t advised = 0;
	for (size_t i = 0; i < shown; i++) {
		const struct suspect *suspect = &retention->suspects.items[i];
		fputs(i ? "\n" : "", out);
		print_suspect(&terminal, retention, suspect);
		if (suspect->advice && !report->type && !(advised & BIT(suspect->kind)))
			terminal_wrap(&terminal, INDENT, suspect->advice);
		advised |= BIT(suspect->kind);
	}
	if (shown < count)
		fprintf(out, "\n" INDENT "%zu more, with `braid report --top`\n", count - shown);
}

static void print_types(const struct heap_report *report, const struct terminal *terminal)
{
	const struct retention *retention = report->retention;
	size_t rows = min_u64(report->top ?: USUAL_ROWS, retention->types.count);
	fprintf(terminal->out, "\nTypes\n%s%10s %10s %12s  Type\n",
		retention->has_baseline ? "     Growth  New objects " : "", "Size", "Retained",
		"Objects");
	for (size_t i = 0; i < rows; i++) {
		const struct dump_type *type =
			&retention->dump.types.items[retention->types.items[i]];
		struct short_text change = { "" };
		if (retention->has_baseline)
			change = text_format("%11s %12s ",
					     text_size_change(GROWTH(type, bytes)).text,
					     text_count_change(GROWTH(type, count)).text);
		scoped_free char *title = dump_type_title(type);
		terminal_row(terminal,
			     text_format("%s%10s %10s %12s  ", change.text,
					 text_size(type->now.bytes).text,
					 text_size(type->now.retained).text,
					 text_count(type->now.count).text)
				     .text,
			     title, NULL);
	}
}

static void print_async_methods(const struct heap_report *report, const struct terminal *terminal)
{
	const struct retention *retention = report->retention;
	size_t rows = min_u64(report->top ?: USUAL_ROWS, retention->async_methods.count);
	if (rows)
		fprintf(terminal->out, "\nAsync methods that are waiting\n%s%10s %10s  Method\n",
			retention->has_baseline ? "     Growth " : "", "Calls", "Retained");
	for (size_t i = 0; i < rows; i++) {
		const struct async_method *method = &retention->async_methods.items[i];
		struct short_text change = { "" };
		if (retention->has_baseline)
			change =
				text_format("%11s ", text_count_change(GROWTH(method, count)).text);
		terminal_row(terminal,
			     text_format("%s%10s %10s  ", change.text,
					 text_count(method->now.count).text,
					 text_size(method->now.retained).text)
				     .text,
			     method->name, NULL);
	}
}

static void print_heading(const struct heap_report *report, const struct terminal *terminal)
{
	const struct retention *retention = report->retention;
	const struct dump_origin *origin = report->origin;
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "%s: %s in %s", report->title, text_size(retention->now.bytes).text,
		      text_counted(retention->now.count, "object").text);
	if (origin->pid)
		buffer_printf(&text, ", of %s (%u)", origin->process_name ?: "process",
			      origin->pid);
	if (origin->unix_ns)
		buffer_printf(&text, " at %s", text_utc(origin->unix_ns).text);
	terminal_wrap(terminal, "", buffer_text(&text));
	text.size = 0;
	if (retention->has_baseline)
		buffer_printf(&text, "Since %s: %s, %s objects", report->baseline_title,
			      text_size_change(GROWTH(retention, bytes)).text,
			      text_count_change(GROWTH(retention, count)).text);
	terminal_wrap(terminal, "", buffer_text(&text));
}

void heap_report_print_text(const struct heap_report *report, FILE *out)
{
	const struct retention *retention = report->retention;
	struct terminal terminal = terminal_of(out);
	print_heading(report, &terminal);
	heap_report_print_suspects(report, out);
	print_types(report, &terminal);
	if (report->type)
		return;
	print_async_methods(report, &terminal);
	if (!retention->load_contexts)
		return;
	fputc('\n', out);
	terminal_wrap(
		&terminal, "",
		text_format("%s in memory; `--type LoaderAllocator` shows what holds them.",
			    text_counted(retention->load_contexts, "collectible load context").text)
			.text);
}
