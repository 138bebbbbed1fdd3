#include "tests/unit/made_dump.h"

void made_dump_init(struct made_dump *dump)
{
	*dump = (struct made_dump){ 0 };
	made_node(dump, "[.NET Roots]", 0);
}

void made_dump_deinit(struct made_dump *dump)
{
	array_deinit_freeing(&dump->types);
	array_deinit_freeing_member(&dump->nodes, children.items);
}

uint32_t made_node(struct made_dump *dump, const char *type, uint32_t size)
{
	char **name = array_find(known, &dump->types, !strcmp(*known, type));
	if (!name)
		*(name = array_add(&dump->types)) = must_strdup(type);
	*array_add(&dump->nodes) = (struct made_node){ name - dump->types.items, size, { 0 } };
	return dump->nodes.count - 1;
}

void made_edge(struct made_dump *dump, uint32_t from, uint32_t to)
{
	*array_add(&dump->nodes.items[from].children) = to;
}

uint32_t made_child(struct made_dump *dump, uint32_t parent, const char *type, uint32_t size)
{
	uint32_t child = made_node(dump, type, size);
	made_edge(dump, parent, child);
	return child;
}

static void put_ascii(struct buffer *file, const char *text)
{
	buffer_le32(file, text ? strlen(text) : UINT32_MAX);
	buffer_puts(file, text ?: "");
}

static void put_class(struct buffer *file, const char *name, uint64_t version, uint64_t oldest)
{
	buffer_puts(file, "\4\4\1");
	buffer_le64(file, version | oldest << 32);
	put_ascii(file, name);
	buffer_u8(file, 6);
}

static void put_number(struct buffer *blob, int64_t value)
{
	int groups = 1;
	while (value >> (7 * groups - 1) != 0 && value >> (7 * groups - 1) != -1)
		groups++;
	while (groups--)
		buffer_u8(blob, (value >> 7 * groups & 0x7f) | (groups ? 0x80 : 0));
}

static void put_nodes(const struct made_dump *dump, struct buffer *file)
{
	scoped_buffer struct buffer blob = { 0 };
	buffer_le32(file, dump->nodes.count);
	array_for_each(node, &dump->nodes) {
		buffer_le32(file, blob.size);
		put_number(&blob, 2 * node->type + 1);
		put_number(&blob, node->size);
		put_number(&blob, node->children.count);
		array_for_each(child, &node->children)
			put_number(&blob, (int32_t)*child - (node - dump->nodes.items));
	}
	buffer_le32(file, blob.size);
	buffer_append(file, blob.data, blob.size);
}

void made_dump_write(const struct made_dump *dump, struct buffer *file)
{
	static const uint8_t zeros[24];
	put_ascii(file, "!FastSerialization.1");
	put_class(file, "GCHeapDump", 10, 8);
	put_class(file, "Graphs.MemoryGraph", 1, 0);
	buffer_append(file, zeros, 12); // The total size, and the root.
	buffer_le32(file, dump->types.count);
	array_for_each(name, &dump->types) {
		put_ascii(file, *name);
		buffer_le32(file, 0);
		put_ascii(file,
			  span_starts_with(span_of(*name), "System.") ? "System.dll" : "App.dll");
	}
	put_nodes(dump, file);
	buffer_le32(file, 0); // Addresses.
	buffer_puts(file, "\10\1\6\1");
	buffer_le64(file, UINT64_C(0x3f8000003f800000));
	buffer_puts(file, "\1\1");
	put_ascii(file, dump->log);
	buffer_le64(file, 0);
	put_ascii(file, NULL);
	put_ascii(file, "app");
	buffer_append(file, zeros, 24);
	buffer_puts(file, "\6\6");
	uint32_t table = file->size;
	buffer_le32(file, 0);
	buffer_le32(file, table);
	buffer_le32(file, table + 4);
	must_be_whole(file);
}
