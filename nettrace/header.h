// What a trace says of itself as a whole: NetTrace's trace block.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"
#include "nettrace/base/pool.h"
#include "nettrace/type.h"

#define TRACE_BLOCK_V4_SIZE 48

struct nettrace_header {
	uint32_t version; // 4 (which version 5 also calls itself) or 6.
	uint64_t sync_unix_ns; // The wall clock at sync_ticks. A file keeps whole milliseconds.
	uint64_t sync_ticks, ticks_per_second;
	uint32_t pointer_size;
	// These three are 0 where the trace does not say.
	uint32_t pid, cpu_count;
	uint32_t sample_period_ns;
	uint32_t pair_count;
	const struct nettrace_pair *pairs;
};

// Set header->version first. The pairs go to the pool.
struct error *trace_block_parse(struct span bytes, struct pool *pool,
				struct nettrace_header *header);
// Appends the contents of a version 6 trace block that announces our layout.
void trace_block_append(struct buffer *out, const struct nettrace_header *header);
// NULL if the header lacks the key.
const char *nettrace_header_value(const struct nettrace_header *header, const char *key);

static inline uint64_t nettrace_ticks_to_ns(const struct nettrace_header *header, uint64_t ticks)
{
	if (likely(header->ticks_per_second == NS_PER_S))
		return ticks;
	return (uint64_t)((unsigned __int128)ticks * NS_PER_S / header->ticks_per_second);
}
