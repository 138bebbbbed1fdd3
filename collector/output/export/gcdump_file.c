#include "collector/output/export/gcdump_file.h"

#include "collector/analysis/heap/retention/dump_file.h"
#include "nettrace/base/utf.h"

#define CHUNK_SIZE (256 * KIB)
#define FLOAT_ONE 0x3f800000u

struct file {
	struct output *output;
	struct buffer pending;
	uint64_t written;
};

static struct error *drain(struct file *file)
{
	if (file->pending.failed)
		return error_no_memory();
	size_t size = file->pending.size;
	file->pending.size = 0;
	file->written += size;
	return size ? output_write(file->output, file->pending.data, size) : NULL;
}

static struct error *drain_if_full(struct file *file)
{
	return file->pending.size < CHUNK_SIZE ? NULL : drain(file);
}

// The count of UTF-16 units, then each unit by itself in the manner of UTF-8.
static void put_string(struct buffer *out, const char *text)
{
	scoped_buffer struct buffer utf16 = { 0 };
	utf8_to_utf16(&utf16, span_of(text));
	out->failed |= utf16.failed;
	buffer_le32(out, text ? utf16.size / 2 : UINT32_MAX);
	for (struct cursor units = cursor_of(utf16.data, utf16.size); cursor_left(&units);) {
		uint16_t unit = cursor_le16(&units);
		if (unit < 0x800) {
			utf8_append(out, unit);
			continue;
		}
		buffer_u8(out, 0xe0 | unit >> 12);
		buffer_u8(out, 0x80 | (unit >> 6 & 0x3f));
		buffer_u8(out, 0x80 | (unit & 0x3f));
	}
}

static void begin_object(struct buffer *out, const char *type, uint32_t version,
			 uint32_t oldest_reader)
{
	buffer_u8(out, GCDUMP_TAG_BEGIN_OBJECT);
	buffer_u8(out,
		  GCDUMP_TAG_BEGIN_OBJECT); // Its type is an object too, whose own type is null.
	buffer_u8(out, GCDUMP_TAG_NULL);
	buffer_le32(out, version);
	buffer_le32(out, oldest_reader);
	put_string(out, type);
	buffer_u8(out, GCDUMP_TAG_END_OBJECT);
}

static void put_head(struct buffer *out, const struct heap_walk *walk,
		     const struct gcdump_nodes *nodes)
{
	put_string(out, "!FastSerialization.1");
	begin_object(out, "GCHeapDump", 10, 8);
	begin_object(out, "Graphs.MemoryGraph", 1, 0);
	buffer_le64(out, walk->bytes);
	buffer_le32(out, nodes->root);
	buffer_le32(out, nodes->types.count);
	array_for_each(type, &nodes->types) {
		put_string(out, type->name);
		buffer_le32(out, type->size);
		put_string(out, type->module);
	}
}

static struct error *put_nodes(struct file *file, const struct gcdump_nodes *nodes)
{
	const struct buffer *blob = &nodes->blob;
	buffer_le32(&file->pending, nodes->count);
	for (size_t at = nodes->first_offset; at < blob->size; at = gcdump_nodes_next(nodes, at)) {
		buffer_le32(&file->pending, at);
		TRY(drain_if_full(file));
	}
	buffer_le32(&file->pending, blob->size);
	for (size_t at = 0; at < blob->size; at += CHUNK_SIZE) {
		buffer_append(&file->pending, blob->data + at,
			      min_u64(CHUNK_SIZE, blob->size - at));
		TRY(drain(file));
	}
	return NULL;
}

static struct error *put_addresses(struct file *file, const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		buffer_le64(&file->pending, addresses[i]);
		TRY(drain_if_full(file));
	}
	return NULL;
}

static void make_log(struct buffer *log, const struct gcdump_nodes *nodes)
{
	buffer_puts(log, GCDUMP_LOG_BY_BRAID BRAID_VERSION "." GCDUMP_LOG_FULL_NAMES);
	array_for_each(type, &nodes->types)
		if (type->full_name && !strchr(type->full_name, '\n'))
			buffer_printf(log, "%td %s\n", type - nodes->types.items, type->full_name);
	must_be_whole(log);
}

static void put_tail(struct file *file, bool is_64_bit, const char *log,
		     const struct gcdump_origin *origin)
{
	struct buffer *out = &file->pending;
	buffer_u8(out, GCDUMP_TAG_BYTE);
	buffer_u8(out, is_64_bit);
	buffer_u8(out, GCDUMP_TAG_END_OBJECT);

	buffer_u8(out, is_64_bit);
	buffer_le32(out, FLOAT_ONE); // Counts and sizes are not samples: they scale by one.
	buffer_le32(out, FLOAT_ONE);
	buffer_u8(out, GCDUMP_TAG_NULL); // No JavaScript heap,
	buffer_u8(out, GCDUMP_TAG_NULL); // and no list of segments.
	put_string(out, log);
	buffer_le64(out, GCDUMP_TICKS_AT_UNIX_EPOCH + origin->unix_ns / GCDUMP_NS_PER_TICK);
	put_string(out, origin->host);
	put_string(out, origin->process_name);
	buffer_le32(out, origin->pid);
	buffer_le64(out, 0); // Committed memory, a notion of Windows.
	buffer_le64(out, origin->resident_bytes);
	buffer_le32(out, 0); // No scale for each type.
	buffer_u8(out, GCDUMP_TAG_END_OBJECT);

	// An empty table of forward references, and the two pointers that lead back to it.
	buffer_u8(out, GCDUMP_TAG_END_OBJECT);
	uint32_t table = file->written + out->size;
	buffer_le32(out, 0);
	buffer_le32(out, table);
	buffer_le32(out, table + sizeof(uint32_t));
}

static struct error *write_file(struct file *file, const struct heap_walk *walk,
				const struct gcdump_nodes *nodes,
				const struct gcdump_origin *origin)
{
	put_head(&file->pending, walk, nodes);
	scoped_buffer struct buffer log = { 0 };
	make_log(&log, nodes);
	uint64_t tables = nodes->count * (sizeof(uint32_t) + sizeof(uint64_t));
	if (nodes->blob.size > INT32_MAX ||
	    file->pending.size + tables + nodes->blob.size + 2 * log.size + MIB > UINT32_MAX)
		return error_new("the heap is too large for the 32-bit offsets of a .gcdump file");
	TRY(put_nodes(file, nodes));
	buffer_le32(&file->pending, nodes->count);
	array_for_each(run, &walk->graph.runs) {
		uint64_t addresses[HEAP_RUN_MAX_OBJECTS];
		TRY(put_addresses(file, addresses, heap_run_addresses(run, addresses)));
	}
	TRY(put_addresses(file, nodes->further_addresses.items, nodes->further_addresses.count));
	put_tail(file, walk->trace->pointer_size != 4, buffer_text(&log), origin);
	return drain(file);
}

struct error *gcdump_file_write(const struct heap_walk *walk, const struct gcdump_nodes *nodes,
				const struct gcdump_origin *origin, struct output *output)
{
	struct file file = { .output = output };
	struct error *err = write_file(&file, walk, nodes, origin);
	buffer_deinit(&file.pending);
	return err;
}
