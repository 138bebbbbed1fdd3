// The assemblies that a single-file .NET program carries behind its ELF host.
#pragma once

#include "collector/base/memory.h"
#include "collector/symbols/file_part.h"

// Bytes in the host's data, just before which the SDK writes the manifest's offset.
extern const uint8_t bundle_marker[32];

struct bundle_entry {
	uint64_t offset, size; // In the file.
	char *path;
};

// All zeros is an empty one.
struct bundle {
	ARRAY(struct bundle_entry) entries;
};

// Adds the entries that are stored uncompressed, if `host_data`, a writable segment of the host,
// says that the file is a bundle.
void bundle_read(struct bundle *bundle, struct file_part file, struct file_part host_data);
void bundle_deinit(struct bundle *bundle);
const struct bundle_entry *bundle_entry_at(const struct bundle *bundle, uint64_t offset);
const struct bundle_entry *bundle_find(const struct bundle *bundle, const char *path);
