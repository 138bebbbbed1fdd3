// Tokens and keys that are kept in files. They are read at each use, so they can be rotated.
#pragma once

#include "nettrace/base/error.h"

// The file's text without a byte-order mark and the space around it, to be freed. An empty file
// is an error, and so is one above `max_size`.
struct error *secret_file_read(const char *path, size_t max_size, char **text);
// The same for a file that holds one token.
struct error *secret_read(const char *path, char **token);
// Takes a time that says nothing about where the two differ.
bool secret_equals(const char *secret, const char *guess);
