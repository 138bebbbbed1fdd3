// The sessions that make a runtime walk its heap and send what it finds.
#pragma once

#include "collector/diagnostics/ipc.h"
#include "collector/record/record.h"

struct heap_session_options {
	uint32_t buffer_mb;
	// The buffer may be too small for the whole walk. Worth one more collection to avoid that.
	bool buffer_is_tight;
	uint64_t deadline_ns;
	const _Atomic bool *cancel; // May be NULL.
	struct error *(*handle)(void *context, const struct record *record, uint32_t pointer_size);
	void *context;
};

// Lends every record to `handle` on the calling thread, the rundown of modules last. Fails with the
// code ENOBUFS if the runtime dropped any. Sets *may_drop once the runtime has turned out to have
// no lossless sessions.
struct error *heap_session_run(struct ipc_endpoint *endpoint,
			       const struct heap_session_options *options, bool *may_drop);
