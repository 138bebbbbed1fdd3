// What the analyses have yielded, and the losses, kept for /metrics and /pauses. Any thread.
#pragma once

#include "collector/analysis/analysis.h"

#define STATISTICS_KEPT_EPISODES 1000
#define STATISTICS_MAX_LABELS 50 // Of one metric in one series. Later ones count as "[other]".

struct statistics;

struct statistics *statistics_create(void);
void statistics_destroy(struct statistics *statistics); // Accepts NULL.

// Processes with the same pod, container and name share series, which go with the last of them.
// Call it again when any of these changes.
void statistics_track(struct statistics *statistics, uint64_t serial, const char *name,
		      const struct pod *pod);
void statistics_forget(struct statistics *statistics, uint64_t serial);
// Of each series; later ones count as "[other]". With 0, as at first, episodes that have a route
// are not counted or shown.
void statistics_limit_routes(struct statistics *statistics, size_t count);
void statistics_add_episode(struct statistics *statistics, const struct episode *episode);
void statistics_add_metric(struct statistics *statistics, const struct metric *metric,
			   uint64_t serial, const char *label, uint64_t value);
void statistics_add_loss(struct statistics *statistics, const struct loss *loss);

// In Prometheus's text format.
void statistics_append_metrics(struct statistics *statistics, struct buffer *out);
// A JSON array of the latest episodes of a type, oldest first. A pid of 0 is every process.
void statistics_append_episodes(struct statistics *statistics, const char *type_name, uint32_t pid,
				uint64_t longer_than_ns, struct buffer *out);

// `type` is "counter", "gauge" or "histogram".
void metric_append_header(struct buffer *out, const char *name, const char *type, const char *help);
