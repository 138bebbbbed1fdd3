// Conveniences over the trees of jansson.
#pragma once

#include <jansson.h>

#include "collector/base/memory.h"

struct pause;

#define scoped_json scoped(json_decrefp)

// A string of any bytes: what is not UTF-8 becomes U+FFFD. NULL gives null.
json_t *json_text(const char *text);
// "2026-03-01T02:11:09.250Z"
json_t *json_time(uint64_t unix_ns);
// "01:00:00" or "2.00:00:00", as .NET writes a TimeSpan.
json_t *json_time_span(uint64_t seconds);
json_t *json_of_pause(const struct pause *pause); // As `braid gc --json` has it.
// The member if it is a string, else "". Accepts NULL and what is no object.
const char *json_member_text(const json_t *object, const char *key);
void json_append(struct buffer *out, const json_t *value); // On one line.
