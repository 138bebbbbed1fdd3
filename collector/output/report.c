#include "collector/output/report.h"

#include "collector/analysis/profile/draft.h"

static bool overlaps(const struct profile_filter *filter, uint64_t from_ns, uint64_t to_ns)
{
	return to_ns >= filter->from_ns && (!filter->to_ns || from_ns < filter->to_ns);
}

static struct episode_list *list_of(struct report *report, const struct episode_type *type)
{
	struct episode_list *list = report->episodes.items;
	while (list->type != type)
		list++;
	return list;
}

static void add_episode(void *taker, const struct episode *episode)
{
	struct report *report = taker;
	const struct profile_filter *filter = &report->options->filter;
	const struct episode_process *process = episode->process;
	if (profile_filter_has_process(filter, process->pid, process->name, process->title) &&
	    (!episode->route || route_matches(filter->route, episode->method, episode->route)) &&
	    overlaps(filter, episode->offset_ns, episode->offset_ns + episode->duration_ns))
		episode_list_add(list_of(report, episode->type), episode);
}

static void add_finding(void *taker, const struct finding *finding)
{
	finding_list_add(&((struct report *)taker)->findings, finding);
}

static void add_remark(void *taker, const struct episode_type *type,
		       const struct episode_process *process, const char *text)
{
	episode_list_advise(list_of(taker, type), process, text);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct report *report = CONTAINER_OF(sink, struct report, sink);
	struct loss loss;
	uint64_t start_ns = report->trace->start_ns;
	if (record_kind(record) == RECORD_LOSS && builtin_decode(record, &loss) &&
	    overlaps(&report->options->filter, sub_or_zero(loss.from_ns, start_ns),
		     sub_or_zero(loss.to_ns ?: record->time_ns, start_ns))) {
		report->lost += loss.count;
		report->cut_short |= span_equals(loss.reason, LOSS_CUT_SHORT) &&
				     ids_allow(&report->options->filter.pids, record->pid);
	}
	omissions_write(&report->omissions, report->trace, record);
	return report->analyses->write(report->analyses, record);
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	return sink_advance(CONTAINER_OF(sink, struct report, sink)->analyses, time_ns);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct report *report = CONTAINER_OF(sink, struct report, sink);
	const struct profile_filter *filter = &report->options->filter;
	TRY(sink_finish(report->analyses, end_ns));
	array_for_each(list, &report->episodes)
		episode_list_trim(list);
	finding_list_rank(&report->findings);
	report->to_ns =
		min_u64(sub_or_zero(end_ns, report->trace->start_ns), filter->to_ns ?: UINT64_MAX);
	report->from_ns = min_u64(filter->from_ns, report->to_ns);
	omissions_finish(&report->omissions, report->trace->start_ns + report->from_ns,
			 report->trace->start_ns + report->to_ns);
	array_keep(omission, &report->omissions.list,
		   array_find(process, &report->profile->processes, process->pid == omission->pid));
	return NULL;
}

static void destroy(struct sink *sink)
{
	struct report *report = CONTAINER_OF(sink, struct report, sink);
	sink_destroy(report->analyses);
	profile_destroy(report->profile);
	array_for_each(list, &report->episodes)
		episode_list_deinit(list);
	array_deinit(&report->episodes);
	finding_list_deinit(&report->findings);
	omissions_deinit(&report->omissions);
	free(report);
}

struct report *report_create(struct trace *trace, const struct report_options *options)
{
	struct report *report = must_new(struct report);
	report->sink = (struct sink){
		.write = write_record, .advance = advance, .finish = finish, .destroy = destroy
	};
	report->options = options;
	report->trace = trace;
	report->profile = profile_create(trace, &options->filter);
	report->profile->steps = options->lanes ? must_new(struct steps) : NULL;
	for_each_analysis(analysis)
		if (analysis->episodes)
			array_add(&report->episodes)->type = analysis->episodes;
	report->analyses =
		analyses_create(&(struct analysis_context){ .trace = trace,
							    .lanes_from_ns = options->lanes,
							    .paths = options->lanes,
							    .profile = report->profile,
							    .on_episode = add_episode,
							    .on_finding = add_finding,
							    .on_remark = add_remark,
							    .taker = report });
	return report;
}

const struct profile_process *report_only_process(const struct report *report)
{
	const struct profile_process *only = NULL;
	array_for_each(process, &report->profile->processes) {
		if (process->weight_count && only)
			return NULL;
		only = process->weight_count ? process : only;
	}
	return only
		       ?: report->profile->processes.count == 1 ? report->profile->processes.items
								: NULL;
}

bool report_shows_measure(const struct report *report, unsigned which)
{
	return measure_is_chosen(report->profile->measures.items[which], report->options->by);
}

bool report_thins(const struct report *report, const struct measure *measure)
{
	return array_find(omission, &report->omissions.list,
			  measure->subjects & BIT(omission->subject));
}

// Why nothing could be checked, or NULL.
static const char *find_obstacle(const struct profile *profile)
{
	if (!profile->has_target && !profile->processes.count)
		return "no process matches";
	bool observed = profile->processes.count
				? array_find(process, &profile->processes,
					     process->observed_ns >= LEAST_OBSERVED_NS) != NULL
				: profile->observed_ns >= LEAST_OBSERVED_NS;
	return observed ? NULL : "findings need a process that was observed for half a second";
}

bool report_has_checked(const struct report *report, const struct finding_type *type)
{
	return report->profile->recorded & type->needs && !find_obstacle(report->profile);
}

void report_append_checked(struct buffer *out, const struct report *report)
{
	for_each_finding_type(type)
		if (report_has_checked(report, type))
			buffer_printf(out, "%s%s", out->size ? ", " : "", type->subject);
}

// No option helps with these.
static bool append_silent_runtimes(struct buffer *out, const struct profile *profile)
{
	const struct profile_process *first = NULL;
	size_t count = 0;
	array_for_each(process, &profile->processes)
		if (process->without_session && !count++)
			first = process;
	if (!first)
		return false;
	buffer_printf(out, "%s %s (%u)",
		      out->size ? ". There was no session with the runtime of"
				: "the runtime's events, for want of a session with",
		      first->title, first->pid);
	if (count > 1)
		buffer_printf(out, " and %s more", text_count(count - 1).text);
	return true;
}

void report_append_unchecked(struct buffer *out, const struct report *report)
{
	const struct profile *profile = report->profile;
	if (find_obstacle(profile))
		return buffer_printf(out, "anything, since %s", find_obstacle(profile));
	scoped_buffer struct buffer presets = { 0 };
	for_each_finding_type(type) {
		if (report_has_checked(report, type))
			continue;
		buffer_printf(out, "%s%s", out->size ? ", " : "", type->subject);
		if (!strstr(buffer_text(&presets), type->preset))
			buffer_printf(&presets, "%s+%s", presets.size ? "," : "", type->preset);
	}
	if (append_silent_runtimes(out, profile) || !presets.size)
		return;
	if (report->trace->live &&
	    !array_find(process, &profile->processes, process->end_ns == UINT64_MAX) &&
	    strcmp(buffer_text(&presets), "+thread-stacks") == 0)
		buffer_puts(out, ", since all had exited");
	else if (report->trace->live)
		buffer_puts(out, ". They could not be recorded, or --profile left them out; `braid "
				 "doctor` says what this machine allows");
	else
		buffer_printf(
			out,
			". `braid report TARGET` records all; `braid record` needs --profile %s",
			buffer_text(&presets));
}
