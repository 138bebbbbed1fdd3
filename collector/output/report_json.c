// The report as one JSON object.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/json.h"
#include "collector/output/report.h"

#define MAX_MATCHES 100

static void put_metrics(struct buffer *out, const uint64_t ns[METRIC_COUNT])
{
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		char key[32];
		snprintf(key, sizeof(key), "%s_ns", profile_metric_name(metric));
		json_put_number(out, key, ns[metric]);
	}
}

static void put_processes(const struct report *report, struct buffer *out)
{
	scoped_ranking struct ranking ranking = rank_processes(report->profile);
	ranking_limit(&ranking, report->options->top);
	json_open_member(out, "processes", '[');
	array_for_each(row, &ranking) {
		const struct profile_process *process =
			&report->profile->processes.items[row->index];
		json_open_element(out);
		json_put_text(out, "name", process->name);
		json_put_number(out, "pid", process->pid);
		if (*process->host)
			json_put_text(out, "host", process->host);

		put_metrics(out, process->ns);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_thread(const struct profile *profile, uint32_t index, struct buffer *out)
{
	if (index == PROFILE_NO_WAKER) {
		buffer_puts(out, "\"name\": null, \"pid\": null, \"tid\": null");
		return;
	}
	const struct profile_thread *thread = &profile->threads.items[index];
	json_put_text(out, "name", thread->name);
	json_put_number(out, "pid", profile->processes.items[thread->process].pid);
	json_put_number(out, "tid", thread->tid);
}

static void put_wakers(const struct report *report, struct ranking wakeups, struct buffer *out)
{
	ranking_limit(&wakeups, report->options->top);
	json_open_member(out, "wakers", '[');
	array_for_each(row, &wakeups) {
		const struct profile_wakeup *wakeup = &report->profile->wakeups.items[row->index];
		json_open_element(out);
		put_thread(report->profile, wakeup->waker, out);
		json_put_number(out, "ns", wakeup->ns);
		json_put_number(out, "count", wakeup->count);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_threads(const struct report *report, enum profile_metric metric, struct buffer *out)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking threads = rank_threads(profile, metric);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	ranking_limit(&threads, report->options->top);
	json_open_member(out, "threads", '[');
	array_for_each(row, &threads) {
		json_open_element(out);
		put_thread(profile, row->index, out);
		json_put_number(out, "total_ns", row->total_ns);
		if (metric == METRIC_OFF_CPU) {
			json_put_number(out, "ready_ns",
					profile->threads.items[row->index].ready_ns);
			put_wakers(report, wakeups_of(profile, &wakeups, row->index), out);
		}
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_frame(const struct profile *profile, const struct ranked *row, struct buffer *out)
{
	const struct profile_frame *frame = &profile->frames.items[row->index];
	json_put_text(out, "name", frame->name);
	json_put_text(out, "module", frame->module);
	json_put_text(out, "kind", frame_kind_name(frame->kind));
	json_put_boolean(out, "named", frame->named);
	json_put_number(out, "total_ns", row->total_ns);
}

static void put_neighbours(const struct report *report, const char *key, struct ranking *ranking,
			   struct buffer *out)
{
	ranking_limit(ranking, report->options->top);
	json_open_member(out, key, '[');
	array_for_each(row, ranking) {
		json_open_element(out);
		put_frame(report->profile, row, out);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_methods(const struct report *report, enum profile_metric metric, struct buffer *out)
{
	const struct profile *profile = report->profile;
	const struct report_options *options = report->options;
	scoped_ranking struct ranking ranking =
		options->method ? rank_matches(profile, metric, options->method)
				: rank_methods(profile, metric, options->by_total);
	ranking_limit(&ranking, min_u64(options->top, options->method ? MAX_MATCHES : SIZE_MAX));
	json_open_member(out, "methods", '[');
	array_for_each(row, &ranking) {
		json_open_element(out);
		put_frame(profile, row, out);
		json_put_number(out, "self_ns", row->self_ns);
		if (options->method) {
			scoped_ranking struct ranking callers =
				rank_callers(profile, metric, row->index);
			scoped_ranking struct ranking callees =
				rank_callees(profile, metric, row->index);
			put_neighbours(report, "callers", &callers, out);
			put_neighbours(report, "callees", &callees, out);
		}
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_modules(const struct report *report, enum profile_metric metric, struct buffer *out)
{
	scoped_ranking struct ranking ranking = rank_modules(report->profile, metric);
	ranking_limit(&ranking, report->options->top);
	json_open_member(out, "modules", '[');
	array_for_each(row, &ranking) {
		json_open_element(out);
		json_put_text(out, "name", report->profile->frames.items[row->index].module);
		json_put_number(out, "total_ns", row->total_ns);
		json_put_number(out, "self_ns", row->self_ns);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_pauses(const struct report *report, struct buffer *out)
{
	json_open_member(out, "pauses", '{');
	json_put_number(out, "total_ns", report->paused_ns);
	json_put_number(out, "count", report->pause_count);
	json_open_member(out, "worst", '[');
	for (size_t i = 0; i < report->details.count && i < report->options->top; i++)
		buffer_printf(out, "%s%s", i ? ", " : "", report->details.items[i].json);
	buffer_puts(out, "]}");
}

static void put_metric(const struct report *report, enum profile_metric metric, struct buffer *out)
{
	json_open_member(out, profile_metric_name(metric), '{');
	json_put_number(out, "total_ns", report->profile->ns[metric]);
	json_put_number(out, "count", report->profile->counts[metric]);
	put_methods(report, metric, out);
	put_modules(report, metric, out);
	put_threads(report, metric, out);
	buffer_u8(out, '}');
}

void report_print_json(const struct report *report, FILE *file)
{
	scoped_buffer struct buffer out = { 0 };
	buffer_u8(&out, '{');
	json_put_boolean(&out, "complete", !report->damaged);
	json_put_boolean(&out, "overflowed", report->profile->overflowed);
	json_put_number(&out, "lost", report->lost);
	json_put_number(&out, "offset_ns", report->from_ns);
	json_put_number(&out, "duration_ns", report->to_ns - report->from_ns);
	put_processes(report, &out);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		put_metric(report, metric, &out);
	put_pauses(report, &out);
	buffer_puts(&out, "}\n");
	if (out.failed)
		out_of_memory();
	fwrite(out.data, 1, out.size, file);
}
