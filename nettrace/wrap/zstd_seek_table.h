// The seek table of Zstandard's seekable format: a skippable frame at the end of the file.
#pragma once

#include "nettrace/base/util.h"

#define SEEK_TABLE_FRAME_MAGIC 0x184d2a5eu
#define SEEK_FOOTER_MAGIC 0x8f92eab1u
#define SEEK_FOOTER_SIZE 9
#define SEEK_ENTRY_SIZE ((size_t)8)
#define SEEK_HAS_CHECKSUMS 0x80 // Each entry then has four more bytes.
#define SEEK_TABLE_MAX_FRAMES 262144

struct seek_entry {
	uint64_t packed_size, plain_size;
};
