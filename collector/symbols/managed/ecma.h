// The tables and heaps of ECMA-335 metadata (partition II, chapters 22 to 24), read row by row
// from the file. Rows count from 1.
#pragma once

#include "collector/symbols/file_part.h"

enum ecma_table {
	ECMA_MODULE = 0x00,
	ECMA_TYPE_REF = 0x01,
	ECMA_TYPE_DEF = 0x02,
	ECMA_FIELD = 0x04,
	ECMA_METHOD_DEF = 0x06,
	ECMA_MEMBER_REF = 0x0a,
	ECMA_MODULE_REF = 0x1a,
	ECMA_TYPE_SPEC = 0x1b,
	ECMA_ASSEMBLY = 0x20,
	ECMA_ASSEMBLY_REF = 0x23,
	ECMA_NESTED_CLASS = 0x29,
	ECMA_DOCUMENT = 0x30, // Only a portable PDB has these two, and none of the above.
	ECMA_METHOD_DEBUG,
	ECMA_TABLE_COUNT, // Later tables hold nothing that we need.
};

// Columns, by their place in a row.
enum {
	ECMA_MODULE_MVID = 2,
	ECMA_TYPE_REF_SCOPE = 0,
	ECMA_TYPE_NAME = 1, // Of definitions and references alike.
	ECMA_TYPE_NAMESPACE = 2,
	ECMA_TYPE_DEF_FIELDS = 4,
	ECMA_TYPE_DEF_METHODS = 5,
	ECMA_FIELD_FLAGS = 0,
	ECMA_FIELD_NAME = 1,
	ECMA_METHOD_DEF_NAME = 3,
	ECMA_METHOD_DEF_SIGNATURE = 4,
	ECMA_MEMBER_REF_NAME = 1,
	ECMA_MEMBER_REF_SIGNATURE = 2,
	ECMA_MODULE_REF_NAME = 0,
	ECMA_ASSEMBLY_NAME = 7,
	ECMA_ASSEMBLY_REF_NAME = 6,
	ECMA_DOCUMENT_NAME = 0,
	ECMA_METHOD_DEBUG_DOCUMENT = 0,
	ECMA_METHOD_DEBUG_POINTS = 1,
	ECMA_MAX_COLUMNS = 9,
};

#define ECMA_GUID_SIZE 16

struct ecma {
	struct file_part tables, strings, blobs, guids, pdb;
	struct {
		uint64_t offset;
		uint32_t row_count;
		uint8_t row_size, widths[ECMA_MAX_COLUMNS];
	} layout[ECMA_TABLE_COUNT];
};

struct ecma_row {
	uint32_t columns[ECMA_MAX_COLUMNS];
};

// Every function fails on malformed metadata. There is nothing to release.
bool ecma_open(struct ecma *ecma, struct file_part metadata); // Failing, it has no rows.
bool ecma_row(const struct ecma *ecma, enum ecma_table table, uint32_t row, struct ecma_row *out);
// To go through a whole table with one read. The cursor has failed if the table is empty.
struct cursor ecma_load_table(const struct ecma *ecma, enum ecma_table table, size_t max_size,
			      struct buffer *storage);
bool ecma_take_row(const struct ecma *ecma, enum ecma_table table, struct cursor *rows,
		   struct ecma_row *out);
// Appends the string that a cell points to.
bool ecma_append_cell(const struct ecma *ecma, enum ecma_table table, uint32_t row, int column,
		      struct buffer *out);
struct cursor ecma_blob(const struct ecma *ecma, uint32_t index, struct buffer *storage);
bool ecma_mvid(const struct ecma *ecma, uint8_t mvid[ECMA_GUID_SIZE]);
// Rows of ECMA_TYPE_DEF, or 0.
uint32_t ecma_method_owner(const struct ecma *ecma, uint32_t method);
uint32_t ecma_enclosing_type(const struct ecma *ecma, uint32_t type);

uint32_t ecma_read_compressed(struct cursor *c); // The unsigned integers of signatures.
