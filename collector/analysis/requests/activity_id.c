#include "collector/analysis/requests/activity_id.h"

#include "nettrace/labels.h"

// The path is in nibbles, the high one first; the GUID's last word is a checksum.
#define PATH_NIBBLES 24
#define LAST_SMALL_NUMBER 0xa
#define OVERFLOW_MARK 0xb // The number after it stands for the rest of a path that did not fit.
#define ONE_BYTE_FOLLOWS 0xc // And so on, up to four.

static unsigned nibble_at(const uint8_t *bytes, unsigned index)
{
	return index < PATH_NIBBLES ? bytes[index / 2] >> (index % 2 ? 0 : 4) & 0xf : 0;
}

// The bytes are whole, and little-endian. A spare nibble before them holds the highest bits.
static uint64_t read_long_number(const uint8_t *bytes, unsigned size, unsigned *at)
{
	uint64_t number = *at % 2 ? nibble_at(bytes, (*at)++) : 0;
	for (unsigned i = size; i--;)
		number = number << 8 | (*at / 2 + i < PATH_NIBBLES / 2 ? bytes[*at / 2 + i] : 0);
	*at += 2 * size;
	return number;
}

void activity_path_read(struct activity_path *path, struct span guid)
{
	uint64_t key = 0;
	path->depth = 0;
	for (unsigned at = 0; guid.size == NETTRACE_GUID_SIZE && at < PATH_NIBBLES;) {
		uint64_t number = nibble_at(guid.data, at++);
		// Not the end: runtimes leave a byte free after some numbers.
		if (!number)
			continue;
		if (number >= ONE_BYTE_FOLLOWS)
			number = read_long_number(guid.data, number - ONE_BYTE_FOLLOWS + 1, &at);
		else if (number > LAST_SMALL_NUMBER)
			number = (uint64_t)OVERFLOW_MARK << 40;
		key = (key ^ key >> 29 ^ number << 1) * UINT64_C(0x9e3779b97f4a7c15) + 1;
		path->keys[path->depth++] = key ?: 1;
	}
}

void activity_path_of(struct activity_path *path, const struct record *record)
{
	struct cursor list = cursor_of(record->labels.data, record->labels.size);
	path->depth = 0;
	for (struct nettrace_label label; nettrace_label_next(&list, &label);)
		if (label.kind == NETTRACE_LABEL_ACTIVITY_ID)
			return activity_path_read(path, label.bytes);
}
