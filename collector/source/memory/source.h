// Readings of the targets' memory, and what became of the pages whose first touch was sampled.
#pragma once

#include "collector/source/source.h"

struct error *memory_source_start(const struct source_context *context, struct source **out);
