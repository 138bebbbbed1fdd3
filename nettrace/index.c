#include "nettrace/index.h"

#define MAX_ENTRIES 32768

static size_t entry_count(const struct nettrace_index *index)
{
	return index->entries.size / sizeof(struct nettrace_index_entry);
}

static struct nettrace_index_entry *entries_of(const struct nettrace_index *index)
{
	return (struct nettrace_index_entry *)index->entries.data;
}

void nettrace_index_deinit(struct nettrace_index *index)
{
	buffer_deinit(&index->entries);
	*index = (struct nettrace_index){ 0 };
}

void nettrace_index_add(struct nettrace_index *index, uint64_t offset, uint64_t first_ticks)
{
	if (index->segment_count++ % (UINT64_C(1) << index->thinning))
		return;
	if (entry_count(index) == MAX_ENTRIES) {
		for (size_t i = 0; i < MAX_ENTRIES / 2; i++) {
			entries_of(index)[i] = entries_of(index)[2 * i];
			entries_of(index)[i].flags |= entries_of(index)[2 * i + 1].flags;
		}
		index->entries.size /= 2;
		index->thinning++;
	}
	struct nettrace_index_entry entry = { offset, first_ticks, 0 };
	buffer_append(&index->entries, &entry, sizeof(entry));
}

void nettrace_index_flag(struct nettrace_index *index, uint32_t flags)
{
	if (entry_count(index))
		entries_of(index)[entry_count(index) - 1].flags |= flags;
}

const struct nettrace_index_entry *nettrace_index_at(const struct nettrace_index *index, size_t i)
{
	return i < entry_count(index) ? &entries_of(index)[i] : NULL;
}

uint64_t nettrace_index_find(const struct nettrace_index *index, uint64_t ticks)
{
	// A segment may end with events of the very time at which the next begins.
	uint64_t offset = 0;
	for (size_t i = 1; i < entry_count(index) && entries_of(index)[i].first_ticks < ticks; i++)
		offset = entries_of(index)[i].offset;
	return offset;
}

void nettrace_index_append(struct buffer *out, const struct nettrace_index *index,
			   uint64_t batch_offset)
{
	buffer_le32(out, (uint32_t)entry_count(index));
	for (size_t i = 0; i < entry_count(index); i++) {
		buffer_le64(out, entries_of(index)[i].offset);
		buffer_le64(out, entries_of(index)[i].first_ticks);
		buffer_le32(out, entries_of(index)[i].flags);
	}
	buffer_le64(out, batch_offset);
	buffer_puts(out, INDEX_MAGIC);
	out->failed |= index->entries.failed;
}

bool nettrace_index_parse(struct span block, struct nettrace_index *index)
{
	struct cursor c = cursor_of(block.data, block.size);
	for (uint32_t left = cursor_le32(&c); left && !c.failed; left--) {
		uint64_t offset = cursor_le64(&c);
		nettrace_index_add(index, offset, cursor_le64(&c));
		nettrace_index_flag(index, cursor_le32(&c));
	}
	return !c.failed && !index->entries.failed;
}
