// Follows and explains each request across threads and awaits: docs/internals.md has the method.
//
// Requests come in the order of their ends: live up to 250 ms of trace time late, and from a file
// up to 30 s, so that losses which are noticed late still flag them.
#pragma once

#include "collector/analysis/analysis.h"

#define REQUEST_CAUSES                                                                      \
	((SCHEDULER_CAUSES & ~BIT(CAUSE_STOLEN)) | BIT(CAUSE_CPU) | BIT(CAUSE_GC_PAUSE) |   \
	 BIT(CAUSE_THREAD_POOL) | BIT(CAUSE_LOCK) | BIT(CAUSE_HTTP) | BIT(CAUSE_DATABASE) | \
	 BIT(CAUSE_DISK) | BIT(CAUSE_AWAIT))

struct request_episode {
	struct episode episode;
	char *path;
	char *where; // Of one that has not ended; else NULL.
	uint64_t before_start_ns; // The part of it before the server's first event.
	uint64_t estimated_ns; // The first part of that, in which it may not have arrived yet.
	uint32_t status; // 0 if unknown.
	char trace_id[33]; // Or empty.
	bool failed; // An exception left the application.
};

// A group of a route's requests.
struct route_part {
	uint64_t count, total_ns;
	uint64_t causes_ns[CAUSE_COUNT];
};

struct route_summary {
	const struct episode_process *process;
	const char *method, *route;
	uint64_t unfinished, incomplete;
	uint64_t p50_ns, p99_ns, max_ns;
	struct route_part all, typical, slowest; // The last two: the middle half, and the top 1%.
};

// The events NAMEStart and NAMEStop of a provider.
struct event_pair {
	char *provider, *name;
};

struct event_pairs {
	struct event_pair *items;
	size_t count, capacity;
};

// At the finish, and for a process that exits. Both may be NULL.
struct requests_options {
	const struct event_pairs *pairs; // Further kinds of request; or NULL.
	void (*on_unfinished)(void *taker, const struct episode *episode);
	void (*on_route)(void *taker, const struct route_summary *summary);
};

extern const struct analysis requests_analysis;
extern const struct episode_type request_type;

static inline const struct request_episode *request_episode_of(const struct episode *episode)
{
	return CONTAINER_OF(episode, const struct request_episode, episode);
}

struct tracker; // The analysis's state.

// From on_episode: makes this request the last that is yielded or counted.
void requests_cut(struct tracker *tracker, const struct episode *last);
void route_summary_put_json(struct json *json, const struct route_summary *summary);
// "http 71%, cpu 20%": the causes that matter.
void route_part_say(struct buffer *out, const struct route_part *part);
