// A file or pipe that is written from front to back, without the caller waiting for the disk:
// through io_uring, or by a thread where that is forbidden. One thread at a time.
// The first failure is sticky: every later call returns it again.
#pragma once

#include "nettrace/base/cursor.h"
#include "nettrace/base/error.h"

struct output;

struct output_options {
	// Files that are being read, and so must not be replaced; "-" is standard input.
	const char *const *inputs;
	size_t input_count;
	bool exclusive; // Refuse a file that exists.
	bool secret; // Only its owner may read the file.
	// Fail once a pipe has taken nothing for this long; 0 waits for ever. For live recordings.
	uint64_t stall_limit_ns;
	// Optional, and called when the volume is full. After true, the write is tried again.
	bool (*make_room)(void *context);
	void *context;
};

// Checks that the path can be written, and leaves what is there alone. "-" is standard output.
// The options may be NULL.
struct error *output_open(const char *path, const struct output_options *options,
			  struct output **out);
// Puts the new file in the place of the old, with what was written so far. Call it early for a
// file that must outlive a crash. May be repeated.
struct error *output_commit(struct output *output);
// Copies the bytes. Waits only while a few MiB are queued.
struct error *output_write(struct output *output, const void *bytes, size_t size);
// Starts writing what has been gathered, and does not wait.
struct error *output_flush(struct output *output);
// Waits until all is written, and commits unless that failed.
struct error *output_finish(struct output *output);
// Without a commit the path stays as it was. Accepts NULL.
void output_destroy(struct output *output);

static inline void output_destroy_indirect(struct output **output)
{
	output_destroy(*output);
}
#define scoped_output scoped(output_destroy_indirect)

// Keeps a regular file valid at every moment: it always holds whole writes followed by this
// trailer, which the next write replaces and output_finish leaves. Anything else gets the trailer
// once, from output_finish. At most 8 bytes, and no write may be shorter. Before the first write.
void output_set_trailer(struct output *output, struct span trailer);

bool output_is_terminal(const struct output *output);
uint64_t output_written_size(const struct output *output); // The bytes known to be written.
uint64_t output_size(const struct output *output); // The bytes accepted so far. Any thread.
