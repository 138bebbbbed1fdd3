// A batch holds the new rows of each table, then one event block for each channel. Other readers
// see channels as capturing threads, and sort them as a runtime's. Ours merges by time, then by
// channel; an event that this would put ahead of an earlier one starts a new batch.
#include "nettrace/writer.h"

#include <sys/random.h>
#include <xxhash.h>

#include "nettrace/base/map.h"
#include "nettrace/blocks.h"
#include "nettrace/index.h"
#include "nettrace/metadata.h"

#define BATCH_TARGET_SIZE (256 * KIB)
#define MAX_ROW_HEADER_SIZE 64
// TraceEvent keeps sequence numbers and its count of lost events in signed 32 bits.
#define MAX_SEQUENCE_GAP 0x7fff0000u

struct channel {
	struct buffer rows;
	uint32_t count;
	uint64_t first_ticks;
	struct nettrace_row previous; // All zeros at the start of a block.
	uint32_t sequence; // Of its last event in this segment.
};

// Stacks or label lists. Their 96-bit hashes stand in for them, so that they need not be kept.
struct interned {
	struct map ids;
	uint32_t count, written_count;
	struct buffer rows;
};

struct nettrace_writer {
	struct channel channels[NETTRACE_CHANNEL_COUNT];
	size_t batch_size;
	uint32_t batch_event_count;
	uint64_t batch_first_ticks, last_ticks;
	unsigned last_channel;
	uint32_t lost;
	uint64_t event_count;

	struct interned stacks, labels;
	struct buffer types, threads;
	uint32_t type_count, thread_count;

	uint32_t pointer_size;
	uint64_t hash_seed;
	uint32_t segment, segment_flags;
	struct nettrace_extent extent;
	uint64_t offset, segment_offset; // In the stream.
	struct nettrace_index index;
	struct buffer blocks, output;
};

static void append_stream_header(struct nettrace_writer *writer,
				 const struct nettrace_header *header)
{
	struct buffer *out = &writer->output;
	buffer_puts(out, NETTRACE_MAGIC);
	buffer_le32(out, 0);
	buffer_le32(out, 6);
	buffer_le32(out, 0);
	trace_block_append(&writer->blocks, header);
	block_append_header(out, BLOCK_TRACE, writer->blocks.size);
	buffer_append(out, writer->blocks.data, writer->blocks.size);
	uint32_t checksum = block_checksum(buffer_span(out));
	block_append_header(out, BLOCK_SEAL, sizeof(checksum));
	buffer_le32(out, checksum);
	out->failed |= writer->blocks.failed;
	writer->blocks.size = 0;
	writer->offset = writer->segment_offset = out->size;
}

struct error *nettrace_writer_create(const struct nettrace_header *header,
				     struct nettrace_writer **out)
{
	struct nettrace_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	writer->pointer_size = header->pointer_size;
	(void)!getrandom(&writer->hash_seed, sizeof(writer->hash_seed), GRND_NONBLOCK);
	append_stream_header(writer, header);
	*out = writer;
	return NULL;
}

void nettrace_writer_destroy(struct nettrace_writer *writer)
{
	if (!writer)
		return;
	for (unsigned i = 0; i < NETTRACE_CHANNEL_COUNT; i++)
		buffer_deinit(&writer->channels[i].rows);
	map_deinit(&writer->stacks.ids);
	map_deinit(&writer->labels.ids);
	buffer_deinit(&writer->stacks.rows);
	buffer_deinit(&writer->labels.rows);
	buffer_deinit(&writer->types);
	buffer_deinit(&writer->threads);
	buffer_deinit(&writer->blocks);
	buffer_deinit(&writer->output);
	nettrace_index_deinit(&writer->index);
	free(writer);
}

uint32_t nettrace_writer_add_type(struct nettrace_writer *writer, const struct nettrace_type *type)
{
	size_t before = writer->types.size;
	nettrace_append_v6_metadata(&writer->types, ++writer->type_count, type);
	writer->batch_size += writer->types.size - before;
	return writer->type_count;
}

static void append_thread_row(struct buffer *out, uint32_t index, uint64_t pid, uint64_t tid)
{
	size_t begin = buffer_begin_sized(out);
	buffer_varuint(out, index);
	buffer_u8(out, THREAD_INFO_PID);
	buffer_varuint(out, pid);
	buffer_u8(out, THREAD_INFO_TID);
	buffer_varuint(out, tid);
	buffer_end_sized(out, begin);
}

uint32_t nettrace_writer_add_thread(struct nettrace_writer *writer, uint64_t pid, uint64_t tid)
{
	// The first indexes are those of the channels.
	for (; writer->thread_count < NETTRACE_CHANNEL_COUNT; writer->thread_count++)
		append_thread_row(&writer->threads, writer->thread_count, 0, 0);
	size_t before = writer->threads.size;
	append_thread_row(&writer->threads, writer->thread_count, pid, tid);
	writer->batch_size += writer->threads.size - before;
	return writer->thread_count++;
}

// Returns true if the id is new, and its row is to be appended.
static bool intern(struct nettrace_writer *writer, struct interned *table, struct span bytes,
		   uint32_t *id)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data, bytes.size, writer->hash_seed);
	uint64_t known = MAP_NUMBER(map_get(&table->ids, hash.low64));
	*id = (uint32_t)known;
	if (likely(known && known >> 32 == hash.high64 >> 32))
		return false;
	*id = ++table->count;
	table->rows.failed |=
		!map_put(&table->ids, hash.low64, MAP_VALUE(hash.high64 >> 32 << 32 | *id));
	writer->batch_size += bytes.size;
	return true;
}

uint32_t nettrace_writer_intern_stack(struct nettrace_writer *writer, const uint64_t *frames,
				      size_t count)
{
	uint32_t id = 0;
	struct span bytes = { (const uint8_t *)frames, count * sizeof(*frames) };
	if (!count || !intern(writer, &writer->stacks, bytes, &id))
		return id;
	buffer_le32(&writer->stacks.rows, (uint32_t)(count * writer->pointer_size));
	for (size_t i = 0; i < count; i++)
		buffer_append(&writer->stacks.rows, &(uint64_t){ htole64(frames[i]) },
			      writer->pointer_size == 4 ? 4 : 8);
	return id;
}

uint32_t nettrace_writer_intern_labels(struct nettrace_writer *writer, struct span labels)
{
	uint32_t id = 0;
	if (labels.size && intern(writer, &writer->labels, labels, &id))
		buffer_append(&writer->labels.rows, labels.data, labels.size);
	return id;
}

static inline uint8_t *put_if_changed(uint8_t *at, uint64_t value, uint64_t previous,
				      unsigned *flags, enum row_flag flag)
{
	if (value == previous)
		return at;
	*flags |= flag;
	return put_varuint(at, value);
}

static void append_row(struct channel *channel, const struct nettrace_row *row, uint32_t lost,
		       unsigned flags)
{
	uint8_t *start = buffer_reserve(&channel->rows, MAX_ROW_HEADER_SIZE + row->payload.size);
	if (unlikely(!start))
		return;
	const struct nettrace_row *previous = &channel->previous;
	uint8_t *at =
		put_if_changed(start + 1, row->type_id, previous->type_id, &flags, ROW_METADATA);
	if (!channel->count || lost || row->cpu != previous->cpu) {
		flags |= ROW_CAPTURE;
		at = put_varuint(at, (uint32_t)(lost + (channel->count ? 0 : channel->sequence)));
		*at++ = (uint8_t)row->channel;
		at = put_varuint(at, row->cpu);
	}
	at = put_if_changed(at, row->thread_id, previous->thread_id, &flags, ROW_THREAD);
	at = put_if_changed(at, row->stack_id, previous->stack_id, &flags, ROW_STACK);
	at = put_varuint(at, row->ticks - previous->ticks);
	at = put_if_changed(at, row->labels_id, previous->labels_id, &flags, ROW_LABELS);
	at = put_if_changed(at, row->payload.size, previous->payload.size, &flags,
			    ROW_PAYLOAD_SIZE);
	*start = (uint8_t)flags;
	if (row->payload.size)
		memcpy(at, row->payload.data, row->payload.size);
	channel->rows.size += (size_t)(at - start) + row->payload.size;
	if (!channel->count++)
		channel->first_ticks = row->ticks;
	channel->sequence += lost + 1;
	channel->previous = *row;
}

void nettrace_writer_add_event(struct nettrace_writer *writer, const struct nettrace_row *row)
{
	if (unlikely(row->ticks == writer->last_ticks && row->channel < writer->last_channel))
		nettrace_writer_end_batch(writer);
	unsigned flags = 0;
	if (unlikely(!writer->batch_event_count++)) {
		writer->batch_first_ticks = row->ticks;
		// TraceEvent would put a sorted event ahead of waiting ones of the same time.
		flags = row->ticks > writer->last_ticks ? ROW_SORTED : 0;
	}
	uint32_t lost = row->channel ? 0 : writer->lost;
	writer->lost -= lost;
	struct channel *channel = &writer->channels[row->channel];
	size_t before = channel->rows.size;
	append_row(channel, row, lost, flags);
	writer->last_ticks = row->ticks;
	writer->last_channel = row->channel;
	writer->event_count++;
	writer->batch_size += channel->rows.size - before;
	if (unlikely(writer->batch_size >= BATCH_TARGET_SIZE))
		nettrace_writer_end_batch(writer);
}

void nettrace_writer_note_loss(struct nettrace_writer *writer, uint64_t count)
{
	writer->lost =
		(uint32_t)min_u64(writer->lost + min_u64(count, UINT32_MAX), MAX_SEQUENCE_GAP);
}

void nettrace_writer_flag_segment(struct nettrace_writer *writer, uint32_t flags)
{
	writer->segment_flags |= flags;
}

// Moves `head` and `rows` into a block of the batch, and empties them.
static struct batch_entry *add_block(struct nettrace_writer *writer, struct batch *batch,
				     enum block_kind kind, struct buffer *head, struct buffer *rows)
{
	struct buffer *blocks = &writer->blocks;
	struct batch_entry *entry = &batch->entries[batch->count++];
	*entry = (struct batch_entry){ .kind = kind, .size = (uint32_t)(head->size + rows->size) };
	size_t start = blocks->size;
	block_append_header(blocks, kind, entry->size);
	buffer_append(blocks, head->data, head->size);
	buffer_append(blocks, rows->data, rows->size);
	blocks->failed |= head->failed || rows->failed;
	if (!blocks->failed)
		entry->checksum =
			block_checksum((struct span){ blocks->data + start, blocks->size - start });
	head->size = rows->size = 0;
	return entry;
}

static void add_sequence_point(struct nettrace_writer *writer, struct batch *batch,
			       struct buffer *head)
{
	buffer_le64(head, batch->first_ticks);
	buffer_le32(head, FLUSH_THREADS | FLUSH_METADATA);
	buffer_le32(head, 0);
	add_block(writer, batch, BLOCK_SEQUENCE_POINT, head, &(struct buffer){ 0 });
}

static void add_interned(struct nettrace_writer *writer, struct batch *batch, enum block_kind kind,
			 struct buffer *head, struct interned *table)
{
	if (table->count == table->written_count)
		return;
	buffer_le32(head, table->written_count + 1);
	buffer_le32(head, table->count - table->written_count);
	table->written_count = table->count;
	add_block(writer, batch, kind, head, &table->rows);
}

static void add_tables(struct nettrace_writer *writer, struct batch *batch, struct buffer *head)
{
	if (writer->types.size || writer->types.failed) {
		buffer_le16(head, 0);
		add_block(writer, batch, BLOCK_METADATA, head, &writer->types);
	}
	if (writer->threads.size || writer->threads.failed)
		add_block(writer, batch, BLOCK_THREADS, head, &writer->threads);
	add_interned(writer, batch, BLOCK_STACKS, head, &writer->stacks);
	add_interned(writer, batch, BLOCK_LABELS, head, &writer->labels);
}

static void add_channels(struct nettrace_writer *writer, struct batch *batch, struct buffer *head)
{
	for (unsigned i = 0; i < NETTRACE_CHANNEL_COUNT; i++) {
		struct channel *channel = &writer->channels[i];
		if (!channel->count && !channel->rows.failed)
			continue;
		buffer_le16(head, EVENT_BLOCK_HEADER_SIZE);
		buffer_le16(head, EVENT_BLOCK_COMPRESSED);
		buffer_le64(head, channel->first_ticks);
		buffer_le64(head, channel->previous.ticks);
		struct batch_entry *entry =
			add_block(writer, batch, BLOCK_EVENTS, head, &channel->rows);
		entry->channel = (uint8_t)i;
		entry->event_count = channel->count;
		channel->count = 0;
		channel->previous = (struct nettrace_row){ 0 };
	}
}

static void emit_batch(struct nettrace_writer *writer, const struct batch *batch)
{
	batch_append(&writer->output, batch);
	buffer_append(&writer->output, writer->blocks.data, writer->blocks.size);
	writer->output.failed |= writer->blocks.failed;
	writer->offset += batch_size(batch);
	writer->blocks.size = 0;
}

void nettrace_writer_end_batch(struct nettrace_writer *writer)
{
	if (!writer->batch_event_count)
		return;
	scoped_buffer struct buffer head = { 0 };
	struct batch batch = { .segment = writer->segment,
			       .first_ticks = writer->batch_first_ticks,
			       .last_ticks = writer->last_ticks };
	if (writer->offset == writer->segment_offset) {
		nettrace_index_add(&writer->index, writer->offset, batch.first_ticks);
		add_sequence_point(writer, &batch, &head);
	}
	add_tables(writer, &batch, &head);
	add_channels(writer, &batch, &head);
	emit_batch(writer, &batch);
	writer->batch_size = writer->batch_event_count = 0;
	writer->extent = (struct nettrace_extent){ writer->event_count, writer->last_ticks };
}

static void forget_interned(struct interned *table)
{
	map_clear(&table->ids);
	table->count = table->written_count = 0;
	table->rows.size = 0;
}

void nettrace_writer_end_segment(struct nettrace_writer *writer)
{
	nettrace_writer_end_batch(writer);
	nettrace_index_flag(&writer->index, writer->segment_flags);
	writer->segment_flags = 0;
	forget_interned(&writer->stacks);
	forget_interned(&writer->labels);
	writer->types.size = writer->threads.size = writer->batch_size = 0;
	writer->type_count = writer->thread_count = 0;
	for (unsigned i = 0; i < NETTRACE_CHANNEL_COUNT; i++)
		writer->channels[i].sequence = 0;
	writer->segment += writer->offset != writer->segment_offset;
	writer->segment_offset = writer->offset;
}

void nettrace_writer_finish(struct nettrace_writer *writer, uint64_t end_ticks)
{
	nettrace_writer_end_segment(writer);
	end_ticks = max_u64(end_ticks, writer->last_ticks);
	scoped_buffer struct buffer head = { 0 };
	struct batch batch = { .segment = writer->segment,
			       .first_ticks = end_ticks,
			       .last_ticks = end_ticks };
	add_sequence_point(writer, &batch, &head);
	nettrace_index_append(&head, &writer->index, writer->offset);
	add_block(writer, &batch, BLOCK_INDEX, &head, &(struct buffer){ 0 });
	emit_batch(writer, &batch);
	block_append_header(&writer->output, BLOCK_END, 0);
}

struct buffer *nettrace_writer_output(struct nettrace_writer *writer)
{
	return &writer->output;
}

struct nettrace_extent nettrace_writer_extent(const struct nettrace_writer *writer)
{
	return writer->extent;
}

uint64_t nettrace_writer_segment_size(const struct nettrace_writer *writer)
{
	return writer->offset - writer->segment_offset + writer->batch_size;
}

uint64_t nettrace_writer_event_count(const struct nettrace_writer *writer)
{
	return writer->event_count;
}

size_t nettrace_writer_id_count(const struct nettrace_writer *writer)
{
	return (size_t)writer->stacks.count + writer->labels.count + writer->type_count +
	       writer->thread_count;
}
