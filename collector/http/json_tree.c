#include "collector/http/json_tree.h"

#include <time.h>

#include "collector/analysis/gc/pauses.h"
#include "nettrace/base/utf.h"

json_t *json_text(const char *text)
{
	if (!text)
		return json_null();
	scoped_buffer struct buffer valid = { 0 };
	for (struct cursor c = cursor_of(text, strlen(text)); cursor_left(&c);)
		utf8_append(&valid, utf8_next(&c));
	return must(json_string(buffer_text(&valid)));
}

json_t *json_time(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm parts;
	char text[32];
	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));
	return must(json_sprintf("%s.%03uZ", text, (unsigned)(unix_ns % NS_PER_S / NS_PER_MS)));
}

json_t *json_time_span(uint64_t seconds)
{
	unsigned days = (unsigned)(seconds / 86400), rest = (unsigned)(seconds % 86400);
	return must(json_sprintf("%.0u%s%02u:%02u:%02u", days, days ? "." : "", rest / 3600,
				 rest / 60 % 60, rest % 60));
}

json_t *json_of_pause(const struct pause *pause)
{
	scoped_buffer struct buffer text = { 0 };
	pause_append_json(&text, pause);
	return json_loads(buffer_text(&text), JSON_ALLOW_NUL, NULL) ?: json_null();
}

const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static int append_bytes(const char *bytes, size_t size, void *out)
{
	buffer_append(out, bytes, size);
	return 0;
}

void json_append(struct buffer *out, const json_t *value)
{
	json_dump_callback(value, append_bytes, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}
