#include "collector/store/flight/flight.h"

#include <sys/mman.h>

#include "collector/base/lock.h"
#include "collector/store/flight/choice.h"

#define SEGMENTS_IN_RING 8
#define MAX_SEGMENT_NS (15 * NS_PER_S)
#define MAX_SEGMENT_SIZE (2 * MIB)

// A mapping of its own: in the heap, months of segments of all sizes would leave holes.
struct stored_bytes {
	_Atomic unsigned references;
	uint8_t bytes[];
};

struct flight {
	struct sink sink;
	struct trace *trace;
	struct sink *writer;
	struct flight_options options;
	uint64_t segment_ns, segment_size;
	struct map open_shares; // Of the segment that is being written.
	bool has_grown;

	// Only the sink's thread changes the entries, and so reads them without the lock.
	pthread_mutex_t lock;
	pthread_cond_t advanced;
	struct ring ring;
	uint64_t size;
	uint64_t position_ns; // All before this time has been written.
	uint64_t cut_ns; // All before this time is in the ring.
	uint64_t gone_ns, crowded_out_ns, thinned_ns;
	bool cut_wanted;
	uint64_t wanted_window_ns, wanted_size; // 0 unless a resize is due.
};

static struct stored_bytes *stored_of(struct span bytes)
{
	return CONTAINER_OF(bytes.data, struct stored_bytes, bytes);
}

static struct span store(struct span bytes)
{
	struct stored_bytes *stored =
		mmap(NULL, sizeof(*stored) + bytes.size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (stored == MAP_FAILED)
		out_of_memory();
	stored->references = 1;
	return (struct span){ memcpy(stored->bytes, bytes.data, bytes.size), bytes.size };
}

static void release(struct span bytes)
{
	if (--stored_of(bytes)->references == 0)
		munmap(stored_of(bytes), sizeof(struct stored_bytes) + bytes.size);
}

static struct nettrace_segment *segment_at(const struct flight *flight, size_t index)
{
	return &flight->ring.entries.items[index].segment;
}

static uint64_t newest_end_ns(const struct flight *flight)
{
	return segment_at(flight, flight->ring.entries.count - 1)->end_ns;
}

static void empty_entry(struct flight *flight, struct ring_entry *entry)
{
	flight->size -= entry->segment.bytes.size;
	release(entry->segment.bytes);
	map_deinit(&entry->shares);
}

static void remove_entry(struct flight *flight, size_t index)
{
	empty_entry(flight, &flight->ring.entries.items[index]);
	array_remove(&flight->ring.entries, index, 1);
}

static void drop_oldest(struct flight *flight)
{
	flight->gone_ns = segment_at(flight, 0)->end_ns;
	remove_entry(flight, 0);
}

static void drop_expired(struct flight *flight)
{
	uint64_t wanted_ns = newest_end_ns(flight);
	array_for_each(claim, &flight->ring.claims)
		wanted_ns = min_u64(wanted_ns, (*claim)->to_ns);
	while (segment_at(flight, 0)->end_ns + flight->options.window_ns < wanted_ns)
		drop_oldest(flight);
}

static void keep_segment(void *context, const struct nettrace_segment *segment)
{
	struct flight *flight = context;
	struct ring_entry entry = { { segment->start_ns, segment->end_ns, store(segment->bytes) },
				    flight->open_shares };
	flight->open_shares = (struct map){ 0 };
	flight->has_grown = true;

	SCOPED_LOCK(&flight->lock);
	*array_add(&flight->ring.entries) = entry;
	flight->size += segment->bytes.size;
	drop_expired(flight);
}

// A flood leaves many small remainders, which would each repeat the same declarations.
static bool joins_earlier(const struct flight *flight, size_t index)
{
	const struct nettrace_segment *earlier = index ? segment_at(flight, index - 1) : NULL;
	return earlier && earlier->bytes.size <= flight->segment_size / 4 &&
	       segment_at(flight, index)->end_ns - earlier->start_ns <= flight->segment_ns;
}

static struct error *thin(struct flight *flight, size_t index, const struct id_list *owners,
			  bool *gained)
{
	struct ring_entry *entry = &flight->ring.entries.items[index];
	const struct nettrace_segment *earlier =
		joins_earlier(flight, index) ? segment_at(flight, index - 1) : NULL;
	scoped(thinned_deinit) struct thinned thinned = { 0 };
	TRY(shares_thin(flight->trace, earlier, &entry->segment, owners, &thinned));
	*gained = thinned.bytes.size &&
		  thinned.bytes.size <
			  entry->segment.bytes.size + (earlier ? earlier->bytes.size : 0);
	if (!*gained)
		return NULL;
	struct ring_entry fresh = { { (earlier ?: &entry->segment)->start_ns, entry->segment.end_ns,
				      store(buffer_span(&thinned.bytes)) },
				    thinned.shares };
	thinned.shares = (struct map){ 0 };
	array_for_each(loss, &thinned.losses)
		flight->options.on_loss(flight->options.context, loss);

	SCOPED_LOCK(&flight->lock);
	empty_entry(flight, entry);
	*entry = fresh;
	flight->size += fresh.segment.bytes.size;
	flight->thinned_ns = max_u64(flight->thinned_ns, fresh.segment.end_ns);
	if (earlier)
		remove_entry(flight, index - 1);
	return NULL;
}

static bool choose(struct flight *flight, size_t *index, struct id_list *owners)
{
	SCOPED_LOCK(&flight->lock);
	return ring_choose(&flight->ring, index, owners);
}

static void crowd_out_oldest(struct flight *flight)
{
	SCOPED_LOCK(&flight->lock);
	drop_oldest(flight);
	flight->crowded_out_ns = flight->gone_ns;
}

static struct error *fit(struct flight *flight)
{
	if (likely(!flight->has_grown))
		return NULL;
	flight->has_grown = false;
	struct error *err = NULL;
	struct id_list owners = { 0 };
	while (!err && flight->ring.entries.count > 1 && flight->size > flight->ring.max_size) {
		size_t index;
		bool gained = false;
		if (choose(flight, &index, &owners))
			err = thin(flight, index, &owners, &gained);
		if (!gained)
			crowd_out_oldest(flight);
	}
	array_deinit(&owners);
	return error_wrap(err, "making room in the flight recorder");
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct flight *flight = CONTAINER_OF(sink, struct flight, sink);
	TRY(shares_write(&flight->open_shares, flight->trace->model, flight->writer, record));
	return fit(flight);
}

static void set_bounds(struct flight *flight, uint64_t window_ns, uint64_t max_size)
{
	flight->options.window_ns = window_ns;
	flight->ring.max_size = max_size;
	flight->segment_ns = min_u64(window_ns / SEGMENTS_IN_RING + 1, MAX_SEGMENT_NS);
	flight->segment_size = min_u64(max_size / SEGMENTS_IN_RING, MAX_SEGMENT_SIZE);
	nettrace_sink_limit_segments(flight->writer, flight->segment_ns, flight->segment_size);
}

static void resize_if_wanted(struct flight *flight)
{
	SCOPED_LOCK(&flight->lock);
	if (!flight->wanted_size)
		return;
	set_bounds(flight, flight->wanted_window_ns, flight->wanted_size);
	flight->wanted_size = 0;
	flight->has_grown = true; // So that it is fitted.
}

static bool cut_is_wanted(struct flight *flight)
{
	SCOPED_LOCK(&flight->lock);
	return flight->cut_wanted;
}

static void announce(struct flight *flight, uint64_t time_ns, bool cut)
{
	SCOPED_LOCK(&flight->lock);
	flight->position_ns = time_ns;
	if (cut) {
		flight->cut_ns = time_ns;
		flight->cut_wanted = false;
	}
	pthread_cond_broadcast(&flight->advanced);
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct flight *flight = CONTAINER_OF(sink, struct flight, sink);
	resize_if_wanted(flight);
	TRY(flight->writer->advance(flight->writer, time_ns));
	bool cut = cut_is_wanted(flight);
	if (cut)
		TRY(nettrace_sink_cut(flight->writer));
	TRY(fit(flight));
	announce(flight, time_ns, cut);
	return NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct flight *flight = CONTAINER_OF(sink, struct flight, sink);
	struct error *err = flight->writer->finish(flight->writer, end_ns);
	announce(flight, UINT64_MAX, true);
	return err;
}

struct error *flight_create(struct trace *trace, const struct flight_options *options,
			    struct flight **out)
{
	scoped_free struct flight *flight =
		must_make(struct flight,
			  .sink = { .write = write_record, .advance = advance, .finish = finish },
			  .trace = trace, .options = *options);
	TRY(nettrace_sink_create_segmented(trace, 0, 0, keep_segment, flight, &flight->writer));
	set_bounds(flight, options->window_ns, options->max_size);
	*out = take_ptr(&flight);
	return NULL;
}

void flight_destroy(struct flight *flight)
{
	if (!flight)
		return;
	sink_destroy(flight->writer);
	array_for_each(entry, &flight->ring.entries)
		empty_entry(flight, entry);
	array_deinit(&flight->ring.entries);
	array_deinit(&flight->ring.claims);
	map_deinit(&flight->open_shares);
	free(flight);
}

struct sink *flight_sink(struct flight *flight)
{
	return &flight->sink;
}

void flight_resize(struct flight *flight, uint64_t window_ns, uint64_t max_size)
{
	SCOPED_LOCK(&flight->lock);
	flight->wanted_window_ns = window_ns;
	flight->wanted_size = max_size;
}

void flight_add_claim(struct flight *flight, struct flight_claim *claim)
{
	SCOPED_LOCK(&flight->lock);
	*array_add(&flight->ring.claims) = claim;
}

void flight_withdraw_claim(struct flight *flight, struct flight_claim *claim)
{
	SCOPED_LOCK(&flight->lock);
	array_keep(known, &flight->ring.claims, *known != claim);
}

void flight_await(struct flight *flight, uint64_t until_ns, uint64_t patience_ns)
{
	SCOPED_LOCK(&flight->lock);
	while (flight->position_ns < until_ns &&
	       lock_wait_for(&flight->advanced, &flight->lock, &patience_ns))
		continue;
}

struct flight_hold flight_hold(struct flight *flight, uint64_t cause_ns, uint64_t patience_ns)
{
	SCOPED_LOCK(&flight->lock);
	flight->cut_wanted = flight->cut_ns != UINT64_MAX;
	while (flight->cut_wanted && lock_wait_for(&flight->advanced, &flight->lock, &patience_ns))
		continue;
	struct flight_hold hold = {
		.segments = must_new_array(struct nettrace_segment, flight->ring.entries.count),
		.reached_ns = flight->cut_ns,
		.gone_ns = flight->gone_ns,
		.crowded_out_ns = flight->crowded_out_ns,
	};
	array_for_each(entry, &flight->ring.entries) {
		hold.reached_ns = max_u64(hold.reached_ns, entry->segment.end_ns);
		// On a quiet node even the newest may be that old.
		if (entry->segment.end_ns + flight->options.window_ns <
		    min_u64(cause_ns, newest_end_ns(flight))) {
			hold.gone_ns = entry->segment.end_ns;
			continue;
		}
		stored_of(entry->segment.bytes)->references++;
		hold.segments[hold.count++] = entry->segment;
	}
	return hold;
}

void flight_release(struct flight_hold *hold)
{
	for (size_t i = 0; i < hold->count; i++)
		release(hold->segments[i].bytes);
	free(hold->segments);
	*hold = (struct flight_hold){ 0 };
}

struct flight_usage flight_usage(struct flight *flight)
{
	SCOPED_LOCK(&flight->lock);
	struct flight_usage usage = { .size = flight->size };
	if (flight->ring.entries.count)
		usage.whole_ns = newest_end_ns(flight) -
				 max_u64(segment_at(flight, 0)->start_ns, flight->thinned_ns);
	return usage;
}
