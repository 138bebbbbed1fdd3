// The report as one JSON object.
#include <inttypes.h>

#include "collector/analysis/profile_ranking.h"
#include "collector/platform/text.h"
#include "collector/sink/report.h"

#define MAX_MATCHES 100

static void print_string(FILE *out, const char *key, const char *text)
{
	scoped_buffer struct buffer json = { 0 };
	text_append_json(&json, span_of(text));
	fprintf(out, "\"%s\": %s", key, buffer_text(&json));
}

static void print_number(FILE *out, const char *key, uint64_t number)
{
	fprintf(out, ", \"%s\": %" PRIu64, key, number);
}

static void open_row(FILE *out, const struct ranking *ranking, const struct ranked *row)
{
	fputs(row == ranking->items ? "{" : ", {", out);
}

static void print_metrics(FILE *out, const uint64_t ns[METRIC_COUNT])
{
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		fprintf(out, ", \"%s_ns\": %" PRIu64, profile_metric_name(metric), ns[metric]);
}

static void print_processes(const struct report *report, FILE *out)
{
	scoped_ranking struct ranking ranking = rank_processes(report->profile);
	ranking_limit(&ranking, report->options->top);
	fputs(", \"processes\": [", out);
	array_for_each(row, &ranking) {
		const struct profile_process *process =
			&report->profile->processes.items[row->index];
		open_row(out, &ranking, row);
		print_string(out, "name", process->name);
		print_number(out, "pid", process->pid);
		if (*process->host) {
			fputs(", ", out);
			print_string(out, "host", process->host);
		}
		print_metrics(out, process->ns);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_thread(const struct profile *profile, uint32_t index, FILE *out)
{
	if (index == PROFILE_NO_WAKER) {
		fputs("\"name\": null, \"pid\": null, \"tid\": null", out);
		return;
	}
	const struct profile_thread *thread = &profile->threads.items[index];
	print_string(out, "name", thread->name);
	print_number(out, "pid", profile->processes.items[thread->process].pid);
	print_number(out, "tid", thread->tid);
}

static void print_wakers(const struct report *report, struct ranking wakeups, FILE *out)
{
	ranking_limit(&wakeups, report->options->top);
	fputs(", \"wakers\": [", out);
	array_for_each(row, &wakeups) {
		const struct profile_wakeup *wakeup = &report->profile->wakeups.items[row->index];
		open_row(out, &wakeups, row);
		print_thread(report->profile, wakeup->waker, out);
		print_number(out, "ns", wakeup->ns);
		print_number(out, "count", wakeup->count);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_threads(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking threads = rank_threads(profile, metric);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	ranking_limit(&threads, report->options->top);
	fputs(", \"threads\": [", out);
	array_for_each(row, &threads) {
		open_row(out, &threads, row);
		print_thread(profile, row->index, out);
		print_number(out, "total_ns", row->total_ns);
		if (metric == METRIC_OFF_CPU) {
			print_number(out, "ready_ns", profile->threads.items[row->index].ready_ns);
			print_wakers(report, wakeups_of(profile, &wakeups, row->index), out);
		}
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_frame(const struct profile *profile, const struct ranked *row, FILE *out)
{
	const struct profile_frame *frame = &profile->frames.items[row->index];
	print_string(out, "name", frame->name);
	fputs(", ", out);
	print_string(out, "module", frame->module);
	fprintf(out, ", \"kind\": \"%s\", \"named\": %s", frame_kind_name(frame->kind),
		frame->named ? "true" : "false");
	print_number(out, "total_ns", row->total_ns);
}

static void print_neighbours(const struct report *report, const char *key, struct ranking *ranking,
			     FILE *out)
{
	ranking_limit(ranking, report->options->top);
	fprintf(out, ", \"%s\": [", key);
	array_for_each(row, ranking) {
		open_row(out, ranking, row);
		print_frame(report->profile, row, out);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_methods(const struct report *report, enum profile_metric metric, FILE *out)
{
	const struct profile *profile = report->profile;
	const struct report_options *options = report->options;
	scoped_ranking struct ranking ranking =
		options->method ? rank_matches(profile, metric, options->method)
				: rank_methods(profile, metric, options->by_total);
	ranking_limit(&ranking, min_u64(options->top, options->method ? MAX_MATCHES : SIZE_MAX));
	fputs(", \"methods\": [", out);
	array_for_each(row, &ranking) {
		open_row(out, &ranking, row);
		print_frame(profile, row, out);
		print_number(out, "self_ns", row->self_ns);
		if (options->method) {
			scoped_ranking struct ranking callers =
				rank_callers(profile, metric, row->index);
			scoped_ranking struct ranking callees =
				rank_callees(profile, metric, row->index);
			print_neighbours(report, "callers", &callers, out);
			print_neighbours(report, "callees", &callees, out);
		}
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_modules(const struct report *report, enum profile_metric metric, FILE *out)
{
	scoped_ranking struct ranking ranking = rank_modules(report->profile, metric);
	ranking_limit(&ranking, report->options->top);
	fputs(", \"modules\": [", out);
	array_for_each(row, &ranking) {
		open_row(out, &ranking, row);
		print_string(out, "name", report->profile->frames.items[row->index].module);
		print_number(out, "total_ns", row->total_ns);
		print_number(out, "self_ns", row->self_ns);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_pauses(const struct report *report, FILE *out)
{
	fprintf(out, ", \"pauses\": {\"total_ns\": %" PRIu64, report->paused_ns);
	print_number(out, "count", report->points.count);
	fputs(", \"worst\": [", out);
	for (size_t i = 0; i < report->details.count && i < report->options->top; i++)
		fprintf(out, "%s%s", i ? ", " : "", report->details.items[i].json);
	fputs("]}", out);
}

void report_print_json(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	fprintf(out, "{\"complete\": %s, \"merged\": %s", report->damaged ? "false" : "true",
		profile->overflowed ? "true" : "false");
	print_number(out, "lost", report->lost);
	print_number(out, "offset_ns", report->from_ns);
	print_number(out, "duration_ns", report->to_ns - report->from_ns);
	print_processes(report, out);
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		fprintf(out, ", \"%s\": {\"total_ns\": %" PRIu64, profile_metric_name(metric),
			profile->ns[metric]);
		print_number(out, "count", profile->counts[metric]);
		print_methods(report, metric, out);
		print_modules(report, metric, out);
		print_threads(report, metric, out);
		fputc('}', out);
	}
	print_pauses(report, out);
	fputs("}\n", out);
}
