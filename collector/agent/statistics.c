#include "collector/agent/statistics.h"

#include <inttypes.h>

#include "collector/base/lock.h"
#include "nettrace/base/utf.h"

#define MAX_KEPT_BYTES (2 * MIB)
#define OTHER_LABEL "[other]"

static const uint64_t bucket_bounds_us[] = { 500,     1000,    2500,	5000,	10000,
					     25000,   50000,   100000,	250000, 500000,
					     1000000, 2500000, 10000000 };

struct tally {
	const struct episode_type *type;
	char *method, *route; // Printable; or NULL.
	uint64_t buckets[ARRAY_SIZE(bucket_bounds_us)], count, total_ns;
	uint64_t causes_ns[CAUSE_COUNT];
};

struct reading {
	const struct metric *metric;
	char *label;
	uint64_t value;
};

struct readings {
	struct reading *items;
	size_t count, capacity;
};

struct series {
	char *labels;
	unsigned processes;
	ARRAY(struct tally) tallies;
	struct readings readings; // A gauge is the sum over its processes.
};

struct member {
	struct series *series;
	struct readings gauges;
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

	struct kept_episode {
		const struct episode_type *type;
		uint32_t pid;
		uint64_t duration_ns;
		char *json;
	} episodes[STATISTICS_KEPT_EPISODES];
	uint64_t episodes_begin, episodes_end; // Counting from the first ever.
	size_t episode_bytes, max_routes;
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

static void drop_oldest_episode(struct statistics *statistics)
{
	char *json =
		statistics->episodes[statistics->episodes_begin++ % STATISTICS_KEPT_EPISODES].json;
	statistics->episode_bytes -= strlen(json);
	free(json);
}

static uint64_t *reading_of(struct readings *readings, const struct metric *metric,
			    const char *label)
{
	size_t labels = 0;
	array_for_each(reading, readings) {
		if (reading->metric == metric && strcmp(reading->label, label) == 0)
			return &reading->value;
		labels += reading->metric == metric;
	}
	if (labels >= STATISTICS_MAX_LABELS && strcmp(label, OTHER_LABEL) != 0)
		return reading_of(readings, metric, OTHER_LABEL);
	*array_add(readings) = (struct reading){ metric, must_strdup(label), 0 };
	return &readings->items[readings->count - 1].value;
}

static void readings_deinit(struct readings *readings)
{
	array_deinit_freeing_member(readings, label);
}

static struct tally *tally_of(struct series *series, const struct episode_type *type)
{
	array_for_each(tally, &series->tallies)
		if (tally->type == type)
			return tally;
	array_add(&series->tallies)->type = type;
	return &series->tallies.items[series->tallies.count - 1];
}

static struct tally *tally_of_route(struct series *series, const struct episode_type *type,
				    const char *method, const char *route, size_t limit)
{
	size_t routes = 0;
	array_for_each(tally, &series->tallies) {
		if (tally->type == type && strcmp(tally->route, route) == 0 &&
		    strcmp(tally->method, method) == 0)
			return tally;
		routes += tally->type == type;
	}
	if (routes >= limit)
		return tally_of_route(series, type, OTHER_LABEL, OTHER_LABEL, SIZE_MAX);
	struct tally *tally = array_add(&series->tallies);
	*tally = (struct tally){ type, must_strdup(method), .route = must_strdup(route) };
	return tally;
}

static void leave_series(struct statistics *statistics, struct member *member)
{
	array_for_each(gauge, &member->gauges)
		*reading_of(&member->series->readings, gauge->metric, gauge->label) -= gauge->value;
	if (--member->series->processes)
		return;
	array_keep(series, &statistics->series, *series != member->series);
	readings_deinit(&member->series->readings);
	array_for_each(tally, &member->series->tallies)
		free_all(tally->method, tally->route);
	array_deinit(&member->series->tallies);
	free_all(member->series->labels, member->series);
}

void statistics_destroy(struct statistics *statistics)
{
	if (!statistics)
		return;
	map_for_each(slot, &statistics->members) {
		leave_series(statistics, slot->value);
		readings_deinit(&((struct member *)slot->value)->gauges);
	}
	map_deinit_freeing(&statistics->members);
	array_deinit(&statistics->series);
	array_deinit_freeing_member(&statistics->losses, labels);
	while (statistics->episodes_begin < statistics->episodes_end)
		drop_oldest_episode(statistics);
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
	for_each_analysis(analysis)
		for (const struct metric *metric = analysis->metrics; metric && metric->name;
		     metric++)
			for (const char *const *label = metric->label_values; label && *label;
			     label++)
				reading_of(&series->readings, metric, *label);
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
	if (member) {
		leave_series(statistics, member);
	} else {
		member = must_new(struct member);
		must_put(&statistics->members, serial, member);
	}
	member->series = series;
	array_for_each(gauge, &member->gauges)
		*reading_of(&series->readings, gauge->metric, gauge->label) += gauge->value;
}

void statistics_forget(struct statistics *statistics, uint64_t serial)
{
	SCOPED_LOCK(&statistics->lock);
	scoped_free struct member *member = map_remove(&statistics->members, serial);
	if (!member)
		return;
	leave_series(statistics, member);
	readings_deinit(&member->gauges);
}

void statistics_add_metric(struct statistics *statistics, const struct metric *metric,
			   uint64_t serial, const char *label, uint64_t value)
{
	// A target chooses the label, so it is cut, and made valid before two are told apart.
	struct short_text name = text_printable(label);
	SCOPED_LOCK(&statistics->lock);
	struct member *member = map_get(&statistics->members, serial);
	if (!member)
		return;
	uint64_t *own =
		metric->gauge ? reading_of(&member->gauges, metric, name.text) : &(uint64_t){ 0 };
	*reading_of(&member->series->readings, metric, name.text) += value - *own;
	*own = value;
}

static void count_episode(struct tally *tally, const struct episode *episode)
{
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds_us); i++)
		tally->buckets[i] += episode->duration_ns <= bucket_bounds_us[i] * NS_PER_US;
	tally->count++;
	tally->total_ns += episode->duration_ns;
	for (size_t i = 0; i < CAUSE_COUNT; i++)
		tally->causes_ns[i] += episode->causes_ns[i];
}

void statistics_limit_routes(struct statistics *statistics, size_t count)
{
	SCOPED_LOCK(&statistics->lock);
	statistics->max_routes = count;
}

static void count_by_route(struct statistics *statistics, const struct episode *episode)
{
	SCOPED_LOCK(&statistics->lock);
	struct member *member = map_get(&statistics->members, episode->process->serial);
	if (member && statistics->max_routes)
		count_episode(tally_of_route(member->series, episode->type,
					     text_printable(episode->method).text,
					     text_printable(episode->route).text,
					     statistics->max_routes),
			      episode);
}

void statistics_add_episode(struct statistics *statistics, const struct episode *episode)
{
	if (episode->type->by_route)
		return count_by_route(statistics, episode);
	scoped_buffer struct buffer json = { 0 };
	episode->type->put_json(&(struct json){ .out = &json }, NULL, episode, false);

	SCOPED_LOCK(&statistics->lock);
	struct member *member = map_get(&statistics->members, episode->process->serial);
	if (member)
		count_episode(tally_of(member->series, episode->type), episode);
	while (statistics->episodes_end - statistics->episodes_begin == STATISTICS_KEPT_EPISODES ||
	       statistics->episode_bytes > MAX_KEPT_BYTES)
		drop_oldest_episode(statistics);
	char *text = must_strdup(buffer_text(&json));
	statistics->episodes[statistics->episodes_end++ % STATISTICS_KEPT_EPISODES] =
		(struct kept_episode){ episode->type, episode->process->pid, episode->duration_ns,
				       text };
	statistics->episode_bytes += strlen(text);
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

void statistics_append_episodes(struct statistics *statistics, const char *type_name, uint32_t pid,
				uint64_t longer_than_ns, struct buffer *out)
{
	struct json list = { .out = out };
	json_open(&list, NULL, '[');
	SCOPED_LOCK(&statistics->lock);
	for (uint64_t i = statistics->episodes_begin; i < statistics->episodes_end; i++) {
		const struct kept_episode *episode =
			&statistics->episodes[i % STATISTICS_KEPT_EPISODES];
		if ((pid && episode->pid != pid) || episode->duration_ns <= longer_than_ns ||
		    strcmp(episode->type->name, type_name) != 0)
			continue;
		if (list.has_member)
			json_break_line(&list);
		json_put_raw(&list, NULL, episode->json);
	}
	json_close(&list, "]\n");
}

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

static void append_histogram(struct buffer *out, const char *name, const char *labels,
			     const struct tally *tally)
{
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds_us); i++)
		buffer_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels,
			      seconds(bucket_bounds_us[i] * NS_PER_US), tally->buckets[i]);
	buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, tally->count);
	buffer_printf(out, "%s_sum{%s} %.9f\n", name, labels, seconds(tally->total_ns));
	buffer_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, tally->count);
}

// Routes are many, so theirs appear only once they have a cause.
static void append_causes(struct buffer *out, const char *name, const char *labels,
			  const struct tally *tally)
{
	for_each_cause(cause, tally->type->causes)
		if (!tally->route || tally->causes_ns[cause])
			buffer_printf(out, "%s{%s,cause=\"%s\"} %.9f\n", name, labels,
				      causes[cause].name, seconds(tally->causes_ns[cause]));
}

static void append_family(struct buffer *out, struct statistics *statistics,
			  const struct episode_type *type, const char *name,
			  void (*append)(struct buffer *, const char *, const char *,
					 const struct tally *))
{
	scoped_buffer struct buffer labels = { 0 };
	array_for_each(series, &statistics->series) {
		if (!type->by_route)
			tally_of(*series, type);
		array_for_each(tally, &(*series)->tallies) {
			if (tally->type != type)
				continue;
			labels.size = 0;
			buffer_puts(&labels, (*series)->labels);
			if (tally->route) {
				metric_append_label(&labels, "method", span_of(tally->method));
				metric_append_label(&labels, "route", span_of(tally->route));
			}
			append(out, name, buffer_text(&labels), tally);
		}
	}
}

static void append_tallies(struct buffer *out, struct statistics *statistics,
			   const struct episode_type *type)
{
	if (type->by_route && !statistics->max_routes)
		return;
	struct short_text name = text_format("%s_seconds", type->metric);
	metric_append_header(out, name.text, "histogram", type->length_help);
	append_family(out, statistics, type, name.text, append_histogram);
	name = text_format("%s_cause_seconds_total", type->metric);
	metric_append_header(out, name.text, "counter", type->causes_help);
	append_family(out, statistics, type, name.text, append_causes);
}

static void append_readings(struct buffer *out, struct series *series, const struct metric *metric)
{
	array_for_each(reading, &series->readings) {
		if (reading->metric != metric || (metric->gauge && !reading->value))
			continue;
		buffer_printf(out, "%s{%s", metric->name, series->labels);
		if (metric->label)
			metric_append_label(out, metric->label, span_of(reading->label));
		if (metric->seconds)
			buffer_printf(out, "} %.9f\n", seconds(reading->value));
		else
			buffer_printf(out, "} %" PRIu64 "\n", reading->value);
	}
}

void statistics_append_metrics(struct statistics *statistics, struct buffer *out)
{
	SCOPED_LOCK(&statistics->lock);
	for_each_analysis(analysis) {
		if (analysis->episodes)
			append_tallies(out, statistics, analysis->episodes);
		for (const struct metric *metric = analysis->metrics; metric && metric->name;
		     metric++) {
			metric_append_header(out, metric->name, metric->gauge ? "gauge" : "counter",
					     metric->help);
			array_for_each(series, &statistics->series)
				append_readings(out, *series, metric);
		}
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
