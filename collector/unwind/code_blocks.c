#include "collector/unwind/code_blocks.h"

#include "collector/base/clock.h"
#include "collector/base/memory.h"
#include "collector/unwind/code.h"

#define BLOCK_SIZE (32 * KIB)
#define OVERLAP (4 * KIB) // With the next block, so that a read needs only one.
#define BLOCK_COUNT 32

struct block {
	uint32_t pid;
	uint64_t number;
	uint64_t asked_ns; // Before the last read, whole or not.
	uint64_t start, end; // Of the bytes; empty after a read of only a part.
};

struct code_blocks {
	struct block blocks[BLOCK_COUNT];
	uint8_t bytes[BLOCK_COUNT][BLOCK_SIZE + OVERLAP];
};

struct code_blocks *code_blocks_create(void)
{
	return must(calloc(1, sizeof(struct code_blocks)));
}

ssize_t code_blocks_read(const struct code_source *source, void *data, size_t size, uint64_t offset)
{
	if (!source->blocks || !source->sampled_ns || size > OVERLAP)
		return target_memory_read(source->pid, source->fd, data, size, offset);
	uint64_t number = offset / BLOCK_SIZE;
	size_t index = (number + source->pid) % BLOCK_COUNT;
	struct block *block = &source->blocks->blocks[index];
	uint8_t *bytes = source->blocks->bytes[index];
	// Most blocks are asked for once in a round, and are not worth a copy.
	if (block->pid != source->pid || block->number != number ||
	    block->asked_ns < source->sampled_ns) {
		*block = (struct block){ source->pid, number, clock_now_ns(), 0, 0 };
		return target_memory_read(source->pid, source->fd, data, size, offset);
	}
	if (offset < block->start || offset + size > block->end) {
		uint64_t start = max_u64(number * BLOCK_SIZE, source->start);
		uint64_t end = min_u64((number + 1) * BLOCK_SIZE + OVERLAP, source->end);
		*block = (struct block){ source->pid, number, clock_now_ns(), start, start };
		ssize_t got =
			target_memory_read(source->pid, source->fd, bytes, end - start, start);
		block->end += got > 0 ? (uint64_t)got : 0;
	}
	// Some other page of the block may be what cannot be read.
	if (offset < block->start || offset + size > block->end)
		return target_memory_read(source->pid, source->fd, data, size, offset);
	memcpy(data, bytes + (offset - block->start), size);
	return (ssize_t)size;
}
