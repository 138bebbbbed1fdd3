#include "collector/output/html/lanes.h"

#define MAX_LANES 128
#define MAX_STEPS 2000
#define MAX_SPANS 40000 // Of all threads, and as many again of the CPUs.

// Of the spans in a row that start within one step, only the first and any long one are kept.
struct row {
	struct json *json;
	uint64_t origin_ns, step_ns;
	uint64_t next_ns;
};

static void add_span(struct row *row, uint64_t start_ns, uint64_t end_ns, uint32_t first,
		     uint32_t second)
{
	if (start_ns < row->next_ns && end_ns - start_ns < row->step_ns)
		return;
	json_put_numbers(row->json, start_ns - row->origin_ns, end_ns - start_ns, first, second);
	row->next_ns = start_ns + row->step_ns;
}

static void put_thread(struct row row, const struct episode_lane *lane)
{
	json_open(row.json, NULL, '{');
	json_put_number(row.json, "tid", lane->tid);
	json_put_number(row.json, "gc", lane->leading);
	json_put_text(row.json, "name", lane->name);
	json_for_each(row.json, "spans", span, &lane->spans)
		add_span(&row, span->start_ns, span->end_ns, span->state, span->cpu);
	json_close(row.json, "}");
}

static void put_cpus(struct row row, const struct episode *episode)
{
	json_open(row.json, "cpus", '[');
	array_for_each(span, &episode->cpus) {
		bool first = span == episode->cpus.items;
		if (first || span->cpu != span[-1].cpu) {
			json_close(row.json, first ? "" : "]}");
			json_open(row.json, NULL, '{');
			json_put_number(row.json, "cpu", span->cpu);
			json_open(row.json, "spans", '[');
			row.next_ns = 0;
		}
		add_span(&row, span->start_ns, span->end_ns, span->pid, span->tid);
	}
	json_close(row.json, episode->cpus.count ? "]}]" : "]");
}

static void put_process_names(struct json *json, const struct episode *episode)
{
	scoped(map_deinit) struct map seen = { 0 };
	json_open(json, "names", '{');
	array_for_each(span, &episode->cpus) {
		if (!map_get(&seen, span->pid))
			json_put_text(json, text_format("%u", span->pid).text, span->name);
		must_put(&seen, span->pid, MAP_VALUE(1));
	}
	json_close(json, "}");
}

void html_append_lanes(struct buffer *out, const struct episode *episode)
{
	size_t count = min_u64(episode->lanes.count, MAX_LANES);
	uint64_t steps = min_u64(MAX_SPANS / max_u64(count, 1), MAX_STEPS);
	struct json *json = &(struct json){ .out = out, .style = JSON_TIGHT };
	struct row row = { json, episode->start_ns, episode->duration_ns / steps + 1, 0 };
	json_open(json, NULL, '{');
	json_put_number(json, "omitted", episode->lanes.count - count);
	json_open(json, "threads", '[');
	for (size_t i = 0; i < count; i++)
		put_thread(row, &episode->lanes.items[i]);
	json_close(json, "]");
	put_cpus(row, episode);
	put_process_names(json, episode);
	json_for_each(json, "path", span, &episode->critical_path)
		add_span(&row, span->start_ns, span->end_ns, span->cause, span->tid);
	json_close(json, "}");
}
