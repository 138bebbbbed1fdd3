// Reads the text files that users write.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

// Appends the file as UTF-8. It may begin with the byte order mark of UTF-8 or of UTF-16LE, as
// Windows saves it. `what` goes before the path in messages: "the GC schema ", or "".
struct error *text_file_read(const char *what, const char *path, size_t max_size,
			     struct buffer *text);
