#include "nettrace/base/utf.h"

static bool is_surrogate(uint32_t code_point)
{
	return code_point >= 0xd800 && code_point <= 0xdfff;
}

uint32_t utf8_next(struct cursor *text)
{
	static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
	uint8_t lead = cursor_u8(text);
	if (lead < 0x80)
		return lead;
	if (lead < 0xc2 || lead > 0xf4)
		return UTF_REPLACEMENT;
	unsigned following = 1 + (lead >= 0xe0) + (lead >= 0xf0);
	uint32_t code_point = lead & (0x3fu >> following);
	for (unsigned i = 0; i < following; i++) {
		if (!cursor_left(text) || (text->data[text->offset] & 0xc0) != 0x80)
			return UTF_REPLACEMENT;
		code_point = code_point << 6 | (cursor_u8(text) & 0x3f);
	}
	if (code_point < smallest[following] || code_point > 0x10ffff || is_surrogate(code_point))
		return UTF_REPLACEMENT;
	return code_point;
}

void utf8_append(struct buffer *out, uint32_t code_point)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
	buffer_u8(out, leads[following] | code_point >> 6 * following);
	while (following--)
		buffer_u8(out, 0x80 | (code_point >> 6 * following & 0x3f));
}

void utf16_to_utf8(struct buffer *out, struct span utf16le)
{
	struct cursor text = cursor_of(utf16le.data, utf16le.size);
	while (cursor_left(&text) >= 2) {
		uint32_t code_point = cursor_le16(&text);
		if (is_surrogate(code_point)) {
			struct cursor ahead = text;
			uint32_t low = cursor_le16(&ahead);
			if (code_point < 0xdc00 && low >= 0xdc00 && low <= 0xdfff) {
				code_point = 0x10000 + ((code_point & 0x3ff) << 10 | (low & 0x3ff));
				text = ahead;
			} else {
				code_point = UTF_REPLACEMENT;
			}
		}
		utf8_append(out, code_point);
	}
}

void utf8_to_utf16(struct buffer *out, struct span utf8)
{
	struct cursor text = cursor_of(utf8.data, utf8.size);
	while (cursor_left(&text)) {
		uint32_t code_point = utf8_next(&text);
		if (code_point >= 0x10000) {
			buffer_le16(out, 0xd800 | (code_point - 0x10000) >> 10);
			code_point = 0xdc00 | (code_point & 0x3ff);
		}
		buffer_le16(out, code_point);
	}
}
