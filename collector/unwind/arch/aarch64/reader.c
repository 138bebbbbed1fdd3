#include "collector/unwind/arch/aarch64/reader.h"

#define MARGIN 256
#define SMALLEST_PAGE 4096

void reader_init(struct reader *reader, const struct code_source *source)
{
	reader->source = source;
	reader->start = reader->size = 0;
	reader->met_end = reader->failed = false;
}

static bool holds(const struct reader *reader, uint64_t at)
{
	return at >= reader->start && at - reader->start + A64_LENGTH <= reader->size;
}

// Never from an earlier page: the JIT's memory has holes, and a read that starts in one fails.
static void move_window(struct reader *reader, uint64_t at)
{
	uint64_t behind = at < reader->start ? READER_WINDOW_SIZE - MARGIN : MARGIN;
	reader->start = max_u64(at - min_u64(behind, at % SMALLEST_PAGE), reader->source->start);
	ssize_t size = code_source_read(reader->source, reader->window, sizeof(reader->window),
					reader->start);
	reader->size = size < 0 ? 0 : (size_t)size;
}

uint32_t reader_word(struct reader *reader, uint64_t at)
{
	const struct code_source *source = reader->source;
	if (at < source->start || at % A64_LENGTH)
		return 0;
	if (at >= source->end || source->end - at < A64_LENGTH) {
		reader->met_end = true;
		return 0;
	}
	if (!holds(reader, at))
		move_window(reader, at);
	if (!holds(reader, at)) {
		reader->failed = true;
		return 0;
	}
	struct cursor c = cursor_of(reader->window + (at - reader->start), A64_LENGTH);
	return cursor_le32(&c);
}

uint64_t reader_run_start(struct reader *reader, uint64_t at, unsigned limit)
{
	for (; limit; limit--, at -= A64_LENGTH) {
		struct a64_instruction before = reader_instruction(reader, at - A64_LENGTH);
		if (a64_ends_run(&before))
			break;
	}
	return at;
}
