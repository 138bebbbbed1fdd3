// The one writer of JSON. It appends to a buffer, which may be emptied between calls.
#pragma once

#include "collector/base/text.h"

enum json_style {
	JSON_SPACED,
	JSON_TIGHT, // For programs that read a lot of it.
	JSON_INDENTED,
};

struct json {
	struct buffer *out;
	enum json_style style;
	unsigned depth;
	bool has_member; // The next one needs a comma.
};

// Throughout, a NULL key makes an element of an array, or the whole document.
// Begins a member, and returns the buffer for the caller to append its value to.
struct buffer *json_put(struct json *json, const char *key);
struct buffer *json_put_named(struct json *json, struct span key);
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, const char *brackets); // "}", "]}", and with a newline "}\n".
void json_break_line(struct json *json); // Before the next element.

void json_put_number(struct json *json, const char *key, uint64_t number);
void json_put_known(struct json *json, const char *key, bool known, uint64_t number); // Or null.
void json_put_real(struct json *json, const char *key, double number); // Null unless finite.
void json_put_boolean(struct json *json, const char *key, bool value);
void json_put_text(struct json *json, const char *key, const char *text); // NULL gives null.
void json_put_printable(struct json *json, const char *key, const char *text); // For people.
void json_put_hex(struct json *json, const char *key, struct span bytes);
void json_put_raw(struct json *json, const char *key, const char *json_text); // NULL gives null.
// One element of a "stack". `name` may be NULL.
void json_put_frame(struct json *json, uint64_t address, const char *module, const char *name);

// Loops that write an array, and must not be left by `break`. The body puts an element for each
// item, or the members of an object for each.
#define json_for_each(json, key, item, array)             \
	JSON_WITHIN(json, key, '[', "]", item##_in_array) \
		array_for_each(item, array)
#define json_for_each_object(json, key, item, array) \
	json_for_each(json, key, item, array)        \
		JSON_WITHIN(json, NULL, '{', "}", item##_in_object)
#define JSON_WITHIN(json, key, opening, closing, once)                \
	for (bool once = (json_open(json, key, opening), true); once; \
	     json_close(json, closing), (once) = false)

void json_put_elements(struct json *json, const uint64_t *numbers, size_t count);
#define json_put_numbers(json, ...)                          \
	json_put_elements(json, (uint64_t[]){ __VA_ARGS__ }, \
			  ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))
