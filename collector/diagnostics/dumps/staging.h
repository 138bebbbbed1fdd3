// A file inside a target's root, which the target writes from front to back while we read it.
//
// What has been read is given back to the file system at once, so the file takes little of the
// target's disk or, on a tmpfs, of its memory. A FIFO would take none, but the runtime writes with
// every thread stopped, and would stay so for ever if we died before it opened the FIFO.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

struct staging;

// `directory` is as the process sees it, or NULL for its TMPDIR.
struct error *staging_create(uint32_t pid, const char *directory, struct staging **out);
void staging_destroy(struct staging *staging); // Removes the file. Accepts NULL.
const char *staging_path(const struct staging *staging); // As the process sees it.

// Replaces the contents of `chunk` with the next bytes; none if the writer has got no further.
// Fails once so much was unread that it had to be thrown away, to keep the target safe.
struct error *staging_read(struct staging *staging, struct buffer *chunk);
// Throws away what is written from now on.
void staging_discard(struct staging *staging);
