// A recording's settings, as the JSON of RECORD_CONFIG.
#pragma once

#include "collector/base/json.h"
#include "collector/record/builtin.h"
#include "collector/record/config.h"

// `obtained` says what the kernel gave. `change_json` may be NULL.
void config_append_json(struct buffer *out, const struct recording_config *config,
			const struct config_info *obtained, const char *change_json);

// Its name, keywords and level, in an object that is left open.
void provider_open_json(struct json *json, const struct provider *provider);
