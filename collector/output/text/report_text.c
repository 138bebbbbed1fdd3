// The report for a terminal: its heading, the order of its parts, processes and episodes.
#include "collector/output/memory/view.h"
#include "collector/output/text/internal.h"

#define USUAL_PROCESSES 10
#define USUAL_EPISODES 3
#define USUAL_OMISSIONS 3

static void print_heading(const struct sheet *sheet)
{
	const struct report *report = sheet->report;
	const struct profile_filter *filter = &report->options->filter;
	const struct profile_process *only = report_only_process(report);
	scoped_buffer struct buffer text = { 0 };
	if (only)
		buffer_printf(&text, "%s (pid %u), ", *only->title ? only->title : "process",
			      only->pid);
	if (filter->from_ns || filter->to_ns)
		buffer_printf(&text, "from %s to ", text_duration(report->from_ns).text);
	buffer_printf(&text, "%s of %s", text_duration(report->to_ns).text, report->options->title);
	array_for_each(tid, &filter->tids)
		buffer_printf(&text, "%s %u", tid == filter->tids.items ? "; only thread" : ",",
			      *tid);
	if (filter->route)
		buffer_printf(&text, "; only the route %s", filter->route);
	sheet_say(sheet, "%s", buffer_text(&text));
	if (report->lost)
		sheet_say(sheet, "%s lost, so figures may be too low; `braid info` says which.",
			  text_counted(report->lost, "event").text);
	if (report->cut_short)
		sheet_say(sheet, "A stream was cut short, so the last events of its process may be "
				 "missing.");
	for (size_t i = 0; i < min_u64(report->omissions.list.count, USUAL_OMISSIONS); i++) {
		text.size = 0;
		omission_append_text(&text, &report->omissions.list.items[i],
				     report->trace->start_ns);
		sheet_say(sheet, "To bound the cost, %s.", buffer_text(&text));
	}
	if (report->omissions.list.count > USUAL_OMISSIONS)
		sheet_say(sheet, "More was left out; `braid info` lists it.");
	if (report->profile->overflowed)
		sheet_say(sheet,
			  "There are too many distinct stacks or threads; later ones are merged.");
	if (filter->route && !array_find(route, &report->profile->routes, route->wanted))
		sheet_say(sheet, "No route matches; `braid requests` lists them.");
	else if (!report->profile->weights.count)
		sheet_say(sheet, "No samples or waits match. They are recorded by the profiles "
				 "cpu-sampling, sched and thread-time.");
}

static void print_processes(const struct sheet *sheet)
{
	const struct profile *profile = sheet->profile;
	scoped_ranking struct ranking ranking = rank_processes(profile);
	if (ranking.count < 2)
		return;
	unsigned which = selection_of_running(profile, PROFILE_NONE).measure;
	const struct measure *measure = profile->measures.items[which];
	size_t more = sheet_trim(sheet, &ranking, USUAL_PROCESSES, 0);
	sheet_say(sheet, "\nProcesses, by %s; -p PID shows one", measure->title);
	array_for_each(row, &ranking) {
		const struct profile_process *process = &profile->processes.items[row->index];
		terminal_row(&sheet->terminal,
			     text_format("%s%7u  ",
					 share_text(measure, process->values[which],
						    profile->values[which])
						 .text,
					 process->pid)
				     .text,
			     process->title,
			     *process->host ? text_format("on %s", process->host).text : NULL);
	}
	sheet_more(sheet, 28, more, "other");
}

static void print_measure(const struct sheet *sheet, unsigned which)
{
	const struct measure *measure = sheet->profile->measures.items[which];
	if (sheet->report->options->method)
		print_matches(sheet, which);
	else if (measure->running)
		print_running(sheet, which);
	else if (measure->waits || measure->stands_in)
		print_waits(sheet, which);
	else
		print_events(sheet, which);
}

// Its advice is in the findings, where it matters.
static void print_episodes(const struct sheet *sheet, const struct episode_list *list)
{
	const struct episode_type *type = list->type;
	size_t rows = min_u64(sheet->report->options->top ?: USUAL_EPISODES, list->details.count);
	bool several = list->processes.count > 1;
	sheet_say(sheet, "\n%s: %s in %s%s", type->title, text_duration(list->total_ns).text,
		  text_counted(list->count, type->noun).text,
		  rows < list->count ? ". The longest:" : "");
	for (size_t i = 0; i < rows; i++) {
		const struct episode_point *point = &list->details.items[i].point;
		struct short_text pid =
			text_format("%7u  ", list->processes.items[point->process].pid);
		terminal_wrap(&sheet->terminal,
			      text_format("  at %7.3f s  %s", (double)point->offset_ns / NS_PER_S,
					  several ? pid.text : "")
				      .text,
			      list->details.items[i].sentence);
	}
	array_for_each(process, &list->processes)
		array_for_each(remark, &process->advice)
			if (!array_find(finding, &sheet->report->findings,
					strstr(finding->advice, *remark)))
				terminal_wrap(&sheet->terminal,
					      several ? text_format("  pid %u: ", process->pid).text
						      : "  ",
					      *remark);
}

void report_print_text(const struct report *report, FILE *out)
{
	const struct sheet *sheet = &(struct sheet){ report, report->profile, terminal_of(out) };
	bool whole = !report->options->method && !report->options->by;
	print_heading(sheet);
	if (whole)
		print_findings(sheet);
	if (report->options->baseline && !report->options->method)
		return print_changes(sheet);
	if (whole)
		print_processes(sheet);
	if (whole)
		memory_print_brief(&sheet->terminal, memory_of(report->analyses));
	for (unsigned which = 0; which < report->profile->measures.count; which++)
		if (report->profile->values[which] && report_shows_measure(report, which))
			print_measure(sheet, which);
		else if (report->options->by &&
			 !strcmp(report->options->by, report->profile->measures.items[which]->name))
			sheet_say(sheet, "\n%s: none",
				  report->profile->measures.items[which]->title);
	array_for_each(list, &report->episodes)
		if (list->count && whole)
			print_episodes(sheet, list);
}
