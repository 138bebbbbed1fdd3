#include "collector/symbols/managed/ecma.h"

#define METADATA_MAGIC 0x424a5342
#define MAX_BLOB_SIZE (64 * KIB)
#define ALL_TABLES 64
#define HEAP_FLAG_EXTRA_DATA 0x40

// Tables that only matter for the widths of columns.
enum {
	FIELD_PTR = 0x03,
	METHOD_PTR = 0x05,
	PARAM_PTR = 0x07,
	PARAM,
	INTERFACE_IMPL,
	CONSTANT = 0x0b,
	CUSTOM_ATTRIBUTE,
	FIELD_MARSHAL,
	DECL_SECURITY,
	CLASS_LAYOUT,
	FIELD_LAYOUT,
	STAND_ALONE_SIG,
	EVENT_MAP,
	EVENT_PTR,
	EVENT,
	PROPERTY_MAP,
	PROPERTY_PTR,
	PROPERTY,
	METHOD_SEMANTICS,
	METHOD_IMPL,
	IMPL_MAP = 0x1c,
	FIELD_RVA,
	ENC_LOG,
	ENC_MAP,
	ASSEMBLY_PROCESSOR = 0x21,
	ASSEMBLY_OS,
	ASSEMBLY_REF_PROCESSOR = 0x24,
	ASSEMBLY_REF_OS,
	FILE_TABLE,
	EXPORTED_TYPE,
	MANIFEST_RESOURCE,
	GENERIC_PARAM = 0x2a,
	METHOD_SPEC,
	GENERIC_PARAM_CONSTRAINT,
};

// What a column holds: the number of a table stands for an index into it. 0 ends a row, which
// works because no column points to ECMA_MODULE alone.
enum {
	U16 = ALL_TABLES,
	U32,
	STRING, // The heaps, in the order of their flags.
	GUID,
	BLOB,
	TYPE_DEF_OR_REF, // The coded indexes.
	HAS_CONSTANT,
	HAS_CUSTOM_ATTRIBUTE,
	HAS_FIELD_MARSHAL,
	HAS_DECL_SECURITY,
	MEMBER_REF_PARENT,
	HAS_SEMANTICS,
	METHOD_DEF_OR_REF,
	MEMBER_FORWARDED,
	IMPLEMENTATION,
	CUSTOM_ATTRIBUTE_TYPE,
	RESOLUTION_SCOPE,
};

#define TABLE_BIT(table) (UINT64_C(1) << (table))
#define ANY_TYPE (TABLE_BIT(ECMA_TYPE_DEF) | TABLE_BIT(ECMA_TYPE_REF) | TABLE_BIT(ECMA_TYPE_SPEC))
#define ANY_METHOD (TABLE_BIT(ECMA_METHOD_DEF) | TABLE_BIT(ECMA_MEMBER_REF))
#define ANY_SCOPE \
	(TABLE_BIT(ECMA_MODULE) | TABLE_BIT(ECMA_MODULE_REF) | TABLE_BIT(ECMA_ASSEMBLY_REF))

static const struct {
	unsigned tag_bits;
	uint64_t tables;
} coded_indexes[] = {
	[TYPE_DEF_OR_REF] = { 2, ANY_TYPE },
	[HAS_CONSTANT] = { 2, TABLE_BIT(ECMA_FIELD) | TABLE_BIT(PARAM) | TABLE_BIT(PROPERTY) },
	[HAS_CUSTOM_ATTRIBUTE] = { 5, ANY_TYPE | ANY_METHOD | ANY_SCOPE | TABLE_BIT(ECMA_FIELD) |
					      TABLE_BIT(PARAM) | TABLE_BIT(INTERFACE_IMPL) |
					      TABLE_BIT(DECL_SECURITY) | TABLE_BIT(PROPERTY) |
					      TABLE_BIT(EVENT) | TABLE_BIT(STAND_ALONE_SIG) |
					      TABLE_BIT(ECMA_ASSEMBLY) | TABLE_BIT(FILE_TABLE) |
					      TABLE_BIT(EXPORTED_TYPE) |
					      TABLE_BIT(MANIFEST_RESOURCE) |
					      TABLE_BIT(GENERIC_PARAM) | TABLE_BIT(METHOD_SPEC) |
					      TABLE_BIT(GENERIC_PARAM_CONSTRAINT) },
	[HAS_FIELD_MARSHAL] = { 1, TABLE_BIT(ECMA_FIELD) | TABLE_BIT(PARAM) },
	[HAS_DECL_SECURITY] = { 2, TABLE_BIT(ECMA_TYPE_DEF) | TABLE_BIT(ECMA_METHOD_DEF) |
					   TABLE_BIT(ECMA_ASSEMBLY) },
	[MEMBER_REF_PARENT] = { 3, ANY_TYPE | TABLE_BIT(ECMA_MODULE_REF) |
					   TABLE_BIT(ECMA_METHOD_DEF) },
	[HAS_SEMANTICS] = { 1, TABLE_BIT(EVENT) | TABLE_BIT(PROPERTY) },
	[METHOD_DEF_OR_REF] = { 1, ANY_METHOD },
	[MEMBER_FORWARDED] = { 1, TABLE_BIT(ECMA_FIELD) | TABLE_BIT(ECMA_METHOD_DEF) },
	[IMPLEMENTATION] = { 2, TABLE_BIT(FILE_TABLE) | TABLE_BIT(ECMA_ASSEMBLY_REF) |
					TABLE_BIT(EXPORTED_TYPE) },
	[CUSTOM_ATTRIBUTE_TYPE] = { 3, ANY_METHOD },
	[RESOLUTION_SCOPE] = { 2, ANY_SCOPE | TABLE_BIT(ECMA_TYPE_REF) },
};

static const uint8_t table_columns[ECMA_TABLE_COUNT][ECMA_MAX_COLUMNS] = {
	[ECMA_MODULE] = { U16, STRING, GUID, GUID, GUID },
	[ECMA_TYPE_REF] = { RESOLUTION_SCOPE, STRING, STRING },
	[ECMA_TYPE_DEF] = { U32, STRING, STRING, TYPE_DEF_OR_REF, ECMA_FIELD, ECMA_METHOD_DEF },
	[FIELD_PTR] = { ECMA_FIELD },
	[ECMA_FIELD] = { U16, STRING, BLOB },
	[METHOD_PTR] = { ECMA_METHOD_DEF },
	[ECMA_METHOD_DEF] = { U32, U16, U16, STRING, BLOB, PARAM },
	[PARAM_PTR] = { PARAM },
	[PARAM] = { U16, U16, STRING },
	[INTERFACE_IMPL] = { ECMA_TYPE_DEF, TYPE_DEF_OR_REF },
	[ECMA_MEMBER_REF] = { MEMBER_REF_PARENT, STRING, BLOB },
	[CONSTANT] = { U16, HAS_CONSTANT, BLOB },
	[CUSTOM_ATTRIBUTE] = { HAS_CUSTOM_ATTRIBUTE, CUSTOM_ATTRIBUTE_TYPE, BLOB },
	[FIELD_MARSHAL] = { HAS_FIELD_MARSHAL, BLOB },
	[DECL_SECURITY] = { U16, HAS_DECL_SECURITY, BLOB },
	[CLASS_LAYOUT] = { U16, U32, ECMA_TYPE_DEF },
	[FIELD_LAYOUT] = { U32, ECMA_FIELD },
	[STAND_ALONE_SIG] = { BLOB },
	[EVENT_MAP] = { ECMA_TYPE_DEF, EVENT },
	[EVENT_PTR] = { EVENT },
	[EVENT] = { U16, STRING, TYPE_DEF_OR_REF },
	[PROPERTY_MAP] = { ECMA_TYPE_DEF, PROPERTY },
	[PROPERTY_PTR] = { PROPERTY },
	[PROPERTY] = { U16, STRING, BLOB },
	[METHOD_SEMANTICS] = { U16, ECMA_METHOD_DEF, HAS_SEMANTICS },
	[METHOD_IMPL] = { ECMA_TYPE_DEF, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF },
	[ECMA_MODULE_REF] = { STRING },
	[ECMA_TYPE_SPEC] = { BLOB },
	[IMPL_MAP] = { U16, MEMBER_FORWARDED, STRING, ECMA_MODULE_REF },
	[FIELD_RVA] = { U32, ECMA_FIELD },
	[ENC_LOG] = { U32, U32 },
	[ENC_MAP] = { U32 },
	[ECMA_ASSEMBLY] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },
	[ASSEMBLY_PROCESSOR] = { U32 },
	[ASSEMBLY_OS] = { U32, U32, U32 },
	[ECMA_ASSEMBLY_REF] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB },
	[ASSEMBLY_REF_PROCESSOR] = { U32, ECMA_ASSEMBLY_REF },
	[ASSEMBLY_REF_OS] = { U32, U32, U32, ECMA_ASSEMBLY_REF },
	[FILE_TABLE] = { U32, STRING, BLOB },
	[EXPORTED_TYPE] = { U32, U32, STRING, STRING, IMPLEMENTATION },
	[MANIFEST_RESOURCE] = { U32, U32, STRING, IMPLEMENTATION },
	[ECMA_NESTED_CLASS] = { ECMA_TYPE_DEF, ECMA_TYPE_DEF },
	[ECMA_DOCUMENT] = { BLOB, GUID, BLOB, GUID },
	[ECMA_METHOD_DEBUG] = { ECMA_DOCUMENT, BLOB },
};

static uint8_t column_width(unsigned kind, const uint32_t *row_counts, unsigned heap_flags)
{
	if (kind < ALL_TABLES)
		return row_counts[kind] > UINT16_MAX ? 4 : 2;
	if (kind <= U32)
		return kind == U32 ? 4 : 2;
	if (kind <= BLOB)
		return heap_flags & TABLE_BIT(kind - STRING) ? 4 : 2;
	for (unsigned table = 0; table < ALL_TABLES; table++)
		if (coded_indexes[kind].tables & TABLE_BIT(table) &&
		    row_counts[table] >> (16 - coded_indexes[kind].tag_bits))
			return 4;
	return 2;
}

static bool lay_tables_out(struct ecma *ecma)
{
	uint8_t storage[28 + 4 * ALL_TABLES];
	struct cursor c = file_part_read_some(ecma->tables, 0, storage, sizeof(storage));
	cursor_take(&c, 6); // The version.
	unsigned heap_flags = cursor_le16(&c);
	uint64_t present = cursor_le64(&c);
	cursor_le64(&c); // Which are sorted.
	uint32_t row_counts[ALL_TABLES];
	for (unsigned table = 0; table < ALL_TABLES; table++)
		row_counts[table] = present & TABLE_BIT(table) ? cursor_le32(&c) : 0;

	uint64_t offset = c.offset + (heap_flags & HEAP_FLAG_EXTRA_DATA ? 4 : 0);
	for (unsigned table = 0; table < ECMA_TABLE_COUNT; table++) {
		__auto_type layout = &ecma->layout[table];
		layout->offset = offset;
		layout->row_count = row_counts[table];
		for (int i = 0; i < ECMA_MAX_COLUMNS && table_columns[table][i]; i++) {
			layout->widths[i] =
				column_width(table_columns[table][i], row_counts, heap_flags);
			layout->row_size += layout->widths[i];
		}
		offset += (uint64_t)layout->row_size * layout->row_count;
	}
	// With an indirection table, a type's methods would not be the rows that it lists.
	return !c.failed && offset <= ecma->tables.size && !row_counts[METHOD_PTR];
}

static void read_stream_header(struct ecma *ecma, struct file_part metadata, struct cursor *c)
{
	uint32_t offset = cursor_le32(c);
	struct file_part stream = file_part_slice(metadata, offset, cursor_le32(c));
	char name[33] = "";
	// Padded to four bytes, with at least one NUL.
	for (size_t size = 0; size < sizeof(name) - 1 && (!size || name[size - 1]); size += 4)
		cursor_copy(c, name + size, 4);
	if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
		ecma->tables = stream;
	else if (strcmp(name, "#Strings") == 0)
		ecma->strings = stream;
	else if (strcmp(name, "#Blob") == 0)
		ecma->blobs = stream;
	else if (strcmp(name, "#GUID") == 0)
		ecma->guids = stream;
	else if (strcmp(name, "#Pdb") == 0)
		ecma->pdb = stream;
}

bool ecma_open(struct ecma *ecma, struct file_part metadata)
{
	*ecma = (struct ecma){ 0 };
	uint8_t storage[512];
	struct cursor c = file_part_read_some(metadata, 0, storage, sizeof(storage));
	if (cursor_le32(&c) != METADATA_MAGIC)
		return false;
	cursor_take(&c, 8); // The version, in numbers and then as text.
	cursor_take(&c, cursor_le32(&c));
	cursor_le16(&c); // Flags.
	for (unsigned left = cursor_le16(&c); left && !c.failed; left--)
		read_stream_header(ecma, metadata, &c);
	bool valid = !c.failed && lay_tables_out(ecma);
	if (!valid)
		*ecma = (struct ecma){ 0 };
	return valid;
}

bool ecma_take_row(const struct ecma *ecma, enum ecma_table table, struct cursor *rows,
		   struct ecma_row *out)
{
	const uint8_t *widths = ecma->layout[table].widths;
	*out = (struct ecma_row){ 0 };
	for (int i = 0; i < ECMA_MAX_COLUMNS && widths[i]; i++)
		out->columns[i] = widths[i] == 4 ? cursor_le32(rows) : cursor_le16(rows);
	return !rows->failed;
}

struct cursor ecma_load_table(const struct ecma *ecma, enum ecma_table table, size_t max_size,
			      struct buffer *storage)
{
	__auto_type layout = &ecma->layout[table];
	uint64_t size = (uint64_t)layout->row_count * layout->row_size;
	return file_part_load(file_part_slice(ecma->tables, layout->offset, size), max_size,
			      storage);
}

bool ecma_row(const struct ecma *ecma, enum ecma_table table, uint32_t row, struct ecma_row *out)
{
	__auto_type layout = &ecma->layout[table];
	if (!row || row > layout->row_count)
		return false;
	uint8_t storage[4 * ECMA_MAX_COLUMNS];
	struct cursor c = file_part_read(ecma->tables,
					 layout->offset + (uint64_t)(row - 1) * layout->row_size,
					 storage, layout->row_size);
	return ecma_take_row(ecma, table, &c, out);
}

bool ecma_append_cell(const struct ecma *ecma, enum ecma_table table, uint32_t row, int column,
		      struct buffer *out)
{
	struct ecma_row cells;
	return ecma_row(ecma, table, row, &cells) &&
	       file_part_append_string(ecma->strings, cells.columns[column], out);
}

uint32_t ecma_read_compressed(struct cursor *c)
{
	uint32_t value = cursor_u8(c);
	if (value < 0x80)
		return value;
	if (value < 0xc0)
		return (value & 0x3f) << 8 | cursor_u8(c);
	value &= 0x1f;
	for (int i = 0; i < 3; i++)
		value = value << 8 | cursor_u8(c);
	return value;
}

struct cursor ecma_blob(const struct ecma *ecma, uint32_t index, struct buffer *storage)
{
	uint8_t prefix[4];
	struct cursor c = file_part_read_some(ecma->blobs, index, prefix, sizeof(prefix));
	uint32_t size = ecma_read_compressed(&c);
	if (c.failed)
		return (struct cursor){ .failed = true };
	return file_part_load(file_part_slice(ecma->blobs, index + c.offset, size), MAX_BLOB_SIZE,
			      storage);
}

bool ecma_mvid(const struct ecma *ecma, uint8_t mvid[ECMA_GUID_SIZE])
{
	struct ecma_row module;
	if (!ecma_row(ecma, ECMA_MODULE, 1, &module))
		return false;
	uint64_t index = module.columns[ECMA_MODULE_MVID];
	return index && file_part_read_nth(ecma->guids, 0, index - 1, mvid, ECMA_GUID_SIZE);
}

// In a table that is sorted by a column, the last row in which it is at most `key`; or 0.
static uint32_t find_last(const struct ecma *ecma, enum ecma_table table, int column, uint32_t key)
{
	uint32_t low = 0, high = ecma->layout[table].row_count;
	while (low < high) {
		uint32_t middle = high - (high - low) / 2;
		struct ecma_row row;
		if (!ecma_row(ecma, table, middle, &row))
			return 0;
		if (row.columns[column] <= key)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

uint32_t ecma_method_owner(const struct ecma *ecma, uint32_t method)
{
	return find_last(ecma, ECMA_TYPE_DEF, ECMA_TYPE_DEF_METHODS, method);
}

uint32_t ecma_enclosing_type(const struct ecma *ecma, uint32_t type)
{
	struct ecma_row row;
	if (!ecma_row(ecma, ECMA_NESTED_CLASS, find_last(ecma, ECMA_NESTED_CLASS, 0, type), &row))
		return 0;
	return row.columns[0] == type ? row.columns[1] : 0;
}
