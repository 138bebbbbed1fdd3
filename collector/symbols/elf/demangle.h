// Readable names for the symbols of native code.
#pragma once

#include "nettrace/base/buffer.h"

// Appends a C++ or Rust symbol as its source spells it, without parameters; any other as it is.
void demangle_append(struct buffer *out, const char *symbol);
