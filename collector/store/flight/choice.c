// The owners that hold most of the ring lose their oldest events first. That is max-min fairness:
// an owner that needs little keeps all of it, and the others get equal parts of the rest.
#include "collector/store/flight/choice.h"

// Thinning a segment costs as much as writing it did, so it must free at least 1/8 of it.
#define LEAST_GAIN 8
// Events this new may still turn out to be a cause: a rule fires, and claims it, a little later.
#define UNJUDGED_NS (500 * NS_PER_MS)

// Of an owner's events in a segment; the lowest go first.
enum worth {
	WORTH_PLAIN,
	WORTH_CONTEXT, // Just before a cause of its own, or during another's.
	WORTH_UNJUDGED,
	WORTH_CAUSE,
};

struct choice {
	const struct ring *ring;
	struct map totals;
	uint64_t *history_from_ns; // For each claim.
	enum worth dearest_to_shed;
};

static bool holds_cause(const struct nettrace_segment *segment, const struct flight_claim *claim)
{
	return segment->start_ns <= claim->to_ns && segment->end_ns >= claim->from_ns;
}

// Where the history that is kept for a claim begins. All claims share a quarter of the ring for it.
static uint64_t history_from(const struct ring *ring, const struct flight_claim *claim)
{
	uint64_t from_ns = claim->from_ns, room = ring->max_size / 4 / ring->claims.count;
	for (size_t i = ring->entries.count; i-- && room;) {
		const struct ring_entry *entry = &ring->entries.items[i];
		if (entry->segment.end_ns >= claim->from_ns)
			continue;
		from_ns = entry->segment.start_ns;
		room = sub_or_zero(room, shares_of(&entry->shares, claim->pid));
	}
	return from_ns;
}

static bool is_unjudged(const struct ring *ring, const struct nettrace_segment *segment)
{
	return segment->end_ns + UNJUDGED_NS >
	       ring->entries.items[ring->entries.count - 1].segment.end_ns;
}

// The highest worth that may be thinned out. Rather than lose a cause or an unjudged event, the
// oldest segment is dropped whole, unless that holds a cause or those take too much of the ring.
static enum worth dearest_to_shed(const struct ring *ring)
{
	uint64_t unjudged = 0, causes = 0;
	array_for_each(entry, &ring->entries) {
		bool cause = false;
		array_for_each(claim, &ring->claims)
			cause |= holds_cause(&entry->segment, *claim);
		if (cause && entry == ring->entries.items)
			return WORTH_CAUSE;
		causes += cause ? entry->segment.bytes.size : 0;
		unjudged += is_unjudged(ring, &entry->segment) ? entry->segment.bytes.size : 0;
	}
	if (causes > ring->max_size / 2)
		return WORTH_CAUSE;
	return unjudged > ring->max_size / 4 ? WORTH_UNJUDGED : WORTH_CONTEXT;
}

static enum worth worth_of(const struct choice *choice, const struct nettrace_segment *segment,
			   uint32_t owner)
{
	const struct ring *ring = choice->ring;
	bool context = false;
	for (size_t i = 0; i < ring->claims.count; i++) {
		const struct flight_claim *claim = ring->claims.items[i];
		bool own = claim->pid == owner;
		if (own && holds_cause(segment, claim))
			return WORTH_CAUSE;
		context |= own ? segment->start_ns >= choice->history_from_ns[i] &&
					   segment->start_ns <= claim->to_ns
			       : holds_cause(segment, claim);
	}
	if (is_unjudged(ring, segment))
		return WORTH_UNJUDGED;
	return context ? WORTH_CONTEXT : WORTH_PLAIN;
}

static bool choose_in(const struct choice *choice, const struct ring_entry *entry,
		      uint64_t least_total, enum worth worth, struct id_list *owners)
{
	uint64_t gain = 0;
	owners->count = 0;
	map_for_each(slot, &entry->shares) {
		uint32_t owner = (uint32_t)slot->key;
		if (shares_of(&choice->totals, owner) < least_total ||
		    worth_of(choice, &entry->segment, owner) > worth)
			continue;
		*array_add(owners) = owner;
		gain += MAP_NUMBER(slot->value);
	}
	return gain * LEAST_GAIN >= entry->segment.bytes.size;
}

// Among the owners that hold at least `least_total` of the ring.
static bool choose_among(const struct choice *choice, uint64_t least_total, size_t *index,
			 struct id_list *owners)
{
	const struct ring *ring = choice->ring;
	for (enum worth worth = WORTH_PLAIN; worth <= choice->dearest_to_shed; worth++)
		for (*index = 0; *index < ring->entries.count; ++*index)
			if (choose_in(choice, &ring->entries.items[*index], least_total, worth,
				      owners))
				return true;
	return false;
}

bool ring_choose(const struct ring *ring, size_t *index, struct id_list *owners)
{
	struct choice choice = { .ring = ring, .dearest_to_shed = dearest_to_shed(ring) };
	uint64_t size = 0, owned = 0, largest = 0;
	array_for_each(entry, &ring->entries) {
		size += entry->segment.bytes.size;
		map_for_each(slot, &entry->shares)
			shares_add(&choice.totals, (uint32_t)slot->key, MAP_NUMBER(slot->value));
	}
	map_for_each(slot, &choice.totals) {
		owned += MAP_NUMBER(slot->value);
		largest = max_u64(largest, MAP_NUMBER(slot->value));
	}
	bool oldest_is_claimed = false;
	choice.history_from_ns = must_new_array(uint64_t, ring->claims.count);
	for (size_t i = 0; i < ring->claims.count; i++) {
		choice.history_from_ns[i] = history_from(ring, ring->claims.items[i]);
		oldest_is_claimed |=
			choice.history_from_ns[i] <= ring->entries.items[0].segment.end_ns;
	}
	// Once bytes without an owner fill a quarter of the ring, only dropping segments helps.
	bool chosen = sub_or_zero(size, owned) < ring->max_size / 4 &&
		      (choose_among(&choice, largest / 4 * 3, index, owners) ||
		       (oldest_is_claimed && choose_among(&choice, 0, index, owners)));
	free(choice.history_from_ns);
	map_deinit(&choice.totals);
	return chosen;
}
