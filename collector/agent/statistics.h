// What the pipeline has seen of pauses and losses, kept for /metrics and /pauses. Any thread.
#pragma once

#include "collector/analysis/gc/pauses.h"

#define STATISTICS_KEPT_PAUSES 1000

struct statistics;

struct statistics *statistics_create(void);
void statistics_destroy(struct statistics *statistics); // Accepts NULL.

// Processes with the same pod, container and name share series, which go with the last of them.
// Call it again when any of these changes.
void statistics_track(struct statistics *statistics, uint64_t serial, const char *name,
		      const struct pod *pod);
void statistics_forget(struct statistics *statistics, uint64_t serial);
void statistics_add_pause(struct statistics *statistics, const struct pause *pause);
void statistics_add_loss(struct statistics *statistics, const struct loss *loss);

// In Prometheus's text format.
void statistics_append_metrics(struct statistics *statistics, struct buffer *out);
// A JSON array of the latest pauses, oldest first. A pid of 0 is every process.
void statistics_append_pauses(struct statistics *statistics, uint32_t pid, uint64_t longer_than_ns,
			      struct buffer *out);

// `type` is "counter", "gauge" or "histogram".
void metric_append_header(struct buffer *out, const char *name, const char *type, const char *help);
