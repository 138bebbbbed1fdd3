// Reads instructions from a source of code, forwards or backwards, through a window.
#pragma once

#include "collector/unwind/arch/aarch64/decode.h"
#include "collector/unwind/code.h"

#define READER_WINDOW_SIZE 2048

struct reader {
	const struct code_source *source;
	uint64_t start;
	size_t size;
	bool met_end; // Something beyond the source's end was asked for.
	bool failed; // Something within the source could not be read.
	uint8_t window[READER_WINDOW_SIZE];
};

void reader_init(struct reader *reader, const struct code_source *source);
// 0, which is a trap, if there is no word to be had at the offset.
uint32_t reader_word(struct reader *reader, uint64_t at);
// Where the straight run of code before `at` begins, but no more than `limit` instructions back.
uint64_t reader_run_start(struct reader *reader, uint64_t at, unsigned limit);

static inline struct a64_instruction reader_instruction(struct reader *reader, uint64_t at)
{
	return a64_decode(reader_word(reader, at));
}
