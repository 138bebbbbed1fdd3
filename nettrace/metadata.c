// The three encodings of a list of fields differ in little, so one parser reads them all.
#include "nettrace/metadata.h"

#include "nettrace/base/pool.h"
#include "nettrace/blocks.h"
#include "nettrace/labels.h"

#define MAX_PAIRS 64
#define GUID_DIGITS (2 * (size_t)NETTRACE_GUID_SIZE)

enum dialect {
	DIALECT_V4,
	DIALECT_V5, // The second list of fields in version 5, which can hold arrays.
	DIALECT_V6,
};

enum v5_tag {
	TAG_OPCODE = 1,
	TAG_FIELDS = 2,
};

enum option_kind {
	OPTION_OPCODE = 1,
	OPTION_KEYWORDS = 3,
	OPTION_MESSAGE = 4,
	OPTION_DESCRIPTION = 5,
	OPTION_PAIR = 6,
	OPTION_PROVIDER_GUID = 7,
	OPTION_LEVEL = 8,
	OPTION_VERSION = 9,
};

struct parser {
	struct pool *pool;
	enum dialect dialect;
	size_t field_count;
};

static bool has_element(enum nettrace_code code)
{
	return code == NETTRACE_ARRAY || code == NETTRACE_FIXED_ARRAY || code == NETTRACE_REL_LOC ||
	       code == NETTRACE_DATA_LOC;
}

static bool dialect_knows(enum dialect dialect, uint32_t code)
{
	static const uint32_t last[] = { [DIALECT_V4] = NETTRACE_UTF16_STRING,
					 [DIALECT_V5] = NETTRACE_ARRAY,
					 [DIALECT_V6] = NETTRACE_BOOL8 };
	return code == NETTRACE_OBJECT || (code >= NETTRACE_BOOL32 && code <= last[dialect]);
}

static struct nettrace_field *new_fields(struct parser *parser, struct cursor *c, size_t count,
					 unsigned depth)
{
	parser->field_count += count;
	struct nettrace_field *fields = NULL;
	if (count <= cursor_left(c) && parser->field_count <= NETTRACE_MAX_FIELDS &&
	    depth <= NETTRACE_MAX_NESTING)
		fields = pool_array(parser->pool, count, sizeof(*fields));
	c->failed |= !fields;
	return fields;
}

static void read_fields(struct parser *parser, struct cursor *c, struct nettrace_field *parent,
			unsigned depth);

static void read_field_type(struct parser *parser, struct cursor *c, struct nettrace_field *field,
			    unsigned depth)
{
	uint32_t code = parser->dialect == DIALECT_V6 ? cursor_u8(c) : cursor_le32(c);
	c->failed |= !dialect_knows(parser->dialect, code);
	if (c->failed)
		return;
	field->code = code;
	if (code == NETTRACE_OBJECT)
		read_fields(parser, c, field, depth + 1);
	struct nettrace_field *element =
		has_element(code) ? new_fields(parser, c, 1, depth + 1) : NULL;
	if (!element)
		return;
	element->name = "";
	field->children = element;
	field->child_count = 1;
	read_field_type(parser, c, element, depth + 1);
	if (code == NETTRACE_FIXED_ARRAY)
		field->length = cursor_le16(c);
}

static void read_field(struct parser *parser, struct cursor *c, struct nettrace_field *field,
		       unsigned depth)
{
	if (parser->dialect == DIALECT_V4) {
		read_field_type(parser, c, field, depth);
		field->name = pool_text_of_utf16(parser->pool, cursor_utf16z(c));
		return;
	}
	bool v6 = parser->dialect == DIALECT_V6;
	struct cursor own = cursor_sub(c, v6 ? cursor_le16(c) : cursor_le32(c) - sizeof(uint32_t));
	field->name = v6 ? pool_text(parser->pool, cursor_string(&own))
			 : pool_text_of_utf16(parser->pool, cursor_utf16z(&own));
	read_field_type(parser, &own, field, depth);
	c->failed |= own.failed;
}

static void read_fields(struct parser *parser, struct cursor *c, struct nettrace_field *parent,
			unsigned depth)
{
	size_t count = parser->dialect == DIALECT_V6 ? cursor_le16(c) : cursor_le32(c);
	struct nettrace_field *fields = new_fields(parser, c, count, depth);
	for (size_t i = 0; i < count && !c->failed; i++)
		read_field(parser, c, &fields[i], depth);
	if (!c->failed) {
		parent->children = fields;
		parent->child_count = (uint16_t)count;
	}
}

// A list that cannot be read leaves the type without fields.
static void read_type_fields(struct pool *pool, enum dialect dialect, struct cursor *c,
			     struct nettrace_type *type)
{
	struct parser parser = { .pool = pool, .dialect = dialect };
	struct nettrace_field all = { 0 };
	read_fields(&parser, c, &all, 0);
	type->fields = all.children;
	type->field_count = all.child_count;
}

static struct error *copy_out(const struct pool *pool, const struct nettrace_type *type,
			      struct nettrace_type **out)
{
	*out = pool->failed ? NULL : nettrace_type_copy(type);
	return *out ? NULL : error_no_memory();
}

static void read_v5_tags(struct pool *pool, struct cursor *c, struct nettrace_type *type)
{
	while (cursor_left(c)) {
		uint32_t size = cursor_le32(c);
		uint8_t tag = cursor_u8(c);
		struct cursor value = cursor_sub(c, size);
		if (tag == TAG_OPCODE)
			type->opcode = cursor_u8(&value);
		else if (tag == TAG_FIELDS && !type->field_count)
			read_type_fields(pool, DIALECT_V5, &value, type);
	}
}

struct error *nettrace_parse_v5_metadata(struct span bytes, struct nettrace_type **out)
{
	scoped_pool struct pool pool = { 0 };
	struct cursor c = cursor_of(bytes.data, bytes.size);
	struct nettrace_type type = { .provider = pool_text_of_utf16(&pool, cursor_utf16z(&c)) };
	type.id = cursor_le32(&c);
	type.name = pool_text_of_utf16(&pool, cursor_utf16z(&c));
	type.keywords = cursor_le64(&c);
	type.version = (uint8_t)cursor_le32(&c);
	type.level = (uint8_t)cursor_le32(&c);
	if (c.failed && !pool.failed)
		return error_damaged("the description of an event is cut short");
	// Runtimes do write fields that no reader knows. Such an event is still an event.
	if (cursor_left(&c))
		read_type_fields(&pool, DIALECT_V4, &c, &type);
	read_v5_tags(&pool, &c, &type);
	return copy_out(&pool, &type, out);
}

static const char *read_guid(struct pool *pool, struct cursor *c)
{
	char digits[GUID_DIGITS + 1];
	for (size_t i = 0; i < NETTRACE_GUID_SIZE; i++)
		snprintf(digits + 2 * i, 3, "%02x", cursor_u8(c));
	return pool_text(pool, span_of(digits));
}

// Returns the option if it is kept as a pair, else a pair without a key.
static struct nettrace_pair read_option(struct pool *pool, struct cursor *c,
					struct nettrace_type *type)
{
	struct nettrace_pair pair = { 0 };
	uint8_t kind = cursor_u8(c);
	switch (kind) {
	case OPTION_OPCODE:
		type->opcode = cursor_u8(c);
		break;
	case OPTION_KEYWORDS:
		type->keywords = cursor_le64(c);
		break;
	case OPTION_LEVEL:
		type->level = cursor_u8(c);
		break;
	case OPTION_VERSION:
		type->version = cursor_u8(c);
		break;
	case OPTION_PROVIDER_GUID:
		pair = (struct nettrace_pair){ NETTRACE_KEY_PROVIDER_GUID, read_guid(pool, c) };
		break;
	case OPTION_MESSAGE:
	case OPTION_DESCRIPTION:
		pair.key = kind == OPTION_MESSAGE ? NETTRACE_KEY_MESSAGE : NETTRACE_KEY_DESCRIPTION;
		pair.value = pool_text(pool, cursor_string(c));
		break;
	case OPTION_PAIR:
		pair.key = pool_text(pool, cursor_string(c));
		pair.value = pool_text(pool, cursor_string(c));
		break;
	default:
		c->failed = true;
	}
	return pair;
}

struct error *nettrace_parse_v6_metadata(struct span bytes, struct nettrace_type **out)
{
	scoped_pool struct pool pool = { 0 };
	struct cursor c = cursor_of(bytes.data, bytes.size);
	struct nettrace_pair pairs[MAX_PAIRS];
	struct nettrace_type type = { .pairs = pairs };
	type.provider = pool_text(&pool, cursor_string(&c));
	type.id = (uint32_t)cursor_varuint(&c);
	type.name = pool_text(&pool, cursor_string(&c));
	read_type_fields(&pool, DIALECT_V6, &c, &type);
	struct cursor options = cursor_sub(&c, cursor_le16(&c));
	while (cursor_left(&options)) {
		struct nettrace_pair pair = read_option(&pool, &options, &type);
		if (pair.key && type.pair_count < MAX_PAIRS)
			pairs[type.pair_count++] = pair;
	}
	if (options.failed && !pool.failed)
		return error_damaged("the description of an event is malformed, or has more than "
				     "%d fields or %d levels",
				     NETTRACE_MAX_FIELDS, NETTRACE_MAX_NESTING);
	return copy_out(&pool, &type, out);
}

static void append_fields(struct buffer *out, const struct nettrace_field *fields, uint16_t count);

static void append_field_type(struct buffer *out, const struct nettrace_field *field)
{
	buffer_u8(out, field->code);
	if (field->code == NETTRACE_OBJECT)
		append_fields(out, field->children, field->child_count);
	if (has_element(field->code))
		append_field_type(out, field->children);
	if (field->code == NETTRACE_FIXED_ARRAY)
		buffer_le16(out, field->length);
}

static void append_fields(struct buffer *out, const struct nettrace_field *fields, uint16_t count)
{
	buffer_le16(out, count);
	for (size_t i = 0; i < count; i++) {
		size_t begin = buffer_begin_sized(out);
		buffer_string(out, fields[i].name);
		append_field_type(out, &fields[i]);
		buffer_end_sized(out, begin);
	}
}

static void append_pair(struct buffer *out, const struct nettrace_pair *pair)
{
	if (strcmp(pair->key, NETTRACE_KEY_PROVIDER_GUID) == 0 &&
	    strlen(pair->value) == GUID_DIGITS) {
		buffer_u8(out, OPTION_PROVIDER_GUID);
		for (const char *at = pair->value; *at; at += 2)
			buffer_u8(out, (uint8_t)strtoul((char[]){ at[0], at[1], 0 }, NULL, 16));
		return;
	}
	if (strcmp(pair->key, NETTRACE_KEY_MESSAGE) == 0) {
		buffer_u8(out, OPTION_MESSAGE);
	} else if (strcmp(pair->key, NETTRACE_KEY_DESCRIPTION) == 0) {
		buffer_u8(out, OPTION_DESCRIPTION);
	} else {
		buffer_u8(out, OPTION_PAIR);
		buffer_string(out, pair->key);
	}
	buffer_string(out, pair->value);
}

// A zero is left unsaid: without an opcode TraceEvent infers Start and Stop from the name.
static void append_byte_option(struct buffer *out, enum option_kind kind, uint8_t value)
{
	if (value)
		buffer_append(out, (uint8_t[]){ kind, value }, 2);
}

static void append_options(struct buffer *out, const struct nettrace_type *type)
{
	size_t begin = buffer_begin_sized(out);
	append_byte_option(out, OPTION_OPCODE, type->opcode);
	append_byte_option(out, OPTION_LEVEL, type->level);
	append_byte_option(out, OPTION_VERSION, type->version);
	if (type->keywords) {
		buffer_u8(out, OPTION_KEYWORDS);
		buffer_le64(out, type->keywords);
	}
	for (size_t i = 0; i < type->pair_count; i++)
		append_pair(out, &type->pairs[i]);
	buffer_end_sized(out, begin);
}

static bool append_row(struct buffer *out, uint32_t id, const struct nettrace_type *type)
{
	size_t start = out->size;
	size_t begin = buffer_begin_sized(out);
	buffer_varuint(out, id);
	buffer_string(out, type->provider);
	buffer_varuint(out, type->id);
	buffer_string(out, type->name);
	append_fields(out, type->fields, type->field_count);
	append_options(out, type);
	if (buffer_end_sized(out, begin))
		return true;
	out->size = start;
	return false;
}

void nettrace_append_v6_metadata(struct buffer *out, uint32_t id, const struct nettrace_type *type)
{
	if (append_row(out, id, type))
		return;
	char provider[KIB], name[KIB];
	snprintf(provider, sizeof(provider), "%s", type->provider);
	snprintf(name, sizeof(name), "%s", type->name);
	struct nettrace_type bare = *type;
	bare.provider = provider;
	bare.name = name;
	bare.field_count = 0;
	if (append_row(out, id, &bare))
		return;
	bare.pair_count = 0;
	append_row(out, id, &bare);
}
