// What changed since the baseline.
#include "collector/output/baseline.h"
#include "collector/output/text/internal.h"

#define USUAL_CHANGES 8

static void print_change(const struct sheet *sheet, const struct unit *unit, uint64_t before,
			 uint64_t now, const char *name, const char *note)
{
	struct short_text size = unit->format(now > before ? now - before : before - now);
	struct short_text change = text_format("%c%s", now < before ? '-' : '+', size.text);
	terminal_row(&sheet->terminal,
		     text_format("%10s%10s%11s  ", unit->format(before).text,
				 unit->format(now).text, change.text)
			     .text,
		     name, note);
}

static void print_measure(const struct sheet *sheet, const struct profile *baseline, unsigned which)
{
	const struct measure *measure = sheet->profile->measures.items[which];
	scoped(comparison_deinit) struct comparison comparison =
		baseline_compare(baseline, sheet->profile, which);
	fprintf(sheet->terminal.out, "\n%10s%10s%11s\n", "before", "now", "change");
	print_change(sheet, measure->unit, comparison.before, comparison.now,
		     measure->waits ? "Waits, without idle threads" : measure->title, NULL);
	size_t rows = sheet->report->options->top ?: USUAL_CHANGES;
	uint64_t least = max_u64(comparison.before, comparison.now) / 100;
	for (size_t i = 0; i < comparison.changes.count && i < rows; i++) {
		const struct change *change = &comparison.changes.items[i];
		if (max_u64(change->own_before, change->own_now) -
			    min_u64(change->own_before, change->own_now) <=
		    least)
			break;
		scoped_free char *name = must_format("  %s", change->frame->title);
		print_change(sheet, measure->unit, change->own_before, change->own_now, name,
			     change->frame->source);
	}
}

static void print_only_in(const struct sheet *sheet, const char *title,
			  const struct finding_list *these, const struct finding_list *others)
{
	scoped_buffer struct buffer ids = { 0 };
	array_for_each(finding, these)
		if (!array_find(other, others, other->type == finding->type) &&
		    array_find(first, these, first->type == finding->type) == finding)
			buffer_printf(&ids, "%s%s", ids.size ? ", " : "", finding->type->id);
	if (ids.size)
		sheet_say(sheet, "%s: %s.", title, buffer_text(&ids));
}

void print_changes(const struct sheet *sheet)
{
	const struct report *report = sheet->report, *baseline = report->options->baseline;
	double scale =
		(double)sheet->profile->observed_ns / (double)(baseline->profile->observed_ns ?: 1);
	sheet_say(sheet, "\nChanges since %s, whose %s are scaled to this trace's %s.",
		  baseline->options->title, text_duration(baseline->profile->observed_ns).text,
		  text_duration(sheet->profile->observed_ns).text);
	print_only_in(sheet, "Found only now", &report->findings, &baseline->findings);
	print_only_in(sheet, "Found only before", &baseline->findings, &report->findings);
	for (unsigned which = 0; which < sheet->profile->measures.count; which++) {
		if (!report_shows_measure(report, which))
			continue;
		if (baseline_has_measure(baseline->profile, sheet->profile, which))
			print_measure(sheet, baseline->profile, which);
		else if (baseline->profile->values[which] || sheet->profile->values[which])
			sheet_say(sheet, "\n%s: in only one of the traces.",
				  sheet->profile->measures.items[which]->title);
	}
	for (size_t i = 0; i < report->episodes.count && !report->options->by; i++) {
		const struct episode_list *now = &report->episodes.items[i],
					  *before = &baseline->episodes.items[i];
		if (!now->count || !before->count)
			continue;
		fputc('\n', sheet->terminal.out);
		print_change(sheet, &unit_ns, (uint64_t)(scale * (double)before->total_ns),
			     now->total_ns, now->type->title, NULL);
	}
}
