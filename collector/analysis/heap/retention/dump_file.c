#include "collector/analysis/heap/retention/dump_file.h"

#include "collector/analysis/heap/types.h"
#include "nettrace/base/utf.h"

#define SIGNATURE "\x14\0\0\0!FastSerialization.1"
#define SIGNATURE_SIZE (sizeof(SIGNATURE) - 1)
#define DUMP_CLASS "GCHeapDump"
#define OLDEST_DUMP_VERSION 9
#define NEWEST_DUMP_VERSION 10
#define NEWEST_GRAPH_VERSION 1
#define LEAST_TYPE_SIZE 12
#define MAX_TYPES (8 * HEAP_MAX_TYPES) // Each has several classes of size.

struct parser {
	struct cursor c;
	struct cursor forward_references;
	ARRAY(struct stored_type) types;
	struct stored_graph graph;
};

static void parser_deinit(struct parser *parser)
{
	array_for_each(type, &parser->types)
		free_all(type->name, type->full_name, (char *)type->module);
	array_deinit(&parser->types);
}

bool gcdump_recognises(struct span head)
{
	return head.size >= SIGNATURE_SIZE && !memcmp(head.data, SIGNATURE, SIGNATURE_SIZE) &&
	       memmem(head.data, min_u64(head.size, GCDUMP_HEAD_SIZE), DUMP_CLASS,
		      strlen(DUMP_CLASS));
}

// The count of UTF-16 units, then each unit by itself in the manner of UTF-8. NULL stands for null.
static char *take_string(struct cursor *c)
{
	uint32_t count = cursor_le32(c);
	if (count == UINT32_MAX || (c->failed |= count > cursor_left(c)))
		return NULL;
	scoped_buffer struct buffer utf16 = { 0 }, text = { 0 };
	for (; count && !c->failed; count--) {
		uint16_t unit = cursor_u8(c);
		int further = (unit >= 0xc0) + (unit >= 0xe0);
		unit &= further ? 0x3f >> further : 0xff;
		while (further--)
			unit = unit << 6 | (cursor_u8(c) & 0x3f);
		buffer_le16(&utf16, unit ?: UTF_REPLACEMENT);
	}
	utf16_to_utf8(&text, must_be_whole(&utf16));
	return must_span_dup(must_be_whole(&text));
}

static struct error *check(const struct cursor *c, const char *part)
{
	return c->failed ? error_new("%s cannot be read at byte %zu", part, c->offset) : NULL;
}

static void expect_tag(struct cursor *c, enum gcdump_tag tag)
{
	struct cursor before = *c;
	if (cursor_u8(c) != tag)
		*c = (struct cursor){ before.data, before.size, before.offset, true };
}

// The file ends with a table of forward references, the table's offset, and the offset of that.
static struct error *read_trailer(struct parser *parser)
{
	struct cursor c = parser->c;
	const size_t offsets_size = 2 * sizeof(uint32_t);
	size_t end = sub_or_zero(c.size, offsets_size);
	cursor_seek(&c, end);
	uint32_t table = cursor_le32(&c);
	bool points_back = cursor_le32(&c) == end;
	cursor_seek(&c, table);
	parser->forward_references = cursor_sub(&c, (size_t)cursor_le32(&c) * sizeof(uint32_t));
	if (c.failed || !points_back || c.offset != end)
		return error_new(
			"the heap dump is cut short or its end is damaged: its %zu bytes do "
			"not end as a .gcdump file does",
			c.size);
	parser->c.size = table;
	return NULL;
}

struct versions {
	uint32_t written, oldest_reader;
};

static struct error *begin_object(struct cursor *c, const char *class, uint32_t newest,
				  struct versions *versions)
{
	expect_tag(c, GCDUMP_TAG_BEGIN_OBJECT);
	expect_tag(c, GCDUMP_TAG_BEGIN_OBJECT);
	expect_tag(c, GCDUMP_TAG_NULL);
	versions->written = cursor_le32(c);
	versions->oldest_reader = cursor_le32(c);
	scoped_free char *name = take_string(c);
	expect_tag(c, GCDUMP_TAG_END_OBJECT);
	TRY(check(c, "the header"));
	if (!span_ends_with(span_of(name), class))
		return error_new("a %s should end at byte %zu", class, c->offset);
	if (versions->oldest_reader > newest)
		return error_new("its %s needs a reader of version %u, and braid reads up to %u",
				 class, versions->oldest_reader, newest);
	return NULL;
}

static struct error *read_types(struct parser *parser)
{
	struct cursor *c = &parser->c;
	uint32_t count = cursor_le32(c);
	if (count > cursor_left(c) / LEAST_TYPE_SIZE || count > MAX_TYPES)
		return error_new("the count of %u types before byte %zu is impossible", count,
				 c->offset);
	for (uint32_t i = 0; i < count && !c->failed; i++) {
		struct stored_type *type = array_add(&parser->types);
		// NativeAOT's names are in its symbol files alone.
		type->name = take_string(c) ?: must_format("Type(%u)", i);
		type->size = (int32_t)cursor_le32(c);
		type->module = take_string(c);
	}
	parser->graph.types = parser->types.items;
	parser->graph.type_count = parser->types.count;
	return check(c, "the table of types");
}

static struct error *read_graph(struct parser *parser)
{
	struct cursor *c = &parser->c;
	struct stored_graph *graph = &parser->graph;
	struct versions versions;
	TRY(begin_object(c, "MemoryGraph", NEWEST_GRAPH_VERSION, &versions));
	cursor_le64(c); // The total size, which we add up ourselves.
	graph->root = cursor_le32(c);
	TRY(read_types(parser));
	graph->count = cursor_le32(c);
	graph->offsets = cursor_span(c, (size_t)graph->count * sizeof(uint32_t));
	TRY(check(c, "the table of nodes"));
	if (graph->count > DUMP_MAX_NODES)
		return error_new("it has %u nodes, and the limit is %u", graph->count,
				 DUMP_MAX_NODES);
	graph->blob = cursor_span(c, cursor_le32(c));
	TRY(check(c, "the nodes"));
	if (versions.oldest_reader) { // Where to look those names up; the reference leads past it.
		struct cursor *forward = &parser->forward_references;
		cursor_seek(forward, (size_t)cursor_le32(c) * sizeof(uint32_t));
		cursor_seek(c, cursor_le32(forward));
		c->failed |= forward->failed;
	}
	cursor_take(c, (size_t)cursor_le32(c) * sizeof(uint64_t));
	expect_tag(c, GCDUMP_TAG_BYTE);
	cursor_u8(c); // Whether pointers have 64 bits.
	expect_tag(c, GCDUMP_TAG_END_OBJECT);
	return check(c, "the table of addresses");
}

static void read_full_names(struct parser *parser, char *log)
{
	char *lines = strstr(log, GCDUMP_LOG_FULL_NAMES);
	parser->graph.has_full_names = lines;
	lines = lines ? lines + strlen(GCDUMP_LOG_FULL_NAMES) : NULL;
	for (char *line, *name; (line = strsep(&lines, "\n"));) {
		size_t index = strtoul(line, &name, 10);
		if (*name == ' ' && index < parser->types.count &&
		    !parser->types.items[index].full_name)
			parser->types.items[index].full_name = must_strdup(name + 1);
	}
}

static bool take_is_above_one(struct cursor *c)
{
	uint32_t bits = cursor_le32(c);
	float value;
	memcpy(&value, &bits, sizeof(value));
	return value > 1;
}

static struct error *read_origin(struct parser *parser, struct dump_origin *origin)
{
	struct cursor *c = &parser->c;
	cursor_u8(c);
	origin->sampled = take_is_above_one(c);
	origin->sampled |= take_is_above_one(c);
	// PerfView's description of the heap's segments may come here, and we need nothing past it.
	for (int object = 0; object < 2; object++)
		if (cursor_u8(c) != GCDUMP_TAG_NULL)
			return check(c, "the description of the process");
	scoped_free char *log = take_string(c);
	uint64_t ticks = cursor_le64(c);
	free(take_string(c)); // The host.
	origin->process_name = take_string(c);
	origin->pid = cursor_le32(c);
	TRY(check(c, "the description of the process"));
	parser->graph.by_braid = span_starts_with(span_of(log), GCDUMP_LOG_BY_BRAID);
	if (!parser->graph.by_braid) // Others write a local time, if any.
		return NULL;
	origin->unix_ns = sub_or_zero(ticks, GCDUMP_TICKS_AT_UNIX_EPOCH) * GCDUMP_NS_PER_TICK;
	read_full_names(parser, log);
	return NULL;
}

static struct error *read_contents(struct parser *parser, struct heap_dump *dump,
				   struct dump_origin *origin)
{
	struct versions versions;
	cursor_take(&parser->c, SIGNATURE_SIZE);
	TRY(begin_object(&parser->c, DUMP_CLASS, NEWEST_DUMP_VERSION, &versions));
	if (versions.written < OLDEST_DUMP_VERSION)
		return error_new("it is of version %u, and braid reads from %u on",
				 versions.written, OLDEST_DUMP_VERSION);
	TRY(read_graph(parser));
	TRY(read_origin(parser, origin));
	return heap_dump_build(dump, &parser->graph);
}

struct error *gcdump_parse(struct span file, bool plain_names, struct heap_dump *dump,
			   struct dump_origin *origin)
{
	if (!file.size)
		return error_new("the file is empty");
	bool cut_early = file.size < GCDUMP_HEAD_SIZE &&
			 !memcmp(file.data, SIGNATURE, min_u64(file.size, SIGNATURE_SIZE));
	if (!cut_early && !gcdump_recognises(file))
		return error_new(
			"this is not a heap dump: it does not begin as a .gcdump file does");
	scoped(parser_deinit) struct parser parser = {
		.c = cursor_of(file.data, file.size),
		.graph.plain_names = plain_names,
	};
	TRY(read_trailer(&parser));
	return error_wrap(read_contents(&parser, dump, origin), "the heap dump is malformed");
}
