#include "collector/base/json.h"

#include <inttypes.h>

#include "collector/base/text.h"

static void separate(struct buffer *out, uint8_t opening)
{
	if (out->size && out->data[out->size - 1] != opening)
		buffer_append(out, ", ", 2);
}

void json_put_key(struct buffer *out, const char *key)
{
	separate(out, '{');
	buffer_u8(out, '"');
	buffer_puts(out, key);
	buffer_append(out, "\": ", 3);
}

void json_put_number(struct buffer *out, const char *key, uint64_t number)
{
	json_put_key(out, key);
	append_unsigned(out, number);
}

void json_put_boolean(struct buffer *out, const char *key, bool value)
{
	json_put_key(out, key);
	buffer_puts(out, value ? "true" : "false");
}

void json_put_text(struct buffer *out, const char *key, const char *text)
{
	json_put_key(out, key);
	if (text)
		text_append_json(out, span_of(text));
	else
		buffer_puts(out, "null");
}

void json_put_hex(struct buffer *out, const char *key, struct span bytes)
{
	json_put_key(out, key);
	buffer_u8(out, '"');
	append_hex(out, bytes);
	buffer_u8(out, '"');
}

void json_open_member(struct buffer *out, const char *key, char bracket)
{
	json_put_key(out, key);
	buffer_u8(out, (uint8_t)bracket);
}

void json_open_element(struct buffer *out)
{
	separate(out, '[');
	buffer_u8(out, '{');
}

void json_put_frame(struct buffer *out, uint64_t address, const char *module, const char *name)
{
	json_open_element(out);
	buffer_printf(out, "\"address\": \"0x%" PRIx64 "\"", address);
	json_put_text(out, "module", module);
	json_put_text(out, "name", name);
	buffer_u8(out, '}');
}
