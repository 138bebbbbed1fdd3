// A file has one pointer size, so events of 32-bit runtimes are widened to go among 64-bit ones.
#pragma once

#include "collector/record/record.h"
#include "nettrace/base/buffer.h"

// The payload with 64-bit pointers, in `storage`. Whatever no layout describes is kept as it is.
struct span clr_widen_payload(const struct record *record, struct buffer *storage);
