// The trace block, as it is encoded.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"
#include "nettrace/base/pool.h"
#include "nettrace/header.h"

#define TRACE_BLOCK_V4_SIZE 48

// Set header->version first. The pairs go to the pool.
struct error *trace_block_parse(struct span bytes, struct pool *pool,
				struct nettrace_header *header);
// Appends the contents of a version 6 trace block that announces our layout.
void trace_block_append(struct buffer *out, const struct nettrace_header *header);
