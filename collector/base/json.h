// Members of a JSON object, for output that is too frequent to build a tree for.
#pragma once

#include "nettrace/base/buffer.h"

// Appends `"key": `, after a comma unless the buffer ends with '{'. Keys are not escaped.
void json_put_key(struct buffer *out, const char *key);
void json_put_number(struct buffer *out, const char *key, uint64_t number);
void json_put_boolean(struct buffer *out, const char *key, bool value);
void json_put_text(struct buffer *out, const char *key, const char *text); // NULL gives null.
void json_put_hex(struct buffer *out, const char *key, struct span bytes);
// The key, and '{' or '['.
void json_open_member(struct buffer *out, const char *key, char bracket);
// Appends '{', after a comma unless the buffer ends with '['.
void json_open_element(struct buffer *out);
// One element of a "stack". `name` may be NULL.
void json_put_frame(struct buffer *out, uint64_t address, const char *module, const char *name);
