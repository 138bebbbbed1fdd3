// Gathers the events of one walk of a managed heap, and proves that none is missing.
#pragma once

#include "collector/analysis/analysis.h"
#include "collector/analysis/heap/graph.h"
#include "collector/analysis/heap/types.h"

// Each is about what fits the 4 GiB of a .gcdump file, and bounds what a target can make us keep.
#define HEAP_MAX_OBJECTS 250000000
#define HEAP_MAX_REFERENCES 2000000000
#define HEAP_MAX_PAGES 64000000 // In which objects start.
#define HEAP_MAX_TEXT_BYTES (1024 * MIB)

enum heap_root_kind {
	HEAP_ROOT_LOCAL,
	HEAP_ROOT_FINALIZER,
	HEAP_ROOT_STRONG_HANDLE,
	HEAP_ROOT_PINNING_HANDLE,
	HEAP_ROOT_COUNTED_HANDLE,
	HEAP_ROOT_DEPENDENT_HANDLE,
	HEAP_ROOT_OTHER,
	HEAP_ROOT_KINDS,
};

enum heap_series {
	HEAP_SERIES_ROOTS,
	HEAP_SERIES_DEPENDENTS,
	HEAP_SERIES_OBJECTS,
	HEAP_SERIES_REFERENCES,
	HEAP_SERIES_COUNT,
};

struct heap_static {
	char *field;
	char *owner; // Its class, which the runtime does not say; or NULL.
	uint64_t object;
	bool per_thread;
};

// A dependent handle keeps `value` alive for as long as `key` is.
struct heap_dependent {
	uint64_t key, value;
};

struct heap_collection {
	uint32_t number;
	uint64_t start_ns, end_ns; // 0 until seen.
};

// The state of heap_analysis.
struct heap_walk {
	const struct trace *trace;
	struct heap_graph graph;
	struct heap_types types;
	ARRAY(uint64_t) roots[HEAP_ROOT_KINDS];
	ARRAY(struct heap_static) statics;
	ARRAY(struct heap_dependent) dependents;
	uint64_t bytes;

	uint32_t next_index[HEAP_SERIES_COUNT];
	uint64_t promised_references, root_count, text_bytes;
	uint64_t walked_at_ns;
	ARRAY(struct heap_collection) collections;
};

// After a failure the walk is of no use; the code is ENOBUFS if an earlier event is missing.
extern const struct analysis heap_analysis;

// Fails unless the collection ended, every reference came and every object's type has a name.
// The caller checks that the session lost nothing, since a series does not announce its length.
struct error *heap_walk_check(const struct heap_walk *walk, uint64_t *pause_ns);
