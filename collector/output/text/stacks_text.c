// Tables for any measure: its labels and sites, its heaviest stacks, and one method's neighbours.
#include "collector/output/text/internal.h"

#define USUAL_LABELS 4
#define USUAL_SITES 2
#define USUAL_METHODS 6
#define USUAL_STACKS 2
#define USUAL_NEIGHBOURS 20
#define MAX_MATCHES 5
#define LEAST_SAMPLES 10 // For a table of estimates.
#define NAME_COLUMN 19
#define FRAMES_SHOWN 24

static void print_sites(const struct sheet *sheet, const struct selection *selection,
			const char *indent, size_t usual, uint64_t whole)
{
	const struct measure *measure = sheet->profile->measures.items[selection->measure];
	scoped_ranking struct ranking sites = selection_rank(sheet->profile, selection, BY_SITE);
	size_t more = sheet_trim(sheet, &sites, usual, whole);
	array_for_each(site, &sites) {
		struct selection here = *selection;
		here.site = site->index;
		// What a lock's holder was doing is the point.
		bool timed = measure->unit == &unit_ns && measure->estimated;
		enum activity doing =
			timed ? selection_top(sheet->profile, &here, BY_ACTIVITY).index : 0;
		sheet_frame(sheet,
			    text_format("%s%s%s%s", share_text(measure, site->total, whole).text,
					indent, activities[doing].phrase, doing ? " in " : "")
				    .text,
			    site->index);
	}
	sheet_more(sheet, NAME_COLUMN, *indent ? 0 : more, "method");
}

static void print_heading(const struct sheet *sheet, unsigned which)
{
	const struct profile *profile = sheet->profile;
	const struct measure *measure = profile->measures.items[which];
	uint64_t whole = profile->values[which];
	double seconds = (double)(profile->observed_ns ?: 1) / NS_PER_S;
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "%s: %s%s", measure->title,
		      measure->estimated || report_thins(sheet->report, measure) ? "about "
		      : sheet->report->lost					 ? "at least "
										 : "",
		      measure->unit->format(whole).text);
	if (measure->waits)
		buffer_puts(&text, " with idle threads");
	if (measure->unit != &unit_ns && (double)whole >= seconds)
		buffer_printf(&text, ", or %s a second",
			      measure->unit->format((uint64_t)((double)whole / seconds)).text);
	if (measure->noun)
		buffer_printf(&text, ", %s %s", measure->estimated ? "from" : "in",
			      text_counted(profile->counts[which], measure->noun).text);
	sheet_say(sheet, "\n%s", buffer_text(&text));
}

void print_events(const struct sheet *sheet, unsigned which)
{
	const struct profile *profile = sheet->profile;
	const struct measure *measure = profile->measures.items[which];
	struct selection all = selection_of(which, PROFILE_NONE), labelled = all;
	uint64_t whole = profile->values[which];
	bool by = sheet->report->options->by;
	bool slight = measure->unit == &unit_ns
			      ? whole < profile->observed_ns / 100
			      : measure->estimated && profile->counts[which] < LEAST_SAMPLES;
	if (by || !slight || !measure->shown_with)
		print_heading(sheet, which);
	if (slight && !by)
		return;
	scoped_ranking struct ranking labels = { 0 };
	if (measure->label)
		labels = selection_rank(profile, &all, BY_LABEL);
	size_t more = sheet_trim(sheet, &labels, USUAL_LABELS, whole);
	array_for_each(label, &labels) {
		sheet_frame(sheet, share_text(measure, label->total, whole).text, label->index);
		labelled.label = label->index;
		print_sites(sheet, &labelled, "  ", USUAL_SITES, whole);
	}
	sheet_more(sheet, NAME_COLUMN, more, measure->label);
	if (measure->label && by)
		sheet_say(sheet, "\nBy method");
	if (!measure->label || by)
		print_sites(sheet, &all, "", USUAL_METHODS, whole);
	if (by)
		print_stacks(sheet, all);
}

// One line stands for a run of nameless frames in a module, and one for the kernel's inner frames.
static void print_stack(const struct sheet *sheet, uint32_t stack, const char *first_lead)
{
	const struct profile_frame *all = sheet->profile->frames.items;
	uint32_t frames[PROFILE_MAX_DEPTH];
	size_t count = profile_stack_frames(sheet->profile, stack, frames), shown = 0, i = 0;
	uint32_t site = sheet->profile->stacks.items[stack].site;
	struct short_text indent = text_format("%*s", NAME_COLUMN, "");
	for (bool past_site = false; i < count && (shown < FRAMES_SHOWN || !past_site); i++) {
		const struct profile_frame *frame = &all[frames[i]];
		const char *lead = shown ? indent.text : first_lead;
		past_site |= frames[i] == site;
		if (i && !frame->named && !all[frames[i - 1]].named &&
		    strcmp(frame->module, all[frames[i - 1]].module) == 0)
			continue;
		if (frame->named || !*frame->module)
			sheet_frame(sheet, lead, frames[i]);
		else
			terminal_row(&sheet->terminal, lead, text_bracketed(frame->module).text,
				     NULL);
		shown++;
	}
	sheet_more(sheet, NAME_COLUMN, count - i, "frame");
}

void print_stacks(const struct sheet *sheet, struct selection selection)
{
	const struct measure *measure = sheet->profile->measures.items[selection.measure];
	uint64_t whole = selection_total(sheet->profile, &selection).value;
	scoped_ranking struct ranking stacks = selection_rank(sheet->profile, &selection, BY_STACK);
	sheet_trim(sheet, &stacks, USUAL_STACKS, whole);
	sheet_say(sheet, "\nThe heaviest stacks, innermost frame first");
	array_for_each(stack, &stacks) {
		fputs(stack == stacks.items ? "" : "\n", sheet->terminal.out);
		print_stack(sheet, stack->index, share_text(measure, stack->total, whole).text);
	}
}

static void print_neighbours(const struct sheet *sheet, unsigned which, const char *title,
			     struct ranking *ranking, uint64_t whole)
{
	ranking_limit(ranking, sheet->report->options->top ?: USUAL_NEIGHBOURS);
	if (ranking->count)
		fprintf(sheet->terminal.out, "%17s\n", title);
	array_for_each(row, ranking)
		sheet_frame(sheet,
			    text_format("%s  ", share_text(sheet->profile->measures.items[which],
							   row->total, whole)
							.text)
				    .text,
			    row->index);
}

void print_matches(const struct sheet *sheet, unsigned which)
{
	const struct profile *profile = sheet->profile;
	const struct measure *measure = profile->measures.items[which];
	scoped_ranking struct ranking matches =
		rank_matches(profile, which, sheet->report->options->method);
	size_t count = matches.count;
	ranking_limit(&matches, MAX_MATCHES);
	if (count)
		print_heading(sheet, which);
	array_for_each(row, &matches) {
		scoped_ranking struct ranking callers = rank_callers(profile, which, row->index);
		scoped_ranking struct ranking callees = rank_callees(profile, which, row->index);
		fputs(row == matches.items ? "" : "\n", sheet->terminal.out);
		sheet_frame(sheet, share_text(measure, row->total, profile->values[which]).text,
			    row->index);
		if (row->self)
			terminal_row(&sheet->terminal,
				     share_text(measure, row->self, row->total).text, "  in itself",
				     NULL);
		print_neighbours(sheet, which, "called by", &callers, row->total);
		print_neighbours(sheet, which, "calls", &callees, row->total);
	}
	if (count > matches.count)
		sheet_say(sheet, "\n%zu more methods match; give more of the name.",
			  count - matches.count);
}
