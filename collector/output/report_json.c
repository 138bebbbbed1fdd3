// The report as one JSON object.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/json.h"
#include "collector/output/report.h"

#define MAX_MATCHES 100

static void put_metrics(struct json *json, const uint64_t ns[METRIC_COUNT])
{
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		char key[32];
		snprintf(key, sizeof(key), "%s_ns", profile_metric_name(metric));
		json_put_number(json, key, ns[metric]);
	}
}

static void put_processes(const struct report *report, struct json *json)
{
	scoped_ranking struct ranking ranking = rank_processes(report->profile);
	ranking_limit(&ranking, report->options->top);
	json_open(json, "processes", '[');
	array_for_each(row, &ranking) {
		const struct profile_process *process =
			&report->profile->processes.items[row->index];
		json_open(json, NULL, '{');
		json_put_text(json, "name", process->name);
		json_put_number(json, "pid", process->pid);
		if (*process->host)
			json_put_text(json, "host", process->host);

		put_metrics(json, process->ns);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_thread(const struct profile *profile, uint32_t index, struct json *json)
{
	if (index == PROFILE_NO_WAKER) {
		json_put_raw(json, "name", NULL);
		json_put_raw(json, "pid", NULL);
		json_put_raw(json, "tid", NULL);
		return;
	}
	const struct profile_thread *thread = &profile->threads.items[index];
	json_put_text(json, "name", thread->name);
	json_put_number(json, "pid", profile->processes.items[thread->process].pid);
	json_put_number(json, "tid", thread->tid);
}

static void put_wakers(const struct report *report, struct ranking wakeups, struct json *json)
{
	ranking_limit(&wakeups, report->options->top);
	json_open(json, "wakers", '[');
	array_for_each(row, &wakeups) {
		const struct profile_wakeup *wakeup = &report->profile->wakeups.items[row->index];
		json_open(json, NULL, '{');
		put_thread(report->profile, wakeup->waker, json);
		json_put_number(json, "ns", wakeup->ns);
		json_put_number(json, "count", wakeup->count);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_threads(const struct report *report, enum profile_metric metric, struct json *json)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking threads = rank_threads(profile, metric);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	ranking_limit(&threads, report->options->top);
	json_open(json, "threads", '[');
	array_for_each(row, &threads) {
		json_open(json, NULL, '{');
		put_thread(profile, row->index, json);
		json_put_number(json, "total_ns", row->total_ns);
		if (metric == METRIC_OFF_CPU) {
			json_put_number(json, "ready_ns",
					profile->threads.items[row->index].ready_ns);
			put_wakers(report, wakeups_of(profile, &wakeups, row->index), json);
		}
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_frame(const struct profile *profile, const struct ranked *row, struct json *json)
{
	const struct profile_frame *frame = &profile->frames.items[row->index];
	json_put_text(json, "name", frame->name);
	json_put_text(json, "module", frame->module);
	json_put_text(json, "kind", frame_kind_name(frame->kind));
	json_put_boolean(json, "named", frame->named);
	json_put_number(json, "total_ns", row->total_ns);
}

static void put_neighbours(const struct report *report, const char *key, struct ranking *ranking,
			   struct json *json)
{
	ranking_limit(ranking, report->options->top);
	json_open(json, key, '[');
	array_for_each(row, ranking) {
		json_open(json, NULL, '{');
		put_frame(report->profile, row, json);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_methods(const struct report *report, enum profile_metric metric, struct json *json)
{
	const struct profile *profile = report->profile;
	const struct report_options *options = report->options;
	scoped_ranking struct ranking ranking =
		options->method ? rank_matches(profile, metric, options->method)
				: rank_methods(profile, metric, options->by_total);
	ranking_limit(&ranking, min_u64(options->top, options->method ? MAX_MATCHES : SIZE_MAX));
	json_open(json, "methods", '[');
	array_for_each(row, &ranking) {
		json_open(json, NULL, '{');
		put_frame(profile, row, json);
		json_put_number(json, "self_ns", row->self_ns);
		if (options->method) {
			scoped_ranking struct ranking callers =
				rank_callers(profile, metric, row->index);
			scoped_ranking struct ranking callees =
				rank_callees(profile, metric, row->index);
			put_neighbours(report, "callers", &callers, json);
			put_neighbours(report, "callees", &callees, json);
		}
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_modules(const struct report *report, enum profile_metric metric, struct json *json)
{
	scoped_ranking struct ranking ranking = rank_modules(report->profile, metric);
	ranking_limit(&ranking, report->options->top);
	json_open(json, "modules", '[');
	array_for_each(row, &ranking) {
		json_open(json, NULL, '{');
		json_put_text(json, "name", report->profile->frames.items[row->index].module);
		json_put_number(json, "total_ns", row->total_ns);
		json_put_number(json, "self_ns", row->self_ns);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_pauses(const struct report *report, struct json *json)
{
	json_open(json, "pauses", '{');
	json_put_number(json, "total_ns", report->paused_ns);
	json_put_number(json, "count", report->pause_count);
	json_open(json, "worst", '[');
	for (size_t i = 0; i < report->details.count && i < report->options->top; i++)
		json_put_raw(json, NULL, report->details.items[i].json);
	json_close(json, "]}");
}

static void put_metric(const struct report *report, enum profile_metric metric, struct json *json)
{
	json_open(json, profile_metric_name(metric), '{');
	json_put_number(json, "total_ns", report->profile->ns[metric]);
	json_put_number(json, "count", report->profile->counts[metric]);
	put_methods(report, metric, json);
	put_modules(report, metric, json);
	put_threads(report, metric, json);
	json_close(json, "}");
}

void report_print_json(const struct report *report, FILE *file)
{
	scoped_buffer struct buffer out = { 0 };
	struct json *json = &(struct json){ .out = &out };
	json_open(json, NULL, '{');
	json_put_boolean(json, "complete", !report->damaged);
	json_put_boolean(json, "overflowed", report->profile->overflowed);
	json_put_number(json, "lost", report->lost);
	json_put_number(json, "offset_ns", report->from_ns);
	json_put_number(json, "duration_ns", report->to_ns - report->from_ns);
	put_processes(report, json);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		put_metric(report, metric, json);
	put_pauses(report, json);
	json_close(json, "}\n");
	if (out.failed)
		out_of_memory();
	fwrite(out.data, 1, out.size, file);
}
