// The report as tables for a terminal.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/text.h"
#include "collector/output/report.h"

#define MAX_MODULES 8
#define MAX_WAKERS 3
#define MAX_MATCHES 5
#define MAX_PAUSES 10

static const struct {
	const char *title, *column, *unit;
} metrics[METRIC_COUNT] = {
	[METRIC_CPU] = { "CPU time", "CPU", "sample" },
	[METRIC_OFF_CPU] = { "Off-CPU time", "off CPU", "wait" },
	[METRIC_MANAGED] = { "Time in managed code", "managed", "sample" },
	[METRIC_EXTERNAL] = { "Time waiting or in native code", "external", "sample" },
};

static void print_text(FILE *out, const char *text)
{
	scoped_buffer struct buffer printable = { 0 };
	text_append_printable(&printable, span_of(text));
	fputs(buffer_text(&printable), out);
}

static void print_share(FILE *out, uint64_t ns, uint64_t whole_ns)
{
	fprintf(out, "%10s %5.1f%%", text_duration(ns).text, 100.0 * (double)ns / (double)whole_ns);
}

static void print_frame(FILE *out, const struct profile_frame *frame)
{
	fputs("  ", out);
	if (frame->named && *frame->module) {
		print_text(out, frame->module);
		fputc('!', out);
	}
	print_text(out, frame->name);
	fputc('\n', out);
}

static void print_heading(const struct report *report, FILE *out)
{
	print_text(out, report->options->title);
	if (report->options->filter.from_ns || report->options->filter.to_ns)
		fprintf(out, ": from %s to %s\n", text_duration(report->from_ns).text,
			text_duration(report->to_ns).text);
	else
		fprintf(out, ": %s\n", text_duration(report->to_ns).text);
	if (report->lost)
		fprintf(out,
			"%s events were lost, so times may be too low; `braid info` says which.\n",
			text_count(report->lost).text);
	if (report->profile->overflowed)
		fputs("There are too many distinct stacks or threads; later ones are merged.\n",
		      out);
	if (!report->profile->weights.count)
		fputs("No samples or waits match. They are recorded by the profiles cpu-sampling, "
		      "sched and thread-time.\n",
		      out);
}

static void print_processes(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking ranking = rank_processes(profile);
	if (!ranking.count)
		return;
	ranking_limit(&ranking, report->options->top);
	fputs("\nProcesses\n", out);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		if (profile->ns[metric])
			fprintf(out, "%17s", metrics[metric].column);
	fprintf(out, "%9s  name\n", "pid");
	array_for_each(row, &ranking) {
		const struct profile_process *process = &profile->processes.items[row->index];
		for (int metric = 0; metric < METRIC_COUNT; metric++)
			if (profile->ns[metric])
				print_share(out, process->ns[metric], profile->ns[metric]);
		fprintf(out, "%9u  %s", process->pid, text_printable(process->name).text);
		fprintf(out, "%s%s\n", *process->host ? " on " : "",
			text_printable(process->host).text);
	}
}

static void print_times(FILE *out, const struct ranked *row, uint64_t whole_ns)
{
	print_share(out, row->self_ns, whole_ns);
	print_share(out, row->total_ns, whole_ns);
}

static void print_methods(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking ranking =
		rank_methods(profile, metric, report->options->by_total);
	ranking_limit(&ranking, report->options->top);
	fprintf(out, "%17s%17s  method\n", "self", "total");
	array_for_each(row, &ranking) {
		if (!row->self_ns && !report->options->by_total)
			break;
		print_times(out, row, profile->ns[metric]);
		print_frame(out, &profile->frames.items[row->index]);
	}
}

static void print_modules(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking ranking = rank_modules(profile, metric);
	ranking_limit(&ranking, min_u64(report->options->top, MAX_MODULES));
	fprintf(out, "\n%17s%17s  module\n", "self", "total");
	array_for_each(row, &ranking) {
		const char *module = profile->frames.items[row->index].module;
		print_times(out, row, profile->ns[metric]);
		fprintf(out, "  %s\n", *module ? text_printable(module).text : "[unknown]");
	}
}

static void print_thread(const struct profile *profile, uint32_t index, FILE *out)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	fprintf(out, "%u/%u %s\n", profile->processes.items[thread->process].pid, thread->tid,
		text_printable(thread->name).text);
}

static void print_wakers(const struct profile *profile, struct ranking wakeups, FILE *out)
{
	ranking_limit(&wakeups, MAX_WAKERS);
	array_for_each(row, &wakeups) {
		const struct profile_wakeup *wakeup = &profile->wakeups.items[row->index];
		fprintf(out, "%28s%s in %s, ended by ", "", text_duration(wakeup->ns).text,
			text_counted(wakeup->count, "wait").text);
		if (wakeup->waker == PROFILE_NO_WAKER)
			fputs("a timer, an interrupt or an untraced thread\n", out);
		else
			print_thread(profile, wakeup->waker, out);
	}
}

static void print_waiting_threads(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking threads = rank_threads(profile, METRIC_OFF_CPU);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	ranking_limit(&threads, (report->options->top + 1) / 2);
	fprintf(out, "\n%10s%14s  thread\n", "blocked", "for a CPU");
	array_for_each(row, &threads) {
		uint64_t ready_ns = profile->threads.items[row->index].ready_ns;
		fprintf(out, "%10s%14s  ", text_duration(row->total_ns - ready_ns).text,
			text_duration(ready_ns).text);
		print_thread(profile, row->index, out);
		print_wakers(profile, wakeups_of(profile, &wakeups, row->index), out);
	}
}

static void print_neighbours(const struct report *report, const char *title,
			     struct ranking *ranking, uint64_t whole_ns, FILE *out)
{
	ranking_limit(ranking, report->options->top);
	if (ranking->count)
		fprintf(out, "%17s\n", title);
	array_for_each(row, ranking) {
		fprintf(out, "%17s", "");
		print_share(out, row->total_ns, whole_ns);
		print_frame(out, &report->profile->frames.items[row->index]);
	}
}

static void print_matches(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking matches =
		rank_matches(profile, metric, report->options->method);
	size_t count = matches.count;
	ranking_limit(&matches, MAX_MATCHES);
	array_for_each(row, &matches) {
		scoped_ranking struct ranking callers = rank_callers(profile, metric, row->index);
		scoped_ranking struct ranking callees = rank_callees(profile, metric, row->index);
		fprintf(out, "%s%17s%17s  method\n", row == matches.items ? "" : "\n", "self",
			"total");
		print_times(out, row, profile->ns[metric]);
		print_frame(out, &profile->frames.items[row->index]);
		print_neighbours(report, "called by", &callers, row->total_ns, out);
		print_neighbours(report, "calls", &callees, row->total_ns, out);
	}
	if (!count)
		fputs("  The method has none of it.\n", out);
	else if (count > matches.count)
		fprintf(out, "\n%zu more methods match; give more of the name.\n",
			count - matches.count);
}

static void print_metric(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	fprintf(out, "\n%s: %s in %s\n", metrics[metric].title,
		text_duration(profile->ns[metric]).text,
		text_counted(profile->counts[metric], metrics[metric].unit).text);
	if (report->options->method) {
		print_matches(report, metric, out);
		return;
	}
	print_methods(report, metric, out);
	if (metric == METRIC_CPU)
		print_modules(report, metric, out);
	if (metric == METRIC_OFF_CPU)
		print_waiting_threads(report, out);
}

static void print_pauses(const struct report *report, FILE *out)
{
	fprintf(out, "\nGC pauses: %s in %s\n%10s%9s%7s%5s  pause\n",
		text_duration(report->paused_ns).text,
		text_counted(report->pause_count, "pause").text, "at", "pid", "GC", "gen");
	size_t count = min_u64(report->details.count, min_u64(report->options->top, MAX_PAUSES));
	for (const struct pause_detail *d = report->details.items;
	     d < report->details.items + count; d++) {
		const struct pause_point *point = &d->point;
		fprintf(out, "%8.3f s%9u%7u%5u  ", (double)point->offset_ns / NS_PER_S,
			report->paused.items[point->process].pid, point->gc, point->generation);
		print_text(out, d->sentence);
		fputc('\n', out);
	}
}

void report_print_text(const struct report *report, FILE *out)
{
	print_heading(report, out);
	if (!report->options->method)
		print_processes(report, out);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		if (report->profile->ns[metric])
			print_metric(report, metric, out);
	if (report->pause_count && !report->options->method)
		print_pauses(report, out);
}
