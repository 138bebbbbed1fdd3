// The report as one JSON object.
#include "collector/output/baseline.h"
#include "collector/output/memory/view.h"
#include "collector/output/report.h"

#define MAX_MATCHES 100

static size_t rows_of(const struct report *report)
{
	return report->options->top ?: SIZE_MAX;
}

// Its key ends with its unit.
static void put_value(struct json *json, const char *name, const struct profile *profile,
		      unsigned which, uint64_t value)
{
	json_put_number(
		json, text_format("%s_%s", name, profile->measures.items[which]->unit->suffix).text,
		value);
}

static void put_processes(const struct report *report, struct json *json)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking ranking = rank_processes(profile);
	ranking_limit(&ranking, rows_of(report));
	json_for_each_object(json, "processes", row, &ranking) {
		const struct profile_process *process = &profile->processes.items[row->index];
		json_put_text(json, "name", process->name);
		json_put_number(json, "pid", process->pid);
		json_put_text(json, "title", process->title);
		if (*process->host)
			json_put_text(json, "host", process->host);
		for (unsigned i = 0; i < profile->measures.count; i++)
			if (profile->measures.items[i]->always_shown || process->values[i])
				put_value(json, profile->measures.items[i]->name, profile, i,
					  process->values[i]);
	}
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
	ranking_limit(&wakeups, rows_of(report));
	json_for_each_object(json, "wakers", row, &wakeups) {
		const struct profile_wakeup *wakeup = &report->profile->wakeups.items[row->index];
		put_thread(report->profile, wakeup->waker, json);
		json_put_number(json, "ns", wakeup->ns);
		json_put_number(json, "count", wakeup->count);
	}
}

static void put_threads(const struct report *report, unsigned which, struct json *json)
{
	const struct profile *profile = report->profile;
	scoped_ranking struct ranking threads = rank_threads(profile, which);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	ranking_limit(&threads, rows_of(report));
	json_for_each_object(json, "threads", row, &threads) {
		put_thread(profile, row->index, json);
		put_value(json, "total", report->profile, which, row->total);
		if (profile->measures.items[which]->waits) {
			json_put_number(json, "ready_ns",
					profile->threads.items[row->index].ready_ns);
			put_wakers(report, wakeups_of(profile, &wakeups, row->index), json);
		}
	}
}

static void put_frame(const struct report *report, unsigned which, const struct ranked *row,
		      struct json *json)
{
	const struct profile_frame *frame = &report->profile->frames.items[row->index];
	json_put_text(json, "name", frame->name);
	json_put_text(json, "title", frame->title);
	if (frame->source)
		json_put_text(json, "source", frame->source);
	json_put_text(json, "module", frame->module);
	json_put_text(json, "kind", frame_kind_name(frame->kind));
	json_put_boolean(json, "named", frame->named);
	put_value(json, "total", report->profile, which, row->total);
}

static void put_neighbours(const struct report *report, unsigned which, const char *key,
			   struct ranking *ranking, struct json *json)
{
	ranking_limit(ranking, rows_of(report));
	json_for_each_object(json, key, row, ranking) {
		put_frame(report, which, row, json);
	}
}

static void put_methods(const struct report *report, unsigned which, struct json *json)
{
	const struct profile *profile = report->profile;
	const struct report_options *options = report->options;
	scoped_ranking struct ranking ranking =
		options->method ? rank_matches(profile, which, options->method)
				: rank_methods(profile, which, options->by_total);
	ranking_limit(&ranking, min_u64(rows_of(report), options->method ? MAX_MATCHES : SIZE_MAX));
	json_for_each_object(json, "methods", row, &ranking) {
		put_frame(report, which, row, json);
		put_value(json, "self", report->profile, which, row->self);
		if (options->method) {
			scoped_ranking struct ranking callers =
				rank_callers(profile, which, row->index);
			scoped_ranking struct ranking callees =
				rank_callees(profile, which, row->index);
			put_neighbours(report, which, "callers", &callers, json);
			put_neighbours(report, which, "callees", &callees, json);
		}
	}
}

static void put_modules(const struct report *report, unsigned which, struct json *json)
{
	scoped_ranking struct ranking ranking = rank_modules(report->profile, which);
	ranking_limit(&ranking, rows_of(report));
	json_for_each_object(json, "modules", row, &ranking) {
		json_put_text(json, "name", report->profile->frames.items[row->index].module);
		put_value(json, "total", report->profile, which, row->total);
		put_value(json, "self", report->profile, which, row->self);
	}
}

static void put_labels(const struct report *report, unsigned which, struct json *json)
{
	scoped_ranking struct ranking labels = rank_labels(report->profile, which);
	ranking_limit(&labels, rows_of(report));
	json_for_each_object(json,
			     text_format("%ss", report->profile->measures.items[which]->label).text,
			     row, &labels) {
		json_put_text(json, "name", report->profile->frames.items[row->index].name);
		put_value(json, "total", report->profile, which, row->total);
		// Each takes a pass over all stacks.
		if (row < labels.items + MAX_MATCHES) {
			scoped_ranking struct ranking sites =
				rank_sites(report->profile, which, row->index);
			put_neighbours(report, which, "sites", &sites, json);
		}
	}
}

static void put_episodes(const struct report *report, const struct episode_list *list,
			 struct json *json)
{
	json_open(json, list->type->name, '{');
	json_put_number(json, "total_ns", list->total_ns);
	json_put_number(json, "count", list->count);
	json_open(json, "worst", '[');
	for (size_t i = 0; i < list->details.count && i < rows_of(report); i++)
		json_put_raw(json, NULL, list->details.items[i].json);
	json_close(json, "]}");
}

static void put_findings(const struct report *report, struct json *json)
{
	json_for_each(json, "findings", finding, &report->findings)
		finding_put_json(json, NULL, finding);
	json_open(json, "checked", '[');
	for_each_finding_type(type)
		if (report_has_checked(report, type))
			json_put_text(json, NULL, type->id);
	json_close(json, "]");
	json_open(json, "without_session", '[');
	array_for_each(process, &report->profile->processes)
		if (process->without_session)
			json_put_number(json, NULL, process->pid);
	json_close(json, "]");
	json_open(json, "not_checked", '[');
	for_each_finding_type(type) {
		if (report_has_checked(report, type))
			continue;
		json_open(json, NULL, '{');
		json_put_text(json, "id", type->id);
		json_put_text(json, "option", text_format("--profile +%s", type->preset).text);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_activities(const struct report *report, unsigned which, struct json *json)
{
	struct selection all = selection_of(which, PROFILE_NONE);
	scoped_ranking struct ranking parts = selection_rank(report->profile, &all, BY_ACTIVITY);
	json_open(json, "activities_ns", '{');
	array_for_each(part, &parts)
		json_put_number(json, activities[part->index].name, part->total);
	json_close(json, "}");
}

static void put_pair(struct json *json, const char *name, const struct measure *measure,
		     uint64_t before, uint64_t now)
{
	const char *unit = measure->unit->suffix;
	json_put_number(json, text_format("baseline_%s_%s", name, unit).text, before);
	json_put_number(json, text_format("%s_%s", name, unit).text, now);
	buffer_printf(json_put(json, text_format("delta_%s_%s", name, unit).text), "%lld",
		      (long long)(now - before));
}

static void put_changes(const struct report *report, const struct report *baseline,
			struct json *json)
{
	json_open(json, "baseline", '{');
	json_put_number(json, "duration_ns", baseline->to_ns - baseline->from_ns);
	json_put_number(json, "observed_ns", baseline->profile->observed_ns);
	json_for_each(json, "findings", finding, &baseline->findings)
		finding_put_json(json, NULL, finding);
	for (unsigned which = 0; which < report->profile->measures.count; which++) {
		const struct measure *measure = report->profile->measures.items[which];
		if (!baseline_has_measure(baseline->profile, report->profile, which))
			continue;
		scoped(comparison_deinit) struct comparison comparison =
			baseline_compare(baseline->profile, report->profile, which);
		comparison.changes.count = min_u64(comparison.changes.count, rows_of(report));
		json_open(json, measure->name, '{');
		put_pair(json, "total", measure, comparison.before, comparison.now);
		json_for_each_object(json, "methods", change, &comparison.changes) {
			json_put_text(json, "name", change->frame->name);
			json_put_text(json, "title", change->frame->title);
			json_put_text(json, "module", change->frame->module);
			put_pair(json, "own", measure, change->own_before, change->own_now);
			put_pair(json, "total", measure, change->total_before, change->total_now);
		}
		json_close(json, "}");
	}
	json_close(json, "}");
}

static void put_measure(const struct report *report, unsigned which, struct json *json)
{
	json_open(json, report->profile->measures.items[which]->name, '{');
	put_value(json, "total", report->profile, which, report->profile->values[which]);
	json_put_number(json, "count", report->profile->counts[which]);
	const struct measure *measure = report->profile->measures.items[which];
	json_put_boolean(json, "estimated",
			 measure->estimated || measure->sampled || report->lost ||
				 report_thins(report, measure));
	if (measure->sampled || measure->waits)
		put_activities(report, which, json);
	if (measure->label)
		put_labels(report, which, json);
	put_methods(report, which, json);
	put_modules(report, which, json);
	put_threads(report, which, json);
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
	json_put_boolean(json, "cut_short", report->cut_short);
	omissions_put_json(json, &report->omissions);
	json_put_number(json, "offset_ns", report->from_ns);
	json_put_number(json, "duration_ns", report->to_ns - report->from_ns);
	json_put_number(json, "observed_ns", report->profile->observed_ns);
	put_findings(report, json);
	put_processes(report, json);
	for (unsigned which = 0; which < report->profile->measures.count; which++)
		if (report->profile->measures.items[which]->always_shown ||
		    report->profile->counts[which] ||
		    report->profile->recorded & report->profile->measures.items[which]->recorded)
			put_measure(report, which, json);
	array_for_each(list, &report->episodes)
		if (list->count || list->type->always_shown)
			put_episodes(report, list, json);
	memory_put_list(json, "memory", memory_of(report->analyses));
	if (report->options->baseline)
		put_changes(report, report->options->baseline, json);
	json_close(json, "}\n");
	fwrite(out.data, 1, must_be_whole(&out).size, file);
}
