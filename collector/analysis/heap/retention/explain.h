// Tells a suspect for what it is: its path, its kind, a sentence and advice.
#pragma once

#include "collector/analysis/heap/retention/retention.h"
#include "collector/base/text.h"

extern const char *const suspect_kind_names[SUSPECT_KINDS]; // Public, in JSON.

void suspect_explain(const struct retention *retention, struct suspect *suspect);
// "+1.5 MiB" and "-7,151"
struct short_text text_size_change(int64_t bytes);
struct short_text text_count_change(int64_t count);
