#include "collector/symbols/managed/bundle.h"

#define MAX_HOST_DATA (2 * MIB)
#define MAX_MANIFEST (1 * MIB)
#define MAX_ENTRIES 8192

const uint8_t bundle_marker[] = { 0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38, 0x72, 0x7b, 0x93,
				  0x02, 0x14, 0xd7, 0xa0, 0x32, 0x13, 0xf5, 0xb9, 0xe6, 0xef, 0xae,
				  0x33, 0x18, 0xee, 0x3b, 0x2d, 0xce, 0x24, 0xb3, 0x6a, 0xae };

static uint64_t find_manifest(struct file_part host_data, struct buffer *storage)
{
	struct cursor c = file_part_load(host_data, MAX_HOST_DATA, storage);
	const uint8_t *found =
		c.failed ? NULL : memmem(c.data, c.size, bundle_marker, sizeof(bundle_marker));
	if (!found)
		return 0;
	cursor_seek(&c, (size_t)(found - c.data) - sizeof(uint64_t));
	return cursor_le64(&c);
}

void bundle_read(struct bundle *bundle, struct file_part file, struct file_part host_data)
{
	scoped_buffer struct buffer storage = { 0 };
	uint64_t start = find_manifest(host_data, &storage);
	if (!start)
		return;
	uint64_t manifest_size = min_u64(sub_or_zero(file.size, start), MAX_MANIFEST);
	struct cursor c =
		file_part_load(file_part_slice(file, start, manifest_size), MAX_MANIFEST, &storage);
	uint32_t major_version = cursor_le32(&c);
	cursor_le32(&c); // The minor version.
	uint32_t count = cursor_le32(&c);
	cursor_take(&c, cursor_varuint(&c)); // The bundle's id.
	if (major_version >= 2)
		cursor_take(&c, 40); // Where two JSON files are, and flags.
	for (uint32_t i = 0; i < count && bundle->entries.count < MAX_ENTRIES; i++) {
		uint64_t offset = cursor_le64(&c);
		uint64_t size = cursor_le64(&c);
		bool compressed = major_version >= 6 && cursor_le64(&c);
		cursor_u8(&c); // The kind of file.
		struct span path = cursor_span(&c, cursor_varuint(&c));
		if (c.failed)
			return;
		if (!compressed && file_part_slice(file, offset, size).size)
			*array_add(&bundle->entries) =
				(struct bundle_entry){ offset, size, must_span_dup(path) };
	}
}

void bundle_deinit(struct bundle *bundle)
{
	array_deinit_freeing_member(&bundle->entries, path);
}

const struct bundle_entry *bundle_entry_at(const struct bundle *bundle, uint64_t offset)
{
	return array_find(entry, &bundle->entries,
			  offset >= entry->offset && offset - entry->offset < entry->size);
}

const struct bundle_entry *bundle_find(const struct bundle *bundle, const char *path)
{
	return array_find(entry, &bundle->entries, strcmp(entry->path, path) == 0);
}
