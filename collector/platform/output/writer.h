// Carries out one write at a time in the background: through io_uring for files, and by a thread
// for pipes and where io_uring is forbidden.
#pragma once

#include "nettrace/base/cursor.h"
#include "nettrace/base/error.h"

struct output_writer;

// The parts are written in order, the second only if the first was. Their bytes must stay.
struct write_job {
	struct write_part {
		struct span bytes;
		uint64_t offset; // In a file; a pipe has none.
	} parts[2];
};

// Borrows the descriptor. A pipe that takes nothing for stall_limit_ns, unless that is 0, fails
// with ETIMEDOUT.
struct error *output_writer_create(int fd, bool positioned, uint64_t stall_limit_ns,
				   struct output_writer **out);
void output_writer_destroy(struct output_writer *writer); // Accepts NULL.

void output_writer_start(struct output_writer *writer, const struct write_job *job);
// Whether the job has ended; *code is then its errno, or 0.
bool output_writer_poll(struct output_writer *writer, bool wait, int *code);
