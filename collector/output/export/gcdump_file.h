// Writes the .gcdump file that PerfView, Visual Studio and dotnet-gcdump read.
#pragma once

#include "collector/output/export/gcdump_nodes.h"
#include "collector/platform/output/output.h"

struct gcdump_origin {
	const char *host, *process_name;
	uint32_t pid;
	uint64_t unix_ns;
	uint64_t resident_bytes;
};

// The nodes are those of the walk. Writes nothing if the file would pass 4 GiB.
struct error *gcdump_file_write(const struct heap_walk *walk, const struct gcdump_nodes *nodes,
				const struct gcdump_origin *origin, struct output *output);
