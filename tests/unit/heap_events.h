// The events of a made-up heap walk, for the unit test and the fuzzer.
#pragma once

#include "collector/base/memory.h"

struct heap_event {
	uint8_t id; // Of PROVIDER_CLR.
	struct buffer payload;
};

struct heap_events {
	struct heap_event *items;
	size_t count, capacity;
};

// A whole walk of a ring of objects of the type "Ring`1[Link[,]]", several to an event. Object n
// is at heap_events_address(n), and refers to the next.
void heap_events_make(struct heap_events *events, uint32_t objects);
uint64_t heap_events_address(uint32_t object);
void heap_events_deinit(struct heap_events *events);

struct heap_walk *heap_events_begin(void);
void heap_events_end(struct heap_walk **walk);
struct error *heap_events_feed(struct heap_walk *walk, uint8_t id, struct span payload,
			       uint64_t time_ns);
