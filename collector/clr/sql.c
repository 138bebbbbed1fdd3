#include "collector/clr/sql.h"

#include <ctype.h>
#include <strings.h>

static bool is_word_byte(uint8_t byte)
{
	return isalnum(byte) || byte >= 0x80 || (byte && strchr("_$@#", byte));
}

static uint8_t byte_at(struct span text, size_t at)
{
	return at < text.size ? text.data[at] : 0;
}

static size_t skip_word(struct span text, size_t at)
{
	while (is_word_byte(byte_at(text, at)))
		at++;
	return at;
}

// Past the next `end`, or at the end of the text.
static size_t skip_past(struct span text, size_t at, const void *end, size_t size)
{
	const uint8_t *found =
		at < text.size ? memmem(text.data + at, text.size - at, end, size) : NULL;
	return found ? (size_t)(found - text.data) + size : text.size;
}

// Whether a backslash escapes a quote depends on the server, so nothing after one is trusted.
static size_t skip_string(struct span text, size_t at)
{
	do {
		at = skip_past(text, at + 1, "'", 1);
		if (at >= 2 && text.data[at - 2] == '\\')
			return text.size;
	} while (byte_at(text, at) == '\'');
	return at;
}

static size_t skip_comment(struct span text, size_t at)
{
	if (byte_at(text, at) == '-' && byte_at(text, at + 1) == '-')
		return skip_past(text, at, "\n", 1);
	size_t depth = 0;
	do {
		bool opens = byte_at(text, at) == '/' && byte_at(text, at + 1) == '*';
		bool closes = depth && byte_at(text, at) == '*' && byte_at(text, at + 1) == '/';
		depth = depth + opens - closes;
		at += opens || closes ? 2 : depth > 0;
	} while (depth && at < text.size);
	return at;
}

// Returns `at` if no literal begins there.
static size_t skip_literal(struct span text, size_t at)
{
	uint8_t first = text.data[at], second = byte_at(text, at + 1);
	if (first == '\'')
		return skip_string(text, at);
	if (second == '\'' && strchr("NnEeXxBb", first ?: ' '))
		return skip_string(text, at + 1);
	if (isdigit(first) || (first == '.' && isdigit(second))) {
		while (is_word_byte(byte_at(text, at)) || byte_at(text, at) == '.')
			at++;
		return at;
	}
	if (first != '$' || isdigit(second))
		return at;
	size_t tag = 1; // PostgreSQL's $tag$text$tag$.
	while (is_word_byte(byte_at(text, at + tag)) && text.data[at + tag] != '$')
		tag++;
	return byte_at(text, at + tag) == '$'
		       ? skip_past(text, at + tag + 1, text.data + at, tag + 1)
		       : at;
}

static size_t skip_token(struct span text, size_t at)
{
	uint8_t first = text.data[at];
	if (first == '"' || first == '`')
		return skip_past(text, at + 1, &first, 1);
	return is_word_byte(first) ? skip_word(text, at) : at + 1;
}

static void append_placeholder(struct buffer *out, size_t start)
{
	struct span own = { out->data ? out->data + start : NULL, out->size - start };
	if (span_ends_with(own, "?, "))
		out->size -= 2;
	else if (span_ends_with(own, "?,"))
		out->size -= 1;
	else
		buffer_u8(out, '?');
}

void sql_append_redacted(struct buffer *out, struct span sql)
{
	size_t start = out->size;
	bool spaced = false;
	for (size_t at = 0, end; at < sql.size && out->size - start < SQL_MAX_SIZE; at = end) {
		end = sql.data[at] <= ' ' ? at + 1 : skip_comment(sql, at);
		if (end > at) {
			spaced = out->size > start;
			continue;
		}
		if (spaced)
			buffer_u8(out, ' ');
		spaced = false;
		if ((end = skip_literal(sql, at)) > at) {
			append_placeholder(out, start);
			continue;
		}
		end = skip_token(sql, at);
		buffer_append(out, sql.data + at, min_u64(end - at, SQL_MAX_SIZE));
	}
	out->size = min_u64(out->size, start + SQL_MAX_SIZE);
}

static bool precedes_table(struct span word)
{
	static const char *const words[] = { "FROM", "INTO", "UPDATE" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (word.size == strlen(words[i]) &&
		    strncasecmp((const char *)word.data, words[i], word.size) == 0)
			return true;
	return false;
}

// The last part of a name such as [dbo]."Lines".
static struct span read_name(struct span text, size_t at)
{
	struct span part = { 0 };
	do {
		uint8_t first = byte_at(text, ++at);
		bool quoted = first == '"' || first == '`' || first == '[';
		size_t end =
			quoted ? skip_past(text, at + 1, first == '[' ? (uint8_t *)"]" : &first, 1)
			       : skip_word(text, at);
		if (end <= at + (quoted ? 2 : 0))
			break;
		part = (struct span){ text.data + at + quoted, end - at - (quoted ? 2 : 0) };
		at = end;
	} while (byte_at(text, at) == '.');
	return part;
}

struct span sql_first_table(struct span sql)
{
	struct span table = { 0 };
	for (size_t at = 0, end; at < sql.size && !table.size; at = end) {
		end = skip_token(sql, at);
		if (precedes_table((struct span){ sql.data + at, end - at }))
			table = read_name(sql, end);
	}
	return table;
}
