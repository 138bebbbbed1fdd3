// Messages for the user, on standard error, from any thread. Each is one line, in which control
// characters are escaped, so names from traced processes may be passed as they are.
#pragma once

#include "nettrace/base/error.h"

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
PRINTF_LIKE(1) void log_debug(const char *format, ...); // Only with BRAID_DEBUG set.
// These two free the error, and accept NULL.
void log_error(struct error *err);
void log_error_as_warning(struct error *err);

// A line of progress that the next one replaces. Shown only on a terminal.
PRINTF_LIKE(1) void log_status(const char *format, ...);
void log_status_clear(void);

// From now on a message that standard error does not take within this time is dropped, as are
// those after it until there is room again; the next one that gets through says how many.
void log_limit_wait(uint64_t wait_ns);
uint64_t log_dropped_count(void);
