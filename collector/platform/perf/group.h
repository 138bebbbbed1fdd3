// Perf events that are open on every CPU, with one ring a CPU, also as CPUs go and come back.
// One thread at a time.
#pragma once

#include "collector/platform/perf/ring.h"

#define PERF_GROUP_MAX_EVENTS 1024

struct perf_group;

struct perf_group_options {
	// Their sample types get the members of struct perf_item, and no others may lie between.
	const struct perf_event_attr *events;
	size_t event_count;
	// A process with one thread, to be followed with its descendants from its next exec on;
	// 0 for whatever runs.
	uint32_t launched_pid;
	size_t ring_size; // For each CPU; 0 for no rings.
	const int *program_fds; // A BPF program for each event, or NULL.
};

// What every record has.
struct perf_item {
	uint64_t time_ns;
	uint32_t pid, tid; // 0 for the idle task and for tasks outside our PID namespace.
	uint32_t type;
	uint16_t misc, cpu;
};

// `body` holds the rest: what follows the CPU in a sample, or the fields of any other record.
typedef void perf_item_handler(void *context, const struct perf_item *item, struct span body);

struct error *perf_group_open(const struct perf_group_options *options, struct perf_group **out);
void perf_group_close(struct perf_group *group); // Accepts NULL. Tracepoints make it slow.
void perf_group_disable(struct perf_group *group);
void perf_group_enable(struct perf_group *group);
void perf_group_set_period(struct perf_group *group, uint64_t period); // Of every event.

// Returns how full the fullest ring was, in percent.
unsigned perf_group_drain(struct perf_group *group, perf_item_handler *handle, void *context);
// The records that were dropped since the last call. Exact once the group is disabled.
uint64_t perf_group_take_lost(struct perf_group *group);
// Call it in every round. Returns true if a CPU had to be opened again, after a gap in its events.
bool perf_group_follow_cpus(struct perf_group *group, uint64_t now_ns);
