// Errors are returned, NULL meaning success. Each layer adds what it was doing; whoever handles
// the error reports it once and frees it. No function here fails or returns NULL.
#pragma once

#include "nettrace/base/util.h"

enum error_kind {
	ERROR_FAILED, // Exit code 1.
	ERROR_USAGE, // The user's words were wrong: exit code 2.
	ERROR_DAMAGED, // The input was cut or damaged, and what could be read was: exit code 3.
};

struct error {
	enum error_kind kind;
	int code; // The errno at the root, or 0.
	char *message;
};

MUST_USE PRINTF_LIKE(1) struct error *error_new(const char *format, ...);
MUST_USE PRINTF_LIKE(1) struct error *error_usage(const char *format, ...);
MUST_USE PRINTF_LIKE(1) struct error *error_damaged(const char *format, ...);
// "<format>: <strerror>"
MUST_USE PRINTF_LIKE(2) struct error *error_from_errno(int code, const char *format, ...);
MUST_USE struct error *error_no_memory(void);
// "<format>: <cause>", keeping kind and code. Takes over the cause; a NULL cause gives NULL.
MUST_USE PRINTF_LIKE(2) struct error *error_wrap(struct error *cause, const char *format, ...);
// Returns the first that is an error, and frees the other.
MUST_USE struct error *error_first(struct error *first, struct error *second);
void error_free(struct error *err); // Accepts NULL.

// Returns the error of a call from the calling function.
#define TRY(call)                              \
	do {                                   \
		struct error *tried_ = (call); \
		if (unlikely(tried_))          \
			return tried_;         \
	} while (0)
