// Which keys of a new configuration a running agent can take. Both functions take settings as they
// were written.
#pragma once

#include <jansson.h>

#include "collector/base/memory.h"

// Appends the keys that differ and need a restart, as "targets.all, http.address".
void config_append_fixed_changes(struct buffer *keys, const json_t *at_start, const json_t *read);
// The settings that are in force after a reload. A new reference.
json_t *config_in_force(const json_t *at_start, const json_t *read);
