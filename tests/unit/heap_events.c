#include "tests/unit/heap_events.h"

#include "collector/analysis/heap/walk.h"
#include "nettrace/base/utf.h"

#define TYPE_ID 0x7000
#define OBJECTS_IN_EVENT 4

// Falling from one event to the next, as a heap's regions may.
uint64_t heap_events_address(uint32_t object)
{
	return 0x7f0000000000 - 0x400ull * (object / OBJECTS_IN_EVENT) +
	       0x18ull * (object % OBJECTS_IN_EVENT);
}

static struct buffer *add_event(struct heap_events *events, uint8_t id)
{
	struct heap_event *event = array_add(events);
	event->id = id;
	return &event->payload;
}

static struct buffer *add_block(struct heap_events *events, uint8_t id, uint32_t index,
				uint32_t count)
{
	struct buffer *out = add_event(events, id);
	buffer_le32(out, index);
	buffer_le32(out, count);
	buffer_le16(out, 0);
	return out;
}

static void put_words(struct buffer *out, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_le64(out, words[i]);
}

static void put_text(struct buffer *out, const char *text)
{
	utf8_to_utf16(out, span_of(text));
	buffer_le16(out, 0);
}

static void add_roots(struct heap_events *events)
{
	uint64_t first = heap_events_address(0), second = heap_events_address(1);
	struct buffer *out = add_block(events, 16, 0, 1);
	buffer_le64(out, first);
	buffer_append(out, (uint8_t[13]){ 0 }, 13);
	put_words(add_block(events, 17, 0, 1), (uint64_t[]){ first, second, 0 }, 3);

	out = add_event(events, 38);
	buffer_le32(out, 1);
	buffer_append(out, (uint8_t[10]){ 0 }, 10);
	put_words(out, (uint64_t[]){ 0, first, TYPE_ID }, 3);
	buffer_le32(out, 0);
	put_text(out, "field");
}

static void add_type(struct heap_events *events)
{
	struct buffer *out = add_event(events, 15);
	buffer_le32(out, 1);
	buffer_le16(out, 0);
	put_words(out, (uint64_t[]){ TYPE_ID, 1, 0 }, 3);
	buffer_u8(out, 0);
	put_text(out, "Ring`1[Link[,]]");
	buffer_le32(out, 0);
}

void heap_events_make(struct heap_events *events, uint32_t objects)
{
	const uint32_t number = 7, generation = 2;
	add_block(events, 1, number, generation);
	add_roots(events);
	for (uint32_t first = 0; first < objects; first += OBJECTS_IN_EVENT) {
		uint32_t count = min_u64(OBJECTS_IN_EVENT, objects - first);
		struct buffer *out = add_block(events, 18, first / OBJECTS_IN_EVENT, count);
		for (uint32_t i = first; i < first + count; i++)
			put_words(out, (uint64_t[]){ heap_events_address(i), 24, TYPE_ID, 1 }, 4);
		out = add_block(events, 19, first / OBJECTS_IN_EVENT, count);
		for (uint32_t i = first; i < first + count; i++) {
			buffer_le64(out, heap_events_address((i + 1) % objects));
			buffer_le32(out, 0);
		}
	}
	add_type(events);
	add_block(events, 2, number, generation);
}

void heap_events_deinit(struct heap_events *events)
{
	array_for_each(event, events)
		buffer_deinit(&event->payload);
	array_deinit(events);
}

struct error *heap_events_feed(struct heap_walk *walk, uint8_t id, struct span payload,
			       uint64_t time_ns)
{
	struct schema schema = { .kind = id < 128 ? RECORD_CLR : RECORD_CLR_RUNDOWN,
				 .type.id = id };
	struct record record = { .time_ns = time_ns, .schema = &schema, .payload = payload };
	return heap_analysis.write(walk, &record);
}

struct heap_walk *heap_events_begin(void)
{
	static struct trace trace = { .pointer_size = sizeof(uint64_t) };
	return heap_analysis.create(&(struct analysis_context){ .trace = &trace });
}

void heap_events_end(struct heap_walk **walk)
{
	heap_analysis.destroy(*walk);
}
