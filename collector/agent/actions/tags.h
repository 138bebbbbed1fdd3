// The tags that a client puts on an operation, and finds it by: "a,b". NULL stands for none.
#pragma once

#include "collector/http/json_tree.h"

json_t *tags_parse(const char *text); // A new array of strings.
bool tags_include(const json_t *tags, const char *wanted); // All of them.
