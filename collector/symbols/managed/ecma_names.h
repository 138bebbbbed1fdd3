// Names and signatures from ECMA-335 metadata, spelt as the runtime's method events spell them,
// so that a method has one name whether it was compiled ahead of time or by the JIT.
// These append to `out`, and fail on malformed metadata.
#pragma once

#include "collector/symbols/managed/ecma.h"

#define ECMA_MAX_DEPTH 32
#define ECMA_MAX_NAME_SIZE (16 * KIB)

enum ecma_element {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_BY_REF = 0x10,
	ELEMENT_VALUE_TYPE = 0x11,
	ELEMENT_CLASS = 0x12,
	ELEMENT_TYPE_VARIABLE = 0x13,
	ELEMENT_ARRAY = 0x14,
	ELEMENT_INSTANCE = 0x15,
	ELEMENT_FUNCTION_POINTER = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_VARIABLE = 0x1e,
	ELEMENT_REQUIRED_MODIFIER = 0x1f,
	ELEMENT_OPTIONAL_MODIFIER = 0x20,
};

// "System.Int32", or NULL if the element is no primitive type.
const char *ecma_primitive_name(uint8_t element);
// Steps over what follows an array's element type, and appends "[,]".
void ecma_append_array_shape(struct cursor *signature, struct buffer *out);

// A type as signatures encode it: a row, above two bits for its table.
#define ECMA_ENCODE_TYPE_DEF(row) ((row) << 2)
bool ecma_append_type(const struct ecma *ecma, uint32_t encoded, struct buffer *out); // "Ns.A+B"
// The assembly that defines the type, as far as this metadata says.
bool ecma_append_type_assembly(const struct ecma *ecma, uint32_t encoded, struct buffer *out);
// "instance void  (class System.String,int32)"
bool ecma_append_signature(const struct ecma *ecma, uint32_t blob, struct buffer *out);
