#include "collector/analysis/measure.h"

const struct unit unit_ns = { "nanoseconds", "ns", text_duration };
const struct unit unit_bytes = { "bytes", "bytes", text_size };
const struct unit unit_count = { "count", "count", text_count };
