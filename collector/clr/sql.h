// SQL as a trace may hold it.
#pragma once

#include "nettrace/base/buffer.h"

#define SQL_MAX_SIZE 1024

// Appends the statement on one line, without comments, and with "?" for each literal or list of
// literals. It is cut at SQL_MAX_SIZE, and where dialects disagree on the end of a string.
void sql_append_redacted(struct buffer *out, struct span sql);
// The first table that a redacted statement names, without schema or quotes; or empty.
struct span sql_first_table(struct span sql);
