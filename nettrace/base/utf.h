// UTF-8 and UTF-16. Ill-formed input becomes U+FFFD, so the output is always well formed.
#pragma once

#include "nettrace/base/buffer.h"

#define UTF_REPLACEMENT 0xfffdu

// Reads one code point from a cursor that is not at its end.
uint32_t utf8_next(struct cursor *text);
void utf8_append(struct buffer *out, uint32_t code_point);
void utf16_to_utf8(struct buffer *out, struct span utf16le);
void utf8_to_utf16(struct buffer *out, struct span utf8); // Appends no terminator.
