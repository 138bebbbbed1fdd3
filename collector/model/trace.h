// What a sink may know beside the records: one of these for each recording or open file.
#pragma once

#include "collector/model/model.h"

#define MAX_CPU_COUNT 8192

struct trace {
	uint64_t start_ns; // offset_ns counts from here.
	uint64_t start_unix_ns; // The wall clock at start_ns.
	const char *clock; // "CLOCK_MONOTONIC" in ours.
	const char *host, *boot_id; // "" where the trace does not say.
	const char *architecture; // As uname has it; "" if it is not told, or not one.
	uint64_t pid_namespace; // Within one boot, equal numbers mean equal pids. 0 if unknown.
	uint32_t cpu_count; // Above every CPU number.
	uint32_t page_size; // 0 if it is not told.
	uint32_t pointer_size; // Of pointers in payloads.
	uint64_t managed_sample_period_ns; // Of RECORD_MANAGED_SAMPLE.
	// Of another tool's trace of one process: its pid, in its own PID namespace. Else 0.
	uint32_t only_pid;
	bool late_names; // Much of the code will be named only at the end.
	bool live;
	struct schemas *schemas;
	struct model *model;
};

// For a part of a trace, whose offsets count from its own start.
static inline void trace_move_start(struct trace *trace, uint64_t start_ns)
{
	trace->start_unix_ns += start_ns - trace->start_ns;
	trace->start_ns = start_ns;
}
