// Takes a heap dump of a running process, and writes it in the .gcdump format. The call blocks and
// prints nothing. Any thread, but one dump of a process at a time.
#pragma once

#include "collector/analysis/heap/retention/dump.h"
#include "collector/analysis/heap/types.h"
#include "collector/diagnostics/ipc.h"
#include "collector/platform/output/output.h"

#define GCDUMP_MAX_BUFFER_MB 4095 // The runtime takes no more.

struct gcdump_options {
	uint32_t buffer_mb; // Inside the target; 0 chooses by its heap and its memory limit.
	uint64_t timeout_ns; // For the target's part of the work; 0 is five minutes.
	// Optional. Once it is set the call fails with ECANCELED, as soon as the target has
	// resumed.
	const _Atomic bool *cancel;
	struct heap_dump *graph; // Optional. Gets the graph, if braid has the memory to analyse it.
};

struct gcdump_summary {
	uint64_t objects, references, bytes;
	struct heap_totals types;
	uint64_t pause_ns; // The length of the collection that walked the heap.
	uint32_t buffer_mb;
	bool may_drop; // The runtime has no lossless sessions. Also set if the dump then failed.
};

// Writes only a graph that is proved complete. The caller finishes the output, and releases the
// summary whether or not the call failed.
struct error *gcdump_take(struct ipc_endpoint *endpoint, const struct gcdump_options *options,
			  struct output *output, struct gcdump_summary *summary);
void gcdump_summary_deinit(struct gcdump_summary *summary);
