// What the formats share.
#pragma once

#include "collector/analysis/profile/profile.h"
#include "collector/output/export/export.h"
#include "collector/output/stream.h"

void folded_write(struct output_stream *stream, const struct profile *profile);
void speedscope_write(struct output_stream *stream, const struct profile *profile);
struct sink *timeline_create(struct trace *trace, struct output *output);
