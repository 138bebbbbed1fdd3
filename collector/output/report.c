#include "collector/output/report.h"

#include "collector/output/html/lanes.h"

#define MAX_DETAILS_SIZE (12 * MIB)

static int compare_details(const void *left, const void *right)
{
	const struct pause_detail *a = left, *b = right;
	return COMPARE(b->point.duration_ns, a->point.duration_ns)
		       ?: COMPARE(a->point.number, b->point.number);
}

static void drop_last_detail(struct report *report)
{
	struct pause_detail *detail = &report->details.items[--report->details.count];
	report->details_size -= detail->size;
	free(detail->sentence);
	free(detail->json);
	free(detail->lanes_json);
}

static void trim_details(struct report *report)
{
	array_sort(&report->details, compare_details);
	while (report->details.count > REPORT_MAX_DETAILS ||
	       report->details_size > MAX_DETAILS_SIZE)
		drop_last_detail(report);
	if (report->details.count == REPORT_MAX_DETAILS)
		report->detail_from_ns =
			report->details.items[REPORT_MAX_DETAILS - 1].point.duration_ns;
}

static void add_detail(struct report *report, const struct pause *pause,
		       const struct pause_point *point)
{
	struct pause without_lanes = *pause;
	without_lanes.lanes.count = without_lanes.cpus.count = without_lanes.critical_path.count =
		0;
	scoped_buffer struct buffer json = { 0 };
	scoped_buffer struct buffer lanes = { 0 };
	pause_put_json(&(struct json){ .out = &json }, NULL, &without_lanes);
	if (pause->lanes.count)
		html_append_lanes(&lanes, pause);
	*array_add(&report->details) = (struct pause_detail){
		.point = *point,
		.size = json.size + lanes.size,
		.sentence = must_strdup(pause->sentence),
		.json = must_strdup(buffer_text(&json)),
		.lanes_json = lanes.size ? must_strdup(buffer_text(&lanes)) : NULL,
	};
	report->details_size += json.size + lanes.size;
	if (report->details.count == 2 * (size_t)REPORT_MAX_DETAILS ||
	    report->details_size > MAX_DETAILS_SIZE + MAX_DETAILS_SIZE / 4)
		trim_details(report);
}

static uint32_t paused_index(struct report *report, const struct pause_process *process)
{
	if (!map_get(&report->paused_by_serial, process->serial)) {
		*array_add(&report->paused) =
			(struct paused_process){ .pid = process->pid,
						 .name = must_strdup(process->name) };
		must_put(&report->paused_by_serial, process->serial,
			 MAP_VALUE(report->paused.count));
	}
	return (uint32_t)MAP_NUMBER(map_get(&report->paused_by_serial, process->serial)) - 1;
}

static bool overlaps(const struct profile_filter *filter, uint64_t from_ns, uint64_t to_ns)
{
	return to_ns >= filter->from_ns && (!filter->to_ns || from_ns < filter->to_ns);
}

static void keep_longer(struct pause_point *kept, const struct pause_point *other)
{
	if (other->duration_ns > kept->duration_ns)
		*kept = *other;
}

static void add_point(struct report *report, const struct pause_point *point)
{
	struct pause_point *points = report->points.items;
	if (point->number % report->pauses_per_point) {
		keep_longer(&points[report->points.count - 1], point);
		return;
	}
	if (report->points.count == REPORT_MAX_POINTS) {
		report->points.count /= 2;
		report->pauses_per_point *= 2;
		for (size_t i = 0; i < report->points.count; i++) {
			points[i] = points[2 * i];
			keep_longer(&points[i], &points[2 * i + 1]);
		}
	}
	*array_add(&report->points) = *point;
}

static void add_pause(void *context, const struct pause *pause)
{
	struct report *report = context;
	const struct profile_filter *filter = &report->options->filter;
	if (!profile_filter_has_process(filter, pause->process->pid, pause->process->name) ||
	    !overlaps(filter, pause->offset_ns, pause->offset_ns + pause->duration_ns))
		return;
	struct pause_point point = {
		.number = report->pause_count++,
		.offset_ns = pause->offset_ns,
		.duration_ns = pause->duration_ns,
		.heap_after = pause->has_sizes ? pause->heap_after : 0,
		.process = paused_index(report, pause->process),
		.gc = pause->gc,
		.heap_count = pause->heap_count,
		.generation = (uint8_t)pause->generation,
		.kind = (uint8_t)pause->kind,
		.verdict = (uint8_t)pause->verdict,
	};
	memcpy(point.causes_ns, pause->causes_ns, sizeof(point.causes_ns));
	report->paused_ns += pause->duration_ns;
	add_point(report, &point);
	if (pause->duration_ns >= report->detail_from_ns)
		add_detail(report, pause, &point);
}

static void add_advice(void *context, const struct pause_summary *summary)
{
	struct report *report = context;
	if (!map_get(&report->paused_by_serial, summary->process->serial))
		return;
	struct paused_process *paused =
		&report->paused.items[paused_index(report, summary->process)];
	array_for_each(advice, &summary->advice)
		*array_add(&paused->advice) = must_strdup(*advice);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct report *report = CONTAINER_OF(sink, struct report, sink);
	profile_write(report->profile, record);
	pauses_write(report->pauses, record);
	struct loss loss;
	uint64_t start_ns = report->trace->start_ns;
	if (record_kind(record) == RECORD_LOSS && builtin_decode(record, &loss) &&
	    overlaps(&report->options->filter, sub_or_zero(loss.from_ns, start_ns),
		     sub_or_zero(loss.to_ns ?: record->time_ns, start_ns)))
		report->lost += loss.count;
	return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	pauses_advance(CONTAINER_OF(sink, struct report, sink)->pauses, time_ns);
	return NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct report *report = CONTAINER_OF(sink, struct report, sink);
	const struct profile_filter *filter = &report->options->filter;
	pauses_finish(report->pauses, end_ns);
	trim_details(report);
	report->to_ns =
		min_u64(sub_or_zero(end_ns, report->trace->start_ns), filter->to_ns ?: UINT64_MAX);
	report->from_ns = min_u64(filter->from_ns, report->to_ns);
	return NULL;
}

struct report *report_create(struct trace *trace, const struct report_options *options)
{
	struct report *report = must_new(struct report);
	report->sink = (struct sink){ .write = write_record, .advance = advance, .finish = finish };
	report->options = options;
	report->trace = trace;
	report->pauses_per_point = 1;
	report->profile = profile_create(trace, &options->filter);
	report->pauses = pauses_create(trace, &(struct pauses_options){
						      .on_pause = add_pause,
						      .on_summary = add_advice,
						      .context = report,
						      .lanes_from_ns = options->lanes,
					      });
	return report;
}

void report_destroy(struct report *report)
{
	if (!report)
		return;
	pauses_destroy(report->pauses);
	profile_destroy(report->profile);
	while (report->details.count)
		drop_last_detail(report);
	array_for_each(paused, &report->paused) {
		array_for_each(advice, &paused->advice)
			free(*advice);
		array_deinit(&paused->advice);
		free(paused->name);
	}
	array_deinit(&report->paused);
	array_deinit(&report->points);
	array_deinit(&report->details);
	map_deinit(&report->paused_by_serial);
	free(report);
}
