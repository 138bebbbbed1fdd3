// For JSON that others wrote, which jansson parses. Ours is written with base/json.h.
#pragma once

#include <jansson.h>

#include "collector/base/json.h"
#include "collector/base/memory.h"

#define scoped_json scoped(json_decrefp)

// The member if it is a string, else "". Accepts NULL and what is no object.
const char *json_member_text(const json_t *object, const char *key);
void json_put_tree(struct json *json, const char *key, const json_t *tree); // NULL gives null.
// Text from a file is parsed and written anew, so that a damaged one cannot break ours.
void json_put_reparsed(struct json *json, const char *key, const char *text);
