// The kernel's tracing file system: an existing mount, or else one that only this process can
// see. The host's mounts are never changed. Any thread.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

// A path to its root, such as "/sys/kernel/tracing", that lasts as long as the process.
struct error *tracefs_root(const char **path);
// Opens a file such as "user_events_data", close-on-exec. A missing one gives the code ENOENT.
struct error *tracefs_open_file(const char *name, int flags, int *fd);
// The `format` file of a tracepoint.
struct error *tracefs_read_format(const char *system, const char *name, struct buffer *format);
// What perf takes as the `config` of a tracepoint.
struct error *tracefs_read_id(const char *system, const char *name, uint64_t *id);
