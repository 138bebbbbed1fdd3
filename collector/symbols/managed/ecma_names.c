#include "collector/symbols/managed/ecma_names.h"

#define CONVENTION_GENERIC 0x10
#define CONVENTION_INSTANCE 0x20
#define MAX_RANK 32

// The low two bits of an encoded type, and of a reference's scope.
enum {
	TAG_TYPE_DEF,
	TAG_TYPE_REF
};
enum {
	SCOPE_MODULE,
	SCOPE_MODULE_REF,
	SCOPE_ASSEMBLY_REF,
	SCOPE_TYPE_REF
};

static const struct {
	const char *in_signature, *as_type;
} primitives[] = {
	[0x01] = { "void", "System.Void" },
	[0x02] = { "bool", "System.Boolean" },
	[0x03] = { "wchar", "System.Char" },
	[0x04] = { "int8", "System.SByte" },
	[0x05] = { "unsigned int8", "System.Byte" },
	[0x06] = { "int16", "System.Int16" },
	[0x07] = { "unsigned int16", "System.UInt16" },
	[0x08] = { "int32", "System.Int32" },
	[0x09] = { "unsigned int32", "System.UInt32" },
	[0x0a] = { "int64", "System.Int64" },
	[0x0b] = { "unsigned int64", "System.UInt64" },
	[0x0c] = { "float32", "System.Single" },
	[0x0d] = { "float64", "System.Double" },
	[0x0e] = { "class System.String", "System.String" },
	[0x16] = { "refany", "System.TypedReference" },
	[0x18] = { "int", "System.IntPtr" },
	[0x19] = { "unsigned int", "System.UIntPtr" },
	[0x1c] = { "class System.Object", "System.Object" },
};

const char *ecma_primitive_name(uint8_t element)
{
	return element < ARRAY_SIZE(primitives) ? primitives[element].as_type : NULL;
}

void ecma_append_array_shape(struct cursor *signature, struct buffer *out)
{
	uint32_t rank = ecma_read_compressed(signature);
	for (int list = 0; list < 2 && rank; list++) // Sizes, then lower bounds.
		for (uint32_t n = ecma_read_compressed(signature); n && !signature->failed; n--)
			ecma_read_compressed(signature);
	buffer_u8(out, '[');
	for (uint32_t i = 1; i < rank && i < MAX_RANK; i++)
		buffer_u8(out, ',');
	buffer_u8(out, ']');
}

static bool read_type(const struct ecma *ecma, uint32_t encoded, struct ecma_row *row)
{
	return (encoded & 3) <= TAG_TYPE_REF &&
	       ecma_row(ecma, encoded & 1 ? ECMA_TYPE_REF : ECMA_TYPE_DEF, encoded >> 2, row);
}

// Without the types around it, which is how signatures show a nested type.
static bool append_own_name(const struct ecma *ecma, uint32_t encoded, struct buffer *out)
{
	struct ecma_row row;
	size_t start = out->size;
	if (!read_type(ecma, encoded, &row) ||
	    !file_part_append_string(ecma->strings, row.columns[ECMA_TYPE_NAMESPACE], out))
		return false;
	if (out->size > start)
		buffer_u8(out, '.');
	return file_part_append_string(ecma->strings, row.columns[ECMA_TYPE_NAME], out);
}

static uint32_t scope_of(const struct ecma *ecma, uint32_t encoded)
{
	struct ecma_row row;
	return read_type(ecma, encoded, &row) ? row.columns[ECMA_TYPE_REF_SCOPE] : 0;
}

static uint32_t enclosing_type(const struct ecma *ecma, uint32_t encoded)
{
	if ((encoded & 3) == TAG_TYPE_DEF)
		return ECMA_ENCODE_TYPE_DEF(ecma_enclosing_type(ecma, encoded >> 2));
	uint32_t scope = scope_of(ecma, encoded);
	return (scope & 3) == SCOPE_TYPE_REF ? (scope & ~3u) | TAG_TYPE_REF : 0;
}

// Fills `chain` from the type outwards. Returns the length, or 0 if it is too deep.
static size_t list_nesting(const struct ecma *ecma, uint32_t encoded, uint32_t *chain)
{
	size_t count = 0;
	for (; encoded && count < ECMA_MAX_DEPTH; encoded = enclosing_type(ecma, encoded))
		chain[count++] = encoded;
	return encoded ? 0 : count;
}

bool ecma_append_type(const struct ecma *ecma, uint32_t encoded, struct buffer *out)
{
	uint32_t chain[ECMA_MAX_DEPTH];
	size_t count = list_nesting(ecma, encoded, chain);
	for (size_t i = count; i--;) {
		if (!append_own_name(ecma, chain[i], out))
			return false;
		if (i)
			buffer_u8(out, '+');
	}
	return count;
}

bool ecma_append_type_assembly(const struct ecma *ecma, uint32_t encoded, struct buffer *out)
{
	if ((encoded & 3) == TAG_TYPE_DEF)
		return ecma_append_cell(ecma, ECMA_ASSEMBLY, 1, ECMA_ASSEMBLY_NAME, out);
	uint32_t chain[ECMA_MAX_DEPTH];
	size_t count = list_nesting(ecma, encoded, chain);
	uint32_t scope = count ? scope_of(ecma, chain[count - 1]) : 0;
	if ((scope & 3) == SCOPE_MODULE_REF)
		return ecma_append_cell(ecma, ECMA_MODULE_REF, scope >> 2, ECMA_MODULE_REF_NAME,
					out);
	return (scope & 3) == SCOPE_ASSEMBLY_REF &&
	       ecma_append_cell(ecma, ECMA_ASSEMBLY_REF, scope >> 2, ECMA_ASSEMBLY_REF_NAME, out);
}

struct printer {
	const struct ecma *ecma;
	struct cursor signature;
	struct buffer *out;
};

// Recursion ends at ECMA_MAX_DEPTH.
// NOLINTBEGIN(misc-no-recursion)
static bool print_type(struct printer *p, unsigned depth);

static bool print_named(struct printer *p, const char *prefix)
{
	buffer_puts(p->out, prefix);
	return append_own_name(p->ecma, ecma_read_compressed(&p->signature), p->out);
}

static bool print_followed(struct printer *p, unsigned depth, const char *suffix)
{
	bool printed = print_type(p, depth);
	buffer_puts(p->out, suffix);
	return printed;
}

static bool print_list(struct printer *p, unsigned depth, uint32_t count, const char *close)
{
	for (uint32_t i = 0; i < count; i++)
		if (!print_followed(p, depth, i + 1 < count ? "," : ""))
			return false;
	buffer_puts(p->out, close);
	return true;
}

static bool print_method(struct printer *p, unsigned depth, const char *open)
{
	uint8_t convention = cursor_u8(&p->signature);
	if (convention & CONVENTION_INSTANCE)
		buffer_puts(p->out, "instance ");
	if (convention & CONVENTION_GENERIC) {
		buffer_puts(p->out, "generic ");
		ecma_read_compressed(&p->signature);
	}
	uint32_t count = ecma_read_compressed(&p->signature);
	return print_followed(p, depth, open) && print_list(p, depth, count, ")");
}

static bool print_type(struct printer *p, unsigned depth)
{
	uint8_t element = cursor_u8(&p->signature);
	if (p->signature.failed || ++depth > ECMA_MAX_DEPTH || p->out->size > ECMA_MAX_NAME_SIZE)
		return false;
	switch (element) {
	case ELEMENT_POINTER:
		return print_followed(p, depth, "*");
	case ELEMENT_BY_REF:
		return print_followed(p, depth, "&");
	case ELEMENT_VECTOR:
		return print_followed(p, depth, "[]");
	case ELEMENT_VALUE_TYPE:
		return print_named(p, "value class ");
	case ELEMENT_CLASS:
		return print_named(p, "class ");
	case ELEMENT_TYPE_VARIABLE:
	case ELEMENT_METHOD_VARIABLE:
		buffer_printf(p->out, "%s%u", element == ELEMENT_TYPE_VARIABLE ? "!" : "!!",
			      ecma_read_compressed(&p->signature));
		return true;
	case ELEMENT_ARRAY:
		if (!print_type(p, depth))
			return false;
		ecma_append_array_shape(&p->signature, p->out);
		return true;
	case ELEMENT_INSTANCE:
		return print_followed(p, depth, "<") &&
		       print_list(p, depth, ecma_read_compressed(&p->signature), ">");
	case ELEMENT_FUNCTION_POINTER:
		buffer_puts(p->out, "fnptr ");
		return print_method(p, depth, "(");
	case ELEMENT_REQUIRED_MODIFIER:
	case ELEMENT_OPTIONAL_MODIFIER:
		if (!print_named(p, element == ELEMENT_REQUIRED_MODIFIER ? "required_modifier "
									 : "optional_modifier "))
			return false;
		buffer_u8(p->out, ' ');
		return print_type(p, depth);
	default:
		if (!ecma_primitive_name(element))
			return false;
		buffer_puts(p->out, primitives[element].in_signature);
		return true;
	}
}
// NOLINTEND(misc-no-recursion)

bool ecma_append_signature(const struct ecma *ecma, uint32_t blob, struct buffer *out)
{
	scoped_buffer struct buffer storage = { 0 };
	struct printer printer = { ecma, ecma_blob(ecma, blob, &storage), out };
	return print_method(&printer, 0, "  (") && !printer.signature.failed;
}
