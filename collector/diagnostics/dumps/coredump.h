// Has a runtime write a memory dump of its process, and moves that to an output of ours, out of
// whatever container the process is in. The call blocks and prints nothing. Any thread.
#pragma once

#include "collector/diagnostics/ipc.h"
#include "collector/platform/output/output.h"

// The values are those of the protocol.
enum coredump_type {
	COREDUMP_MINI = 1,
	COREDUMP_HEAP = 2,
	COREDUMP_TRIAGE = 3,
	COREDUMP_FULL = 4,
};

struct coredump_options {
	enum coredump_type type;
	// Where the runtime writes, as the target sees it; NULL for its TMPDIR.
	const char *staging_directory;
	uint64_t max_bytes; // Fail with EFBIG beyond this; 0 for no limit.
	uint64_t timeout_ns; // 0 is ten minutes.
	// Optional. Once set, the call fails with ECANCELED as soon as the target has resumed.
	const _Atomic bool *cancel;
};

// "mini", "heap", "triage" or "full", in any case. Fails with ERROR_USAGE.
struct error *coredump_parse_type(const char *word, enum coredump_type *type);
// The caller finishes the output. After a failure it holds a part of a dump: do not commit it.
struct error *coredump_take(struct ipc_endpoint *endpoint, const struct coredump_options *options,
			    struct output *output);
