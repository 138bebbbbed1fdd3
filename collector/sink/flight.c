#include "collector/sink/flight.h"

#include <sys/mman.h>

#include "collector/platform/lock.h"

// The ring gives way by whole segments.
#define SEGMENTS_IN_RING 8
#define MAX_SEGMENT_NS (15 * NS_PER_S)
#define MAX_SEGMENT_SIZE (2 * MIB)

// A mapping of its own: in the heap, months of segments of all sizes would leave holes.
struct stored_segment {
	struct stored_segment *newer;
	_Atomic unsigned references;
	struct nettrace_segment segment;
	uint8_t bytes[];
};

struct flight {
	struct sink sink;
	struct sink *writer;
	uint64_t window_ns, max_size;

	pthread_mutex_t lock;
	pthread_cond_t was_cut;
	struct stored_segment *oldest, *newest;
	size_t count;
	uint64_t size;
	uint64_t wanted_ns; // The earliest time up to which a holder waits, or UINT64_MAX.
	unsigned waiting_holders;
	uint64_t cut_ns; // All before this time is in the ring.
};

static void release(struct stored_segment *stored)
{
	if (--stored->references == 0)
		munmap(stored, sizeof(*stored) + stored->segment.bytes.size);
}

static void drop_oldest(struct flight *flight)
{
	struct stored_segment *oldest = flight->oldest;
	flight->oldest = oldest->newer;
	flight->count--;
	flight->size -= oldest->segment.bytes.size;
	release(oldest);
}

// A holder that waits for the recording to catch up must not lose the history meanwhile.
static bool oldest_has_expired(const struct flight *flight)
{
	return !flight->waiting_holders &&
	       flight->oldest->segment.end_ns + flight->window_ns < flight->newest->segment.end_ns;
}

static void keep_segment(void *context, const struct nettrace_segment *segment)
{
	struct flight *flight = context;
	struct stored_segment *stored =
		mmap(NULL, sizeof(*stored) + segment->bytes.size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (stored == MAP_FAILED)
		out_of_memory();
	*stored = (struct stored_segment){ .references = 1, .segment = *segment };
	stored->segment.bytes.data =
		memcpy(stored->bytes, segment->bytes.data, segment->bytes.size);

	SCOPED_LOCK(&flight->lock);
	*(flight->count++ ? &flight->newest->newer : &flight->oldest) = stored;
	flight->newest = stored;
	flight->size += segment->bytes.size;
	while (flight->count > 1 && (flight->size > flight->max_size || oldest_has_expired(flight)))
		drop_oldest(flight);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct sink *writer = CONTAINER_OF(sink, struct flight, sink)->writer;
	return writer->write(writer, record);
}

static bool cut_is_wanted(struct flight *flight, uint64_t time_ns)
{
	SCOPED_LOCK(&flight->lock);
	return time_ns >= flight->wanted_ns;
}

static void announce_cut(struct flight *flight, uint64_t time_ns)
{
	SCOPED_LOCK(&flight->lock);
	flight->cut_ns = time_ns;
	flight->wanted_ns = UINT64_MAX;
	pthread_cond_broadcast(&flight->was_cut);
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct flight *flight = CONTAINER_OF(sink, struct flight, sink);
	TRY(flight->writer->advance(flight->writer, time_ns));
	if (!cut_is_wanted(flight, time_ns))
		return NULL;
	TRY(nettrace_sink_cut(flight->writer));
	announce_cut(flight, time_ns);
	return NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct flight *flight = CONTAINER_OF(sink, struct flight, sink);
	struct error *err = flight->writer->finish(flight->writer, end_ns);
	announce_cut(flight, UINT64_MAX);
	return err;
}

struct error *flight_create(struct trace *trace, uint64_t window_ns, uint64_t max_size,
			    struct flight **out)
{
	scoped_free struct flight *flight = must_new(struct flight);
	*flight = (struct flight){
		.sink = { .write = write_record, .advance = advance, .finish = finish },
		.window_ns = window_ns,
		.max_size = max_size,
		.wanted_ns = UINT64_MAX,
	};
	TRY(nettrace_sink_create_segmented(
		trace, min_u64(window_ns / SEGMENTS_IN_RING + 1, MAX_SEGMENT_NS),
		min_u64(max_size / SEGMENTS_IN_RING, MAX_SEGMENT_SIZE), keep_segment, flight,
		&flight->writer));
	*out = take_ptr(&flight);
	return NULL;
}

void flight_destroy(struct flight *flight)
{
	if (!flight)
		return;
	nettrace_sink_destroy(flight->writer);
	while (flight->count)
		drop_oldest(flight);
	free(flight);
}

struct sink *flight_sink(struct flight *flight)
{
	return &flight->sink;
}

struct flight_hold flight_hold(struct flight *flight, uint64_t until_ns, uint64_t deadline_ns)
{
	SCOPED_LOCK(&flight->lock);
	flight->waiting_holders++;
	while (flight->cut_ns < until_ns) {
		flight->wanted_ns = min_u64(flight->wanted_ns, until_ns);
		if (!lock_wait_until(&flight->was_cut, &flight->lock, deadline_ns))
			break;
	}
	flight->waiting_holders--;
	struct flight_hold hold = { must_new_array(struct nettrace_segment, flight->count), 0 };
	for (struct stored_segment *stored = flight->oldest; stored; stored = stored->newer) {
		stored->references++;
		hold.segments[hold.count++] = stored->segment;
	}
	return hold;
}

void flight_release(struct flight_hold *hold)
{
	for (size_t i = 0; i < hold->count; i++)
		release(CONTAINER_OF(hold->segments[i].bytes.data, struct stored_segment, bytes));
	free(hold->segments);
	*hold = (struct flight_hold){ 0 };
}

struct flight_usage flight_usage(struct flight *flight)
{
	SCOPED_LOCK(&flight->lock);
	if (!flight->count)
		return (struct flight_usage){ 0 };
	return (struct flight_usage){ flight->size, flight->newest->segment.end_ns -
							    flight->oldest->segment.start_ns };
}
