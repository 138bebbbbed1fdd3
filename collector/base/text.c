#include "collector/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <strings.h>
#include <time.h>

#include "nettrace/base/utf.h"

struct scale {
	const char *name;
	uint64_t scale;
};

static bool is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

void text_append_printable(struct buffer *out, struct span text)
{
	struct cursor c = cursor_of(text.data, text.size);
	while (cursor_left(&c)) {
		uint32_t code_point = utf8_next(&c);
		if (is_control(code_point))
			buffer_printf(out, code_point < 0x100 ? "\\x%02x" : "\\u%04x", code_point);
		else
			utf8_append(out, code_point);
	}
}

static bool is_plain(uint8_t c)
{
	return c >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '<';
}

void text_append_json(struct buffer *out, struct span text)
{
	struct cursor c = cursor_of(text.data, text.size);
	while (c.offset < c.size && is_plain(c.data[c.offset]))
		c.offset++;
	buffer_u8(out, '"');
	buffer_append(out, c.data, c.offset);
	while (cursor_left(&c)) {
		uint32_t code_point = utf8_next(&c);
		if (is_control(code_point) || code_point == '<') {
			buffer_printf(out, "\\u%04x", code_point);
			continue;
		}
		if (code_point == '"' || code_point == '\\')
			buffer_u8(out, '\\');
		utf8_append(out, code_point);
	}
	buffer_u8(out, '"');
}

struct short_text text_format(const char *format, ...)
{
	struct short_text result;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

struct short_text text_printable(const char *text)
{
	scoped_buffer struct buffer printable = { 0 };
	text_append_printable(&printable, span_of(text));
	if (printable.size >= sizeof(struct short_text)) {
		printable.size = sizeof(struct short_text) - 1;
		while ((printable.data[printable.size] & 0xc0) == 0x80)
			printable.size--;
	}
	return text_format("%s", buffer_text(&printable));
}

// Three significant digits of the largest unit that fits. Units ascend from a scale of 1.
static struct short_text in_units(uint64_t value, const struct scale *units, size_t count)
{
	size_t i = count - 1;
	while (i && value < units[i].scale)
		i--;
	double scaled = (double)value / (double)units[i].scale;
	int decimals = i ? (scaled < 99.95) + (scaled < 9.995) : 0;
	return text_format("%.*f %s", decimals, scaled, units[i].name);
}

static const struct scale time_units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S },
	{ "", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ "d", 86400 * NS_PER_S },
};
#define PRINTED_TIME_UNITS 4

static const struct scale size_units[] = {
	{ "B", 1 },	      { "KiB", KIB },	       { "MiB", MIB },
	{ "GiB", KIB *MIB },  { "TiB", MIB *MIB },     { "", 1 },
	{ "Ki", KIB },	      { "Mi", MIB },	       { "Gi", KIB *MIB },
	{ "Ti", MIB *MIB },   { "KB", 1000 },	       { "MB", 1000000 },
	{ "GB", 1000000000 }, { "TB", 1000000000000 },
};
#define PRINTED_SIZE_UNITS 5

struct short_text text_bracketed(const char *module)
{
	return text_format(*module == '[' ? "%s" : "[%s]", module);
}

struct short_text text_duration(uint64_t ns)
{
	return in_units(ns, time_units, PRINTED_TIME_UNITS);
}

struct short_text text_size(uint64_t bytes)
{
	return in_units(bytes, size_units, PRINTED_SIZE_UNITS);
}

struct short_text text_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct short_text result;
	char *out = result.text;
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = 0;
	return result;
}

struct short_text text_counted(uint64_t count, const char *noun)
{
	return text_format("%s %s%s", text_count(count).text, noun, count == 1 ? "" : "s");
}

static bool parse_scaled(const char *text, const struct scale *units, size_t count, uint64_t *out)
{
	char *end;
	long double number = strtold(text, &end);
	if (end == text || end != text + strspn(text, "0123456789."))
		return false;
	end += strspn(end, " ");
	for (size_t i = 0; i < count; i++) {
		long double scaled = number * units[i].scale + 0.5L;
		if (strcasecmp(end, units[i].name) == 0 && scaled < (long double)(INT64_MAX / 2)) {
			*out = (uint64_t)scaled;
			return true;
		}
	}
	return false;
}

static struct error *parse_clock_duration(const char *text, uint64_t *ns)
{
	static const uint64_t seconds_each[] = { 86400, 3600, 60, 1 };
	uint64_t parts[4];
	size_t count = 0;
	for (const char *at = text;; at++) {
		size_t digits = strspn(at, "0123456789");
		if (!digits || digits > 4 || count == 4 || (at[digits] && at[digits] != ':'))
			return error_usage("'%s' is not a time of the form [dd:]hh:mm:ss", text);
		parts[count++] = strtoull(at, NULL, 10);
		at += digits;
		if (!*at)
			break;
	}
	if (count < 3)
		return error_usage("'%s' is ambiguous: write hh:mm:ss, or a unit as in 30s or 30m",
				   text);
	*ns = 0;
	for (size_t i = 0; i < count; i++)
		*ns += parts[i] * seconds_each[4 - count + i] * NS_PER_S;
	return NULL;
}

struct error *parse_duration(const char *text, uint64_t *ns)
{
	if (strchr(text, ':'))
		return parse_clock_duration(text, ns);
	if (!parse_scaled(text, time_units, ARRAY_SIZE(time_units), ns))
		return error_usage("'%s' is not a time such as 100us, 500ms, 30s, 5m or 1h", text);
	return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	if (!parse_scaled(text, size_units, ARRAY_SIZE(size_units), bytes))
		return error_usage("'%s' is not a size such as 64KiB, 32MiB or 2GiB", text);
	return NULL;
}

struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	char *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || value < min || value > max)
		return error_usage("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				   min, max);
	*number = value;
	return NULL;
}

void append_unsigned(struct buffer *out, uint64_t number)
{
	char digits[20];
	size_t at = sizeof(digits);
	do
		digits[--at] = (char)('0' + number % 10);
	while (number /= 10);
	buffer_append(out, digits + at, sizeof(digits) - at);
}

void append_hex(struct buffer *out, struct span span)
{
	static const char digits[] = "0123456789abcdef";
	for (size_t i = 0; i < span.size; i++) {
		char pair[] = { digits[span.data[i] >> 4], digits[span.data[i] & 15] };
		buffer_append(out, pair, sizeof(pair));
	}
}

struct short_text text_utc(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm utc;
	char text[32];
	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &utc));
	return text_format("%s.%03uZ", text, (unsigned)(unix_ns % NS_PER_S / NS_PER_MS));
}
