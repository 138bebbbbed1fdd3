#include "collector/agent/statistics.h"

#include <inttypes.h>

#include "collector/base/lock.h"
#include "nettrace/base/utf.h"

#define MAX_KEPT_PAUSE_BYTES (2 * MIB)

static const uint64_t bucket_bounds_us[] = { 500,     1000,    2500,	5000,	10000,
					     25000,   50000,   100000,	250000, 500000,
					     1000000, 2500000, 10000000 };

struct series {
	char *labels;
	unsigned processes;
	uint64_t buckets[ARRAY_SIZE(bucket_bounds_us)], count, total_ns;
	uint64_t causes_ns[CAUSE_COUNT], gcs[3];
	uint64_t heap_bytes, heap_count; // Summed over its processes.
};

struct member {
	struct series *series;
	uint64_t heap_bytes, heap_count;
};

struct statistics {
	pthread_mutex_t lock;
	struct map members; // By serial.
	ARRAY(struct series *) series;
	ARRAY(struct loss_total {
		char *labels;
		uint64_t count;
	})
	losses;

	struct kept_pause {
		uint32_t pid;
		uint64_t duration_ns;
		char *json;
	} pauses[STATISTICS_KEPT_PAUSES];
	uint64_t pauses_begin, pauses_end; // Counting from the first ever.
	size_t pause_bytes;
};

void metric_append_header(struct buffer *out, const char *name, const char *type, const char *help)
{
	buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

// Appends name="value", after a comma unless `out` is empty.
static void metric_append_label(struct buffer *out, const char *name, struct span value)
{
	buffer_printf(out, "%s%s=\"", out->size ? "," : "", name);
	for (struct cursor c = cursor_of(value.data, value.size); cursor_left(&c);) {
		uint32_t code_point = utf8_next(&c);
		if (code_point == '\n' || code_point == '"' || code_point == '\\')
			buffer_printf(out, "\\%c", code_point == '\n' ? 'n' : (char)code_point);
		else
			utf8_append(out, code_point < ' ' ? UTF_REPLACEMENT : code_point);
	}
	buffer_u8(out, '"');
}

struct statistics *statistics_create(void)
{
	return must_new(struct statistics);
}

static void drop_oldest_pause(struct statistics *statistics)
{
	char *json = statistics->pauses[statistics->pauses_begin++ % STATISTICS_KEPT_PAUSES].json;
	statistics->pause_bytes -= strlen(json);
	free(json);
}

static void set_heap(struct member *member, uint64_t bytes, uint64_t count)
{
	member->series->heap_bytes += bytes - member->heap_bytes;
	member->series->heap_count += count - member->heap_count;
	member->heap_bytes = bytes;
	member->heap_count = count;
}

static void leave_series(struct statistics *statistics, struct member *member)
{
	set_heap(member, 0, 0);
	if (--member->series->processes)
		return;
	array_for_each(series, &statistics->series)
		if (*series == member->series)
			*series = statistics->series.items[--statistics->series.count];
	free(member->series->labels);
	free(member->series);
}

void statistics_destroy(struct statistics *statistics)
{
	if (!statistics)
		return;
	map_for_each(slot, &statistics->members)
		leave_series(statistics, slot->value);
	map_deinit_freeing(&statistics->members);
	array_deinit(&statistics->series);
	array_for_each(loss, &statistics->losses)
		free(loss->labels);
	array_deinit(&statistics->losses);
	while (statistics->pauses_begin < statistics->pauses_end)
		drop_oldest_pause(statistics);
	free(statistics);
}

static struct series *join_series(struct statistics *statistics, const char *labels)
{
	array_for_each(series, &statistics->series) {
		if (strcmp((*series)->labels, labels) == 0) {
			(*series)->processes++;
			return *series;
		}
	}
	struct series *series = *array_add(&statistics->series) = must_new(struct series);
	*series = (struct series){ .labels = must_strdup(labels), .processes = 1 };
	return series;
}

void statistics_track(struct statistics *statistics, uint64_t serial, const char *name,
		      const struct pod *pod)
{
	scoped_buffer struct buffer labels = { 0 };
	metric_append_label(&labels, "namespace", span_of(pod ? pod->namespace_name : ""));
	metric_append_label(&labels, "pod", span_of(pod ? pod->name : ""));
	metric_append_label(&labels, "container", span_of(pod ? pod->container : ""));
	metric_append_label(&labels, "process", span_of(name));

	SCOPED_LOCK(&statistics->lock);
	struct series *series = join_series(statistics, buffer_text(&labels));
	struct member *member = map_get(&statistics->members, serial);
	struct member before = member ? *member : (struct member){ 0 };
	if (member) {
		leave_series(statistics, member);
	} else {
		member = must_new(struct member);
		must_put(&statistics->members, serial, member);
	}
	member->series = series;
	set_heap(member, before.heap_bytes, before.heap_count);
}

void statistics_forget(struct statistics *statistics, uint64_t serial)
{
	SCOPED_LOCK(&statistics->lock);
	scoped_free struct member *member = map_remove(&statistics->members, serial);
	if (member)
		leave_series(statistics, member);
}

static void count_pause(struct member *member, const struct pause *pause)
{
	struct series *series = member->series;
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds_us); i++)
		series->buckets[i] += pause->duration_ns <= bucket_bounds_us[i] * NS_PER_US;
	series->count++;
	series->total_ns += pause->duration_ns;
	for (size_t i = 0; i < CAUSE_COUNT; i++)
		series->causes_ns[i] += pause->causes_ns[i];
	if (pause->gc && pause->kind != PAUSE_BACKGROUND_END)
		series->gcs[min_u64(pause->generation, 2)]++;
	if (pause->ephemeral_gc)
		series->gcs[min_u64(pause->ephemeral_generation, 2)]++;
	if (pause->has_sizes)
		set_heap(member, pause->heap_after, pause->heap_count);
}

void statistics_add_pause(struct statistics *statistics, const struct pause *pause)
{
	scoped_buffer struct buffer json = { 0 };
	pause_put_json(&(struct json){ .out = &json }, NULL, pause);

	SCOPED_LOCK(&statistics->lock);
	struct member *member = map_get(&statistics->members, pause->process->serial);
	if (member)
		count_pause(member, pause);
	while (statistics->pauses_end - statistics->pauses_begin == STATISTICS_KEPT_PAUSES ||
	       statistics->pause_bytes > MAX_KEPT_PAUSE_BYTES)
		drop_oldest_pause(statistics);
	char *text = must_strdup(buffer_text(&json));
	statistics->pauses[statistics->pauses_end++ % STATISTICS_KEPT_PAUSES] =
		(struct kept_pause){ pause->process->pid, pause->duration_ns, text };
	statistics->pause_bytes += strlen(text);
}

void statistics_add_loss(struct statistics *statistics, const struct loss *loss)
{
	scoped_buffer struct buffer labels = { 0 };
	metric_append_label(&labels, "source", loss->source);
	metric_append_label(&labels, "reason", loss->reason);
	SCOPED_LOCK(&statistics->lock);
	array_for_each(total, &statistics->losses) {
		if (strcmp(total->labels, buffer_text(&labels)) == 0) {
			total->count += loss->count;
			return;
		}
	}
	*array_add(&statistics->losses) =
		(struct loss_total){ must_strdup(buffer_text(&labels)), loss->count };
}

void statistics_append_pauses(struct statistics *statistics, uint32_t pid, uint64_t longer_than_ns,
			      struct buffer *out)
{
	struct json list = { .out = out };
	json_open(&list, NULL, '[');
	SCOPED_LOCK(&statistics->lock);
	for (uint64_t i = statistics->pauses_begin; i < statistics->pauses_end; i++) {
		const struct kept_pause *pause = &statistics->pauses[i % STATISTICS_KEPT_PAUSES];
		if ((pid && pause->pid != pid) || pause->duration_ns <= longer_than_ns)
			continue;
		if (list.has_member)
			json_break_line(&list);
		json_put_raw(&list, NULL, pause->json);
	}
	json_close(&list, "]\n");
}

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

static void append_histogram(struct buffer *out, const char *name, const struct series *series)
{
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds_us); i++)
		buffer_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, series->labels,
			      seconds(bucket_bounds_us[i] * NS_PER_US), series->buckets[i]);
	buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, series->labels,
		      series->count);
	buffer_printf(out, "%s_sum{%s} %.9f\n", name, series->labels, seconds(series->total_ns));
	buffer_printf(out, "%s_count{%s} %" PRIu64 "\n", name, series->labels, series->count);
}

static void append_causes(struct buffer *out, const char *name, const struct series *series)
{
	for (enum pause_cause cause = 0; cause < CAUSE_COUNT; cause++)
		buffer_printf(out, "%s{%s,cause=\"%s\"} %.9f\n", name, series->labels,
			      pause_cause_name(cause), seconds(series->causes_ns[cause]));
}

static void append_gcs(struct buffer *out, const char *name, const struct series *series)
{
	for (size_t i = 0; i < ARRAY_SIZE(series->gcs); i++)
		buffer_printf(out, "%s{%s,generation=\"%zu\"} %" PRIu64 "\n", name, series->labels,
			      i, series->gcs[i]);
}

static void append_heap_size(struct buffer *out, const char *name, const struct series *series)
{
	if (series->heap_bytes)
		buffer_printf(out, "%s{%s} %" PRIu64 "\n", name, series->labels,
			      series->heap_bytes);
}

static void append_heap_count(struct buffer *out, const char *name, const struct series *series)
{
	if (series->heap_count)
		buffer_printf(out, "%s{%s} %" PRIu64 "\n", name, series->labels,
			      series->heap_count);
}

void statistics_append_metrics(struct statistics *statistics, struct buffer *out)
{
	static const struct {
		const char *name, *type, *help;
		void (*append)(struct buffer *out, const char *name, const struct series *series);
	} families[] = {
		{ "braid_gc_pause_seconds", "histogram", "How long GC pauses took.",
		  append_histogram },
		{ "braid_gc_pause_cause_seconds_total", "counter",
		  "Time in GC pauses, by its cause.", append_causes },
		{ "braid_gc_collections_total", "counter", "GCs, by generation.", append_gcs },
		{ "braid_gc_heap_size_bytes", "gauge", "The managed heap after the latest GC.",
		  append_heap_size },
		{ "braid_gc_heaps", "gauge", "The heaps that the latest GC used.",
		  append_heap_count },
	};
	SCOPED_LOCK(&statistics->lock);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		metric_append_header(out, families[i].name, families[i].type, families[i].help);
		array_for_each(series, &statistics->series)
			families[i].append(out, families[i].name, *series);
	}
	metric_append_header(out, "braid_lost_events_total", "counter",
			     "Events that were produced but not recorded.");
	if (!statistics->losses.count)
		buffer_puts(out, "braid_lost_events_total 0\n");
	array_for_each(total, &statistics->losses)
		buffer_printf(out, "braid_lost_events_total{%s} %" PRIu64 "\n", total->labels,
			      total->count);
	metric_append_header(out, "braid_dotnet_processes", "gauge",
			     ".NET processes being recorded.");
	buffer_printf(out, "braid_dotnet_processes %zu\n", statistics->members.count);
}
