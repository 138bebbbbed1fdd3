#include "collector/agent/actions/snapshot_gaps.h"

#include "collector/base/text.h"
#include "collector/http/json_tree.h"
#include "collector/store/flight/shares.h"
#include "collector/store/segments.h"

#define REASON_RING_FULL "ring_full"
#define REASON_BEHIND "behind"

struct loss_reader {
	struct sink sink;
	const struct snapshot_wish *wishes;
	size_t count;
};

static uint64_t number_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

static json_t *gap_like(json_t *missing, const struct loss *loss)
{
	for (size_t i = 0; i < json_array_size(missing); i++) {
		json_t *gap = json_array_get(missing, i);
		if (span_equals(loss->source, json_member_text(gap, "source")) &&
		    span_equals(loss->reason, json_member_text(gap, "reason")))
			return gap;
	}
	json_t *gap = must(json_pack("{ss# ss# sI sn}", "source", loss->source.data,
				     (int)loss->source.size, "reason", loss->reason.data,
				     (int)loss->reason.size, "from_ns", (json_int_t)loss->from_ns,
				     "events"));
	json_array_append_new(missing, gap);
	return gap;
}

// A count of 0 is unknown.
static void add_gap(json_t *summary, const struct loss *loss)
{
	json_t *gap = gap_like(json_object_get(summary, "missing"), loss);
	set_number(gap, "from_ns", min_u64(number_of(gap, "from_ns"), loss->from_ns));
	set_number(gap, "to_ns", max_u64(number_of(gap, "to_ns"), loss->to_ns));
	if (loss->count)
		set_number(gap, "events", number_of(gap, "events") + loss->count);
}

static struct error *read_loss(struct sink *sink, const struct record *record)
{
	const struct loss_reader *reader = CONTAINER_OF(sink, struct loss_reader, sink);
	struct loss loss;
	if (record_kind(record) != RECORD_LOSS || !builtin_decode(record, &loss))
		return NULL;
	for (size_t i = 0; i < reader->count; i++) {
		const struct flight_claim *cause = reader->wishes[i].cause;
		if (cause->pid && record->pid && record->pid != cause->pid)
			continue;
		add_gap(reader->wishes[i].summary, &loss);
		// Other losses came before the rule saw its cause.
		if (cause->pid && record->pid && span_equals(loss.reason, FLIGHT_LOSS_REASON) &&
		    loss.from_ns <= cause->to_ns && loss.to_ns >= cause->from_ns)
			json_object_set_new(reader->wishes[i].summary, "holds_cause", json_false());
	}
	return NULL;
}

static void describe_ends(const struct trace *origin, uint64_t window_ns,
			  const struct flight_hold *hold, const struct snapshot_wish *wish)
{
	const struct flight_claim *cause = wish->cause;
	uint64_t from_ns = hold->segments[0].start_ns;
	bool has_start = hold->gone_ns < cause->from_ns;
	set_number(wish->summary, "from_ns", from_ns);
	set_number(wish->summary, "to_ns", hold->segments[hold->count - 1].end_ns);
	json_object_set_new(wish->summary, "holds_cause",
			    json_boolean(has_start && hold->reached_ns >= cause->to_ns));
	json_object_set_new(wish->summary, "missing", json_array());

	uint64_t wanted_ns = max_u64(sub_or_zero(cause->to_ns, window_ns), origin->start_ns);
	struct span source = span_of(FLIGHT_LOSS_SOURCE);
	if (!has_start || hold->crowded_out_ns > wanted_ns)
		add_gap(wish->summary,
			&(struct loss){ 0, min_u64(wanted_ns, cause->from_ns), from_ns, source,
					span_of(REASON_RING_FULL) });
	if (hold->reached_ns < wish->until_ns)
		add_gap(wish->summary, &(struct loss){ 0, hold->reached_ns, wish->until_ns, source,
						       span_of(REASON_BEHIND) });
}

struct error *snapshot_describe(const struct trace *origin, uint64_t window_ns,
				const struct flight_hold *hold, const struct snapshot_wish *wishes,
				size_t count)
{
	for (size_t i = 0; i < count; i++)
		describe_ends(origin, window_ns, hold, &wishes[i]);
	struct loss_reader reader = {
		{ .write = read_loss,
		  .unwanted_channels = CHANNEL_RUNTIME | CHANNEL_SAMPLES | CHANNEL_SCHEDULING },
		wishes,
		count,
	};
	return segments_read(origin, hold->segments, hold->count, &reader.sink);
}

char *snapshot_lack(const json_t *summary)
{
	scoped_buffer struct buffer text = { 0 };
	if (json_is_false(json_object_get(summary, "holds_cause")))
		buffer_puts(&text, "its cause");
	uint64_t shed = 0;
	const json_t *missing = json_object_get(summary, "missing");
	for (size_t i = 0; i < json_array_size(missing); i++) {
		const json_t *gap = json_array_get(missing, i);
		const char *reason = json_member_text(gap, "reason");
		if (strcmp(reason, FLIGHT_LOSS_REASON) == 0)
			shed += number_of(gap, "events");
		bool behind = strcmp(reason, REASON_BEHIND) == 0;
		if (!behind && strcmp(reason, REASON_RING_FULL) != 0)
			continue;
		struct short_text length = text_duration(
			sub_or_zero(number_of(gap, "to_ns"), number_of(gap, "from_ns")));
		buffer_printf(&text, "%sits %s %s, which the %s", text.size ? ", and " : "",
			      behind ? "last" : "first", length.text,
			      behind ? "recording had not reached" : "ring no longer had");
	}
	if (shed)
		buffer_printf(&text, "%s%s for which flight_recorder.max_size had no room",
			      text.size ? ", and " : "", text_counted(shed, "event").text);
	return text.size ? must_strdup(buffer_text(&text)) : NULL;
}
