// Text for people and for JSON. Names from traced processes stay text through these.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

// Valid UTF-8 in which terminal controls and direction overrides are written as escapes.
void text_append_printable(struct buffer *out, struct span text);
// A JSON string with its quotes; also safe inside an HTML script element.
void text_append_json(struct buffer *out, struct span text);

void append_unsigned(struct buffer *out, uint64_t number);
void append_hex(struct buffer *out, struct span bytes);

// A short string by value, for use within one expression: printf("%s", text_size(n).text).
struct short_text {
	char text[256];
};

PRINTF_LIKE(1) struct short_text text_format(const char *format, ...); // Cut to fit.
struct short_text text_printable(const char *text); // Cut to fit.
struct short_text text_bracketed(const char *module); // "[libc.so.6]", but "[jit]" as it is.
struct short_text text_duration(uint64_t ns); // "863 ms", "1.25 s"
struct short_text text_utc(uint64_t unix_ns); // "2026-03-01T02:11:09.250Z"
struct short_text text_size(uint64_t bytes); // "1.5 MiB"
struct short_text text_count(uint64_t count); // "7,151"
struct short_text text_counted(uint64_t count, const char *noun); // "1 pause", "7,151 pauses"

// These fail with ERROR_USAGE.
// "30s", "5m", "500ms", "100us", "1.5h", "2d", bare seconds, or [dd:]hh:mm:ss.
struct error *parse_duration(const char *text, uint64_t *ns);
// "32MiB", "2GiB", "500MB", "64KiB", or bare bytes.
struct error *parse_size(const char *text, uint64_t *bytes);
struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);
