#include "collector/output/html/lanes.h"

#include <inttypes.h>

#include "collector/base/text.h"

#define MAX_LANES 128
#define MAX_STEPS 2000
#define MAX_SPANS 40000 // Of all threads, and as many again of the CPUs.

// Of the spans in a row that start within one step, only the first and any long one are kept.
struct row {
	struct buffer *out;
	uint64_t origin_ns, step_ns;
	uint64_t next_ns;
};

static void add_span(struct row *row, uint64_t start_ns, uint64_t end_ns, uint32_t first,
		     uint32_t second)
{
	if (start_ns < row->next_ns && end_ns - start_ns < row->step_ns)
		return;
	buffer_printf(row->out, "%s%" PRIu64 ",%" PRIu64 ",%u,%u", row->next_ns ? "," : "",
		      start_ns - row->origin_ns, end_ns - start_ns, first, second);
	row->next_ns = start_ns + row->step_ns;
}

static void append_threads(struct row empty, const struct pause *pause, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct pause_lane *lane = &pause->lanes.items[i];
		buffer_printf(empty.out, "%s{\"tid\":%u,\"gc\":%d,\"name\":", i ? "," : "",
			      lane->tid, lane->gc_thread);
		text_append_json(empty.out, span_of(lane->name));
		buffer_puts(empty.out, ",\"spans\":[");
		struct row row = empty;
		array_for_each(span, &lane->spans)
			add_span(&row, span->start_ns, span->end_ns, span->state, span->cpu);
		buffer_puts(empty.out, "]}");
	}
}

static void append_cpus(struct row empty, const struct pause *pause)
{
	struct row row = empty;
	array_for_each(span, &pause->cpus) {
		bool first = span == pause->cpus.items;
		if (first || span->cpu != span[-1].cpu) {
			buffer_printf(row.out, "%s{\"cpu\":%u,\"spans\":[", first ? "" : "]},",
				      span->cpu);
			row = empty;
		}
		add_span(&row, span->start_ns, span->end_ns, span->pid, span->tid);
	}
	buffer_puts(row.out, pause->cpus.count ? "]}" : "");
}

static void append_process_names(struct buffer *out, const struct pause *pause)
{
	scoped(map_deinit) struct map seen = { 0 };
	array_for_each(span, &pause->cpus) {
		if (map_get(&seen, span->pid))
			continue;
		buffer_printf(out, "%s\"%u\":", seen.count ? "," : "", span->pid);
		text_append_json(out, span_of(span->name));
		must_put(&seen, span->pid, MAP_VALUE(1));
	}
}

void html_append_lanes(struct buffer *out, const struct pause *pause)
{
	size_t count = min_u64(pause->lanes.count, MAX_LANES);
	uint64_t steps = min_u64(MAX_SPANS / max_u64(count, 1), MAX_STEPS);
	struct row row = { out, pause->start_ns, pause->duration_ns / steps + 1, 0 };
	buffer_printf(out, "{\"omitted\":%zu,\"threads\":[", pause->lanes.count - count);
	append_threads(row, pause, count);
	buffer_puts(out, "],\"cpus\":[");
	append_cpus(row, pause);
	buffer_puts(out, "],\"names\":{");
	append_process_names(out, pause);
	buffer_puts(out, "},\"path\":[");
	array_for_each(span, &pause->critical_path)
		add_span(&row, span->start_ns, span->end_ns, span->cause, span->tid);
	buffer_puts(out, "]}");
}
