// Finds the blocks of a stream: FastSerialization objects before version 6, plain blocks in it,
// and checksummed batches in our own traces. After damage it looks for a place to go on from.

#include "nettrace/reader_state.h"

#define SERIALIZER_MAGIC "\x14\0\0\0!FastSerialization.1"
#define SERIALIZER_MAGIC_SIZE (sizeof(SERIALIZER_MAGIC) - 1)
#define FIRST_TYPE_WITHIN 64
// How every object but the first begins: two openings, a null type, and version 2 twice.
#define OBJECT_MARK "\x05\x05\x01\x02\0\0\0\x02\0\0\0"
#define OBJECT_MAX_NAME_SIZE 32
#define TAG_NULL 1
#define TAG_END_OBJECT 6
#define BLOCK_UNKNOWN 0xff

// A block as far as it is there. `contents` is short if the cursor that read it has failed.
struct block {
	enum block_kind kind;
	struct span contents;
	bool malformed;
};

static struct cursor unread(const struct nettrace_reader *reader)
{
	if (!reader->input.data)
		return cursor_of("", 0);
	return cursor_of(reader->input.data + reader->consumed,
			 reader->input.size - reader->consumed);
}

static struct span take_contents(struct cursor *c, size_t size)
{
	struct span present = cursor_span(c, min_u64(size, cursor_left(c)));
	c->failed |= present.size < size;
	return present;
}

static struct block read_v6_block(struct cursor *c)
{
	uint32_t header = cursor_le32(c);
	return (struct block){ .kind = c->failed ? BLOCK_UNKNOWN : header >> 24,
			       .contents = take_contents(c, header & BLOCK_MAX_SIZE) };
}

static enum block_kind object_kind(struct span name)
{
	static const char *const names[] = {
		[BLOCK_TRACE] = "Trace",
		[BLOCK_EVENTS] = "EventBlock",
		[BLOCK_METADATA] = "MetadataBlock",
		[BLOCK_SEQUENCE_POINT] = "SPBlock",
		[BLOCK_STACKS] = "StackBlock",
	};
	for (unsigned kind = BLOCK_TRACE; kind < ARRAY_SIZE(names); kind++)
		if (span_equals(name, names[kind]))
			return kind;
	return BLOCK_UNKNOWN;
}

// `offset` is that of the cursor's first byte in the stream, on which the padding depends.
static struct block read_object(struct cursor *c, uint64_t offset)
{
	struct block block = { .kind = BLOCK_UNKNOWN };
	uint8_t tag = cursor_u8(c);
	if (tag == TAG_NULL)
		return (struct block){ .kind = BLOCK_END };
	uint16_t type_tags = cursor_le16(c);
	cursor_le64(c); // Its version, and that which a reader needs.
	uint32_t name_size = cursor_le32(c);
	if (c->failed)
		return block;
	if (tag != 5 || type_tags != 0x0105 || name_size > OBJECT_MAX_NAME_SIZE)
		return (struct block){ .malformed = true };
	block.kind = object_kind(cursor_span(c, name_size));
	bool closed = cursor_u8(c) == TAG_END_OBJECT;
	uint32_t size = block.kind == BLOCK_TRACE ? TRACE_BLOCK_V4_SIZE : cursor_le32(c);
	if (!c->failed && (!closed || block.kind == BLOCK_UNKNOWN || size > BLOCK_MAX_SIZE))
		return (struct block){ .malformed = true };
	if (block.kind != BLOCK_TRACE)
		cursor_take(c, -(offset + c->offset) % 4);
	block.contents = take_contents(c, size);
	block.malformed = cursor_u8(c) != TAG_END_OBJECT && !c->failed;
	return block;
}

static bool end_with(struct nettrace_reader *reader, struct error *err)
{
	reader_report(reader, err);
	reader->phase = PHASE_ENDED;
	return true;
}

static bool end_as_cut(struct nettrace_reader *reader, const char *where)
{
	reader->block_offset = reader->input_offset + reader->input.size;
	return end_with(reader, error_damaged("the trace is cut short %s", where));
}

static bool starts_like(struct cursor c, const char *magic, size_t size)
{
	return !cursor_left(&c) ||
	       memcmp(c.data + c.offset, magic, min_u64(size, cursor_left(&c))) == 0;
}

// PerfView's serializer writes several kinds of file, and the type of the first object tells which.
// NULL if it takes more bytes to tell.
static struct error *refuse_serialized(struct cursor c, bool input_ended)
{
	static const char heap_dump[] = "GCHeapDump";
	size_t size = min_u64(cursor_left(&c), FIRST_TYPE_WITHIN);
	if (memmem(c.data + c.offset, size, heap_dump, strlen(heap_dump)))
		return error_new("this is a heap dump, not a trace: `braid report` reads it, as do "
				 "PerfView, Visual Studio and `dotnet-gcdump report`");
	if (size < FIRST_TYPE_WITHIN && !input_ended)
		return NULL;
	return error_new(
		"this is a NetPerf trace, from .NET Core 2.x, or another of PerfView's files; "
		"only NetTrace can be read");
}

// Leaves the cursor failed if it takes more bytes to tell.
static struct error *read_stream_header(struct cursor *c, uint32_t *version)
{
	if (c->size >= sizeof(uint32_t) && !starts_like(*c, NETTRACE_MAGIC, MAGIC_SIZE))
		return error_new("this is not a NetTrace file: it lacks the signature");
	cursor_take(c, MAGIC_SIZE);
	if (starts_like(*c, SERIALIZER_MAGIC, SERIALIZER_MAGIC_SIZE)) {
		cursor_take(c, SERIALIZER_MAGIC_SIZE);
		*version = 4;
		return NULL;
	}
	uint32_t reserved = cursor_le32(c);
	*version = cursor_le32(c);
	cursor_le32(c); // Minor versions only add what can be skipped.
	if (c->failed || (!reserved && *version == 6))
		return NULL;
	if (reserved)
		return error_damaged("the stream header is malformed");
	return error_new("NetTrace version %u is not supported; versions 4 to 6 are", *version);
}

// Our traces follow the trace block with a checksum of all that is before it.
static struct error *check_seal(const struct nettrace_header *header, struct span sealed,
				struct block seal)
{
	struct cursor c = cursor_of(seal.contents.data, seal.contents.size);
	if (seal.kind != BLOCK_SEAL || seal.malformed ||
	    cursor_le32(&c) != block_checksum(sealed) || c.failed)
		return error_damaged("the trace's header fails its checksum");
	const char *layout = nettrace_header_value(header, LAYOUT_KEY) ?: "";
	if (strcmp(layout, LAYOUT_VERSION) != 0)
		return error_new("it was written by a later braid, in layout '%.8s'; "
				 "this one reads layout %s",
				 layout, LAYOUT_VERSION);
	return NULL;
}

static bool wait_for_header(struct nettrace_reader *reader)
{
	if (!reader->input_ended)
		return false;
	if (!reader->input.size)
		return end_with(reader, error_new("the input is empty"));
	if (!starts_like(unread(reader), NETTRACE_MAGIC, MAGIC_SIZE))
		return end_with(reader, error_new("this is not a NetTrace file: it is too short"));
	return end_as_cut(reader, "within its header");
}

static bool step_header(struct nettrace_reader *reader)
{
	struct cursor c = unread(reader);
	struct nettrace_header *header = &reader->header;
	if (c.size >= sizeof(uint32_t) && starts_like(c, SERIALIZER_MAGIC, SERIALIZER_MAGIC_SIZE)) {
		struct error *refusal = refuse_serialized(c, reader->input_ended);
		return refusal && end_with(reader, refusal);
	}
	struct error *err = read_stream_header(&c, &header->version);
	if (err)
		return end_with(reader, err);
	struct block block = header->version >= 6 ? read_v6_block(&c) : read_object(&c, 0);
	if (c.failed)
		return wait_for_header(reader);
	if (block.malformed || block.kind != BLOCK_TRACE)
		return end_with(reader, error_damaged("the trace's header is missing"));
	pool_deinit(&reader->header_pool);
	err = trace_block_parse(block.contents, &reader->header_pool, header);
	if (err)
		return end_with(reader, err);

	struct span sealed = { c.data, c.offset };
	struct cursor seal = cursor_sub(&c, BLOCK_HEADER_SIZE + sizeof(uint32_t));
	if (header->version >= 6 && c.failed && !reader->input_ended)
		return false;
	struct block next = read_v6_block(&seal);
	next.malformed = seal.failed;
	reader->status.segmented =
		header->version >= 6 && !c.failed &&
		(next.kind == BLOCK_SEAL || nettrace_header_value(header, LAYOUT_KEY));
	reader_report(reader, reader->status.segmented ? check_seal(header, sealed, next) : NULL);
	if (reader->phase == PHASE_ENDED)
		return true;
	reader->consumed = reader->status.segmented ? c.offset : sealed.size;
	reader->settled_ticks = header->sync_ticks;
	reader->header_is_new = reader->has_changes = true;
	reader->phase = PHASE_BLOCKS;
	return true;
}

static bool start_search(struct nettrace_reader *reader, const char *what)
{
	if (!reader->batch_damaged)
		reader_report(reader, error_damaged("%s is damaged", what));
	reader->consumed++;
	reader->phase = PHASE_SEARCHING;
	return true;
}

static bool step_search(struct nettrace_reader *reader)
{
	// Events that wait for their turn need the stacks that are about to be dropped.
	if (reader->runs.count) {
		reader->horizon_ticks = UINT64_MAX;
		return true;
	}
	const char *mark = reader->status.segmented ? BATCH_MAGIC : OBJECT_MARK;
	size_t mark_size = reader->status.segmented ? MAGIC_SIZE : sizeof(OBJECT_MARK) - 1;
	size_t lead = reader->status.segmented ? BLOCK_HEADER_SIZE : 0;
	struct cursor c = unread(reader);
	const uint8_t *found =
		c.size > lead ? memmem(c.data + lead, c.size - lead, mark, mark_size) : NULL;
	if (!found) {
		reader->consumed += sub_or_zero(c.size, lead + mark_size);
		return reader->input_ended && end_with(reader, NULL);
	}
	reader->consumed += (size_t)(found - c.data) - lead;
	reader->phase = PHASE_BLOCKS;
	reader->horizon_ticks = 0;
	// A sequence point may have been lost, after which the same ids mean other stacks.
	if (!reader->status.segmented)
		tables_flush(&reader->tables, 0);
	return true;
}

static bool step_block(struct nettrace_reader *reader)
{
	struct cursor c = unread(reader);
	struct block block = reader->header.version >= 6 ? read_v6_block(&c)
							 : read_object(&c, reader->block_offset);
	if (block.malformed)
		return start_search(reader, "the frame of a block");
	if (c.failed && !reader->input_ended)
		return false;
	if (c.failed) {
		if (block.kind == BLOCK_EVENTS)
			contents_salvage(reader, block.contents);
		return end_as_cut(reader, c.size ? "within a block" : "before its end marker");
	}
	if (block.kind == BLOCK_END)
		return end_with(reader, NULL);
	if (block.kind == BLOCK_SEQUENCE_POINT && reader->runs.count) {
		reader->horizon_ticks = UINT64_MAX;
		return true;
	}
	reader->consumed += c.offset;
	reader_report(reader, contents_read(reader, block.kind, block.contents));
	return true;
}

static bool is_skipped(const struct nettrace_reader *reader, const struct batch *batch,
		       const struct batch_entry *entry)
{
	if (entry->kind != BLOCK_EVENTS || entry->channel >= 32)
		return false;
	return (reader->skipped_channels >> entry->channel & 1) ||
	       (entry->channel && batch->last_ticks < reader->skip_before_ticks);
}

// `bytes` are short of the block's size if the input has ended.
static void read_batch_block(struct nettrace_reader *reader, const struct batch_entry *entry,
			     struct span bytes)
{
	struct span contents = { bytes.data + BLOCK_HEADER_SIZE, bytes.size - BLOCK_HEADER_SIZE };
	// A short block that holds the start of another batch is damaged, not cut off.
	if (contents.size < entry->size &&
	    !memmem(bytes.data, bytes.size, BATCH_MAGIC, MAGIC_SIZE)) {
		if (entry->kind == BLOCK_EVENTS && !reader->batch_damaged)
			contents_salvage(reader, contents);
	} else if (contents.size < entry->size || block_checksum(bytes) != entry->checksum) {
		reader->batch_damaged = true;
		reader->status.unreadable_count += entry->event_count;
		reader_report(reader, error_damaged("a block fails its checksum"));
	} else if (entry->kind != BLOCK_SEQUENCE_POINT || !reader->runs.count) {
		reader_report(reader, contents_read(reader, entry->kind, contents));
	}
}

static void read_batch(struct nettrace_reader *reader, const struct batch *batch, struct cursor *c)
{
	// The sequence point that opens a segment does this too, but may have been lost.
	if (batch->segment != reader->segment)
		tables_flush(&reader->tables, FLUSH_THREADS | FLUSH_METADATA);
	reader->segment = batch->segment;
	reader->batch_damaged = false;
	uint64_t offset = reader->block_offset;
	cursor_take(c, batch_header_size(batch));
	size_t sound_size = c->offset;
	for (uint32_t i = 0; i < batch->count && reader->phase == PHASE_BLOCKS; i++) {
		const struct batch_entry *entry = &batch->entries[i];
		reader->block_offset = offset + c->offset;
		reader->status.index_seen |= entry->kind == BLOCK_INDEX;
		struct span bytes = take_contents(c, BLOCK_HEADER_SIZE + entry->size);
		if (is_skipped(reader, batch, entry) && !c->failed)
			reader->status.event_count += entry->event_count;
		else if (bytes.size >= BLOCK_HEADER_SIZE && !is_skipped(reader, batch, entry))
			read_batch_block(reader, entry, bytes);
		sound_size = reader->batch_damaged ? sound_size : c->offset;
	}
	// A wrapping leaves out what it cannot read, so the next batch may begin within this one.
	reader->consumed += sound_size;
	if (reader->batch_damaged && reader->phase == PHASE_BLOCKS)
		reader->phase = PHASE_SEARCHING;
}

// The marker is four zeros, which a batch's magic may follow after an unfinished write. Twelve
// zeros are a wiped batch header instead.
static bool is_end_marker(struct cursor c)
{
	static const char zeros[BLOCK_HEADER_SIZE + MAGIC_SIZE];
	return c.size >= BLOCK_HEADER_SIZE && starts_like(c, zeros, BLOCK_HEADER_SIZE) &&
	       !(c.size >= sizeof(zeros) && starts_like(c, zeros, sizeof(zeros)));
}

static bool step_batch(struct nettrace_reader *reader)
{
	struct cursor c = unread(reader);
	// After damage, four zeros are unlikely to be the end marker.
	if (is_end_marker(c) && !reader->batch_damaged)
		return end_with(reader, NULL);
	struct batch batch;
	enum batch_status status = batch_parse((struct span){ c.data, c.size }, &batch);
	if (status == BATCH_INVALID) {
		start_search(reader, "the header of a batch");
		return reader->batch_damaged = true;
	}
	bool whole = status == BATCH_VALID && batch_size(&batch) <= c.size;
	if (!whole && !reader->input_ended)
		return false;
	if (status == BATCH_VALID)
		read_batch(reader, &batch, &c);
	return whole || reader->phase == PHASE_SEARCHING ||
	       end_as_cut(reader, c.size ? "within a block" : "before its end marker");
}

bool framing_step(struct nettrace_reader *reader)
{
	reader->block_offset = reader->input_offset + reader->consumed;
	switch (reader->phase) {
	case PHASE_HEADER:
		return step_header(reader);
	case PHASE_SEARCHING:
		return step_search(reader);
	default:
		return reader->status.segmented ? step_batch(reader) : step_block(reader);
	}
}
