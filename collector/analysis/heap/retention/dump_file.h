// Reads the bytes of a .gcdump file, from braid, dotnet-gcdump or PerfView.
#pragma once

#include "collector/analysis/heap/retention/dump.h"

#define GCDUMP_MAX_SIZE UINT32_MAX // What its offsets reach.
#define GCDUMP_HEAD_SIZE 128 // Enough to recognise one.

// The format has no place for more than a type's short name, so braid writes the full ones into
// the log: after these two lines, a line with the index of the type, a space and the name.
#define GCDUMP_LOG_BY_BRAID "Taken by braid "
#define GCDUMP_LOG_FULL_NAMES "\nFull names of types:\n"

#define GCDUMP_TICKS_AT_UNIX_EPOCH UINT64_C(621355968000000000)
#define GCDUMP_NS_PER_TICK 100

// Of Microsoft's FastSerialization.
enum gcdump_tag {
	GCDUMP_TAG_NULL = 1,
	GCDUMP_TAG_BEGIN_OBJECT = 4,
	GCDUMP_TAG_END_OBJECT = 6,
	GCDUMP_TAG_BYTE = 8,
};

// dotnet-gcdump leaves these empty.
struct dump_origin {
	char *process_name; // Or NULL.
	uint32_t pid;
	uint64_t unix_ns;
	bool sampled; // PerfView keeps only a sample of a large heap.
};

bool gcdump_recognises(struct span head);
// The caller releases the dump and the origin's name, whether or not this fails.
struct error *gcdump_parse(struct span file, bool plain_names, struct heap_dump *dump,
			   struct dump_origin *origin);
