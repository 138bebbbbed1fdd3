#include "collector/agent/actions/snapshot_gaps.h"

#include "collector/agent/actions/snapshot_memory.h"
#include "collector/base/text.h"
#include "collector/output/review.h"
#include "collector/store/flight/shares.h"
#include "collector/store/segments.h"

#define REASON_RING_FULL "ring_full"
#define REASON_BEHIND "behind"
#define MAX_FINDINGS 20
#define REVIEWED_BYTES (4 * MIB) // Other snapshots wait meanwhile.

struct reader {
	struct sink sink;
	struct sink *analyses;
	struct snapshot_extent **extents;
	size_t count;
};

void snapshot_extent_deinit(struct snapshot_extent *extent)
{
	array_for_each(gap, &extent->missing)
		free_all(gap->source, gap->reason);
	array_deinit(&extent->missing);
	finding_list_deinit(&extent->findings);
	free(take_ptr(&extent->memory_json));
}

static void add_gap(struct snapshot_extent *extent, const struct loss *loss)
{
	array_for_each(gap, &extent->missing) {
		if (span_equals(loss->source, gap->source) &&
		    span_equals(loss->reason, gap->reason)) {
			gap->from_ns = min_u64(gap->from_ns, loss->from_ns);
			gap->to_ns = max_u64(gap->to_ns, loss->to_ns);
			gap->events += loss->count;
			return;
		}
	}
	*array_add(&extent->missing) =
		(struct snapshot_gap){ must_span_dup(loss->source), must_span_dup(loss->reason),
				       loss->from_ns, loss->to_ns, loss->count };
}

static struct error *read_loss(struct sink *sink, const struct record *record)
{
	const struct reader *reader = CONTAINER_OF(sink, struct reader, sink);
	struct loss loss;
	if (record_kind(record) != RECORD_LOSS || !builtin_decode(record, &loss))
		return NULL;
	for (size_t i = 0; i < reader->count; i++) {
		const struct flight_claim *cause = reader->extents[i]->cause;
		if (cause->pid && record->pid && record->pid != cause->pid)
			continue;
		add_gap(reader->extents[i], &loss);
		// Only the ring can lose the cause: the rule saw it after any other loss.
		if (cause->pid && record->pid && span_equals(loss.reason, FLIGHT_LOSS_REASON) &&
		    loss.from_ns <= cause->to_ns && loss.to_ns >= cause->from_ns)
			reader->extents[i]->holds_cause = false;
	}
	return NULL;
}

// Analysing a process that floods the ring would delay the snapshots of the others.
static bool is_of_interest(const struct reader *reader, const struct record *record)
{
	enum stored_channel channel = record_properties(record)->channel;
	bool wanted = channel != STORED_CHANNEL_RUNTIME && channel != STORED_CHANNEL_SAMPLES;
	for (size_t i = 0; !wanted && i < reader->count; i++) {
		uint32_t pid = reader->extents[i]->cause->pid;
		wanted = !pid || pid == record->pid;
	}
	return wanted;
}

static struct error *read_record(struct sink *sink, const struct record *record)
{
	const struct reader *reader = CONTAINER_OF(sink, struct reader, sink);
	return is_of_interest(reader, record) ? reader->analyses->write(reader->analyses, record)
					      : NULL;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	return sink_advance(CONTAINER_OF(sink, struct reader, sink)->analyses, time_ns);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	return sink_finish(CONTAINER_OF(sink, struct reader, sink)->analyses, end_ns);
}

static void describe_ends(const struct trace *origin, uint64_t window_ns,
			  const struct flight_hold *hold, struct snapshot_extent *extent)
{
	const struct flight_claim *cause = extent->cause;
	uint64_t from_ns = hold->segments[0].start_ns;
	bool has_start = hold->gone_ns < cause->from_ns;
	extent->from_ns = from_ns;
	extent->to_ns = hold->segments[hold->count - 1].end_ns;
	extent->holds_cause = has_start && hold->reached_ns >= cause->to_ns;
	snapshot_extent_deinit(extent); // It may have been in an earlier batch.

	uint64_t wanted_ns = max_u64(sub_or_zero(cause->to_ns, window_ns), origin->start_ns);
	struct span source = span_of(FLIGHT_LOSS_SOURCE);
	if (!has_start || hold->crowded_out_ns > wanted_ns)
		add_gap(extent, &(struct loss){ 0, min_u64(wanted_ns, cause->from_ns), from_ns,
						source, span_of(REASON_RING_FULL) });
	if (hold->reached_ns < extent->until_ns)
		add_gap(extent, &(struct loss){ 0, hold->reached_ns, extent->until_ns, source,
						span_of(REASON_BEHIND) });
}

static void take_findings(struct snapshot_extent *extent, const struct finding_list *all)
{
	array_for_each(finding, all)
		if ((!extent->cause->pid || finding->pid == extent->cause->pid) &&
		    extent->findings.count < MAX_FINDINGS)
			finding_list_add(&extent->findings, finding);
}

static struct error *read_losses(const struct trace *origin, const struct flight_hold *hold,
				 struct snapshot_extent **extents, size_t count)
{
	scoped(segments_reading_deinit) struct segments_reading reading = { 0 };
	TRY(segments_reading_init(&reading, origin, hold->segments, hold->count, false));
	struct reader reader = { { .write = read_loss }, NULL, extents, count };
	return replay_run(reading.replay, &reader.sink);
}

static struct error *read_findings(const struct trace *origin, const struct flight_hold *hold,
				   struct snapshot_extent **extents, size_t count)
{
	size_t first = hold->count - 1;
	for (size_t size = hold->segments[first].bytes.size;
	     first && (size += hold->segments[first - 1].bytes.size) <= REVIEWED_BYTES;)
		first--;
	scoped(segments_reading_deinit) struct segments_reading reading = { 0 };
	TRY(segments_reading_init(&reading, origin, hold->segments + first, hold->count - first,
				  true));
	struct review *review = review_create(replay_trace(reading.replay), 0);
	struct reader reader = { { .write = read_record, .advance = advance, .finish = finish },
				 review->analyses,
				 extents,
				 count };
	struct error *err = replay_run(reading.replay, &reader.sink);
	finding_list_rank(&review->findings);
	for (size_t i = 0; i < count; i++)
		take_findings(extents[i], &review->findings);
	review_destroy(review);
	return err;
}

struct error *snapshot_describe(const struct trace *origin, uint64_t window_ns,
				const struct flight_hold *hold, struct snapshot_extent **extents,
				size_t count)
{
	for (size_t i = 0; i < count; i++)
		describe_ends(origin, window_ns, hold, extents[i]);
	TRY(read_losses(origin, hold, extents, count));
	for (size_t i = 0; i < count; i++)
		if (extents[i]->wants_memory)
			TRY(snapshot_describe_memory(origin, hold, extents[i]->cause,
						     &extents[i]->memory_json));
	return read_findings(origin, hold, extents, count);
}

void snapshot_extent_put_json(struct json *json, const struct snapshot_extent *extent)
{
	json_put_number(json, "from_ns", extent->from_ns);
	json_put_number(json, "to_ns", extent->to_ns);
	json_put_boolean(json, "holds_cause", extent->holds_cause);
	json_for_each_object(json, "missing", gap, &extent->missing) {
		json_put_text(json, "source", gap->source);
		json_put_text(json, "reason", gap->reason);
		json_put_number(json, "from_ns", gap->from_ns);
		json_put_known(json, "events", gap->events, gap->events);
		json_put_number(json, "to_ns", gap->to_ns);
	}
	json_for_each(json, "findings", finding, &extent->findings)
		finding_put_json(json, NULL, finding);
	if (extent->wants_memory)
		json_put_raw(json, "memory", extent->memory_json);
}

void snapshot_append_lack(struct buffer *text, const struct snapshot_extent *extent)
{
	if (!extent->holds_cause)
		buffer_puts(text, "its cause");
	uint64_t shed = 0;
	array_for_each(gap, &extent->missing) {
		if (strcmp(gap->reason, FLIGHT_LOSS_REASON) == 0)
			shed += gap->events;
		bool behind = strcmp(gap->reason, REASON_BEHIND) == 0;
		if (behind || strcmp(gap->reason, REASON_RING_FULL) == 0)
			buffer_printf(text, "%sits %s %s, which the %s", text->size ? ", and " : "",
				      behind ? "last" : "first",
				      text_duration(sub_or_zero(gap->to_ns, gap->from_ns)).text,
				      behind ? "recording had not reached" : "ring no longer had");
	}
	if (shed)
		buffer_printf(text, "%s%s for which flight_recorder.max_size had no room",
			      text->size ? ", and " : "", text_counted(shed, "event").text);
}
