#include "collector/base/json.h"

#include <inttypes.h>
#include <math.h>

static void indent(struct json *json)
{
	buffer_printf(json->out, "\n%*s", 2 * (int)json->depth, "");
}

struct buffer *json_put_named(struct json *json, struct span key)
{
	if (json->has_member)
		buffer_append(json->out, ", ", 1 + (json->style == JSON_SPACED));
	if (json->style == JSON_INDENTED && json->depth)
		indent(json);
	json->has_member = true;
	if (key.data) {
		text_append_json(json->out, key);
		buffer_append(json->out, ": ", 1 + (json->style != JSON_TIGHT));
	}
	return json->out;
}

struct buffer *json_put(struct json *json, const char *key)
{
	return json_put_named(json, key ? span_of(key) : (struct span){ 0 });
}

void json_open(struct json *json, const char *key, char bracket)
{
	buffer_u8(json_put(json, key), (uint8_t)bracket);
	json->depth++;
	json->has_member = false;
}

void json_close(struct json *json, const char *brackets)
{
	for (; *brackets; brackets++) {
		json->depth -= *brackets != '\n';
		if (json->style == JSON_INDENTED && json->has_member && *brackets != '\n')
			indent(json);
		buffer_u8(json->out, (uint8_t)*brackets);
		json->has_member = *brackets != '\n';
	}
}

void json_break_line(struct json *json)
{
	buffer_puts(json->out, json->has_member ? ",\n" : "\n");
	json->has_member = false;
}

void json_put_number(struct json *json, const char *key, uint64_t number)
{
	append_unsigned(json_put(json, key), number);
}

void json_put_elements(struct json *json, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		json_put_number(json, NULL, numbers[i]);
}

void json_put_known(struct json *json, const char *key, bool known, uint64_t number)
{
	if (known)
		json_put_number(json, key, number);
	else
		json_put_raw(json, key, NULL);
}

void json_put_real(struct json *json, const char *key, double number)
{
	struct short_text text = text_format("%.15g", number);
	json_put_raw(json, key, isfinite(number) ? text.text : NULL);
	// Some readers choose the type by the point.
	buffer_puts(json->out, isfinite(number) && !strpbrk(text.text, ".e") ? ".0" : "");
}

void json_put_boolean(struct json *json, const char *key, bool value)
{
	json_put_raw(json, key, value ? "true" : "false");
}

void json_put_text(struct json *json, const char *key, const char *text)
{
	if (text)
		text_append_json(json_put(json, key), span_of(text));
	else
		json_put_raw(json, key, NULL);
}

void json_put_printable(struct json *json, const char *key, const char *text)
{
	scoped_buffer struct buffer printable = { 0 };
	text_append_printable(&printable, span_of(text));
	text_append_json(json_put(json, key), buffer_span(&printable));
}

void json_put_hex(struct json *json, const char *key, struct span bytes)
{
	buffer_u8(json_put(json, key), '"');
	append_hex(json->out, bytes);
	buffer_u8(json->out, '"');
}

void json_put_raw(struct json *json, const char *key, const char *json_text)
{
	buffer_puts(json_put(json, key), json_text ?: "null");
}

void json_put_frame(struct json *json, uint64_t address, const char *module, const char *name)
{
	json_open(json, NULL, '{');
	buffer_printf(json_put(json, "address"), "\"0x%" PRIx64 "\"", address);
	json_put_text(json, "module", module);
	json_put_text(json, "name", name);
	json_close(json, "}");
}
