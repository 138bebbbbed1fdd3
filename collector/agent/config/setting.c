#include "collector/agent/config/setting.h"

#include <math.h>
#include <stdarg.h>
#include <strings.h>

#include "collector/base/text.h"

#define MIN_SIZE (64 * KIB)
#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_SPACE_ADVICE "replace the no-break space (U+00A0) by a plain one"
#define LABEL_KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

// Slips that are hard to see, or that come with pasted text. libyaml's message does not name them.
static struct error *find_stray_character(struct span text, size_t last_line)
{
	static const char *const strays[][2] = {
		{ "\n\t", "indent with spaces, not with tabs" },
		{ NO_BREAK_SPACE, NO_BREAK_SPACE_ADVICE },
		{ "address: [", "put an IPv6 address in quotes, as in \"[::]:52323\"" },
		{ "```", "remove the ``` of Markdown" },
	};
	for (size_t at = 0, line = 1; at < text.size && line <= last_line; at++) {
		line += text.data[at] == '\n';
		for (size_t i = 0; i < ARRAY_SIZE(strays) && line + 1 >= last_line; i++) {
			size_t size = strlen(strays[i][0]);
			if (size <= text.size - at &&
			    memcmp(text.data + at, strays[i][0], size) == 0)
				return error_usage("line %zu: %s", line, strays[i][1]);
		}
	}
	return NULL;
}

static struct error *syntax_error(const yaml_parser_t *parser, struct span text)
{
	size_t line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR) {
		line = 1;
		for (size_t i = 0; i < min_u64(parser->problem_offset, text.size); i++)
			line += text.data[i] == '\n';
	}
	TRY(find_stray_character(text, line));
	if (parser->context)
		return error_usage("line %zu: %s, %s at line %zu", line, parser->problem,
				   parser->context, parser->context_mark.line + 1);
	return error_usage("line %zu: %s", line, parser->problem ?: "out of memory");
}

static void start_parser(yaml_parser_t *parser, struct span text)
{
	if (!yaml_parser_initialize(parser))
		out_of_memory();
	yaml_parser_set_input_string(parser, text.data ?: (const uint8_t *)"", text.size);
}

// libyaml's loader takes quadratic time over deep nesting, and reads only the first document.
static struct error *check_outline(struct span text)
{
	scoped(yaml_parser_delete) yaml_parser_t parser = { 0 };
	start_parser(&parser, text);
	for (int depth = 0, documents = 0;;) {
		scoped(yaml_event_delete) yaml_event_t event = { 0 };
		if (!yaml_parser_parse(&parser, &event))
			return syntax_error(&parser, text);
		yaml_event_type_t type = event.type;
		size_t line = event.start_mark.line + 1;
		depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
		depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
		if (depth > SETTING_MAX_DEPTH)
			return error_usage("line %zu: nested more than %d deep", line,
					   SETTING_MAX_DEPTH);
		if (type == YAML_DOCUMENT_START_EVENT && documents++)
			return error_usage("line %zu: the file must hold one document only", line);
		if (type == YAML_STREAM_END_EVENT)
			return documents ? NULL : error_usage("line 1: the file is empty");
	}
}

struct error *setting_load(struct span text, yaml_document_t *document, struct setting *root)
{
	TRY(check_outline(text));
	scoped(yaml_parser_delete) yaml_parser_t parser = { 0 };
	start_parser(&parser, text);
	if (!yaml_parser_load(&parser, document))
		return syntax_error(&parser, text);
	*root = (struct setting){ document, yaml_document_get_root_node(document), NULL, false };
	return NULL;
}

struct error *setting_wrap(struct setting setting, struct error *cause)
{
	if (cause)
		cause->kind = ERROR_USAGE;
	if (setting.key)
		cause = error_wrap(cause, "%s", setting.key);
	return error_wrap(cause, "line %zu", setting.node->start_mark.line + 1);
}

struct error *setting_error(struct setting setting, const char *format, ...)
{
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	return setting_wrap(setting, error_usage("%s", message));
}

static struct setting child(struct setting parent, int index, const char *key)
{
	return (struct setting){ parent.document, yaml_document_get_node(parent.document, index),
				 key, false };
}

// NULL unless it is a scalar.
static const char *text_of(struct setting setting)
{
	if (setting.node->type != YAML_SCALAR_NODE)
		return NULL;
	const char *text = (const char *)setting.node->data.scalar.value;
	return strlen(text) == setting.node->data.scalar.length ? text : NULL;
}

static bool is_empty(struct setting setting)
{
	const char *text = text_of(setting);
	if (setting.bare)
		return true;
	return text && setting.node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

static size_t pair_count(struct setting setting)
{
	if (setting.node->type != YAML_MAPPING_NODE)
		return 0;
	return (size_t)(setting.node->data.mapping.pairs.top -
			setting.node->data.mapping.pairs.start);
}

static struct setting key_at(struct setting mapping, size_t i)
{
	return child(mapping, mapping.node->data.mapping.pairs.start[i].key, mapping.key);
}

static struct setting value_at(struct setting mapping, size_t i)
{
	return child(mapping, mapping.node->data.mapping.pairs.start[i].value,
		     text_of(key_at(mapping, i)));
}

static struct error *check_mapping(struct setting setting)
{
	if (strstr(text_of(setting) ?: "", ":" NO_BREAK_SPACE))
		return setting_error(setting, NO_BREAK_SPACE_ADVICE);
	if (setting.node->type != YAML_MAPPING_NODE && !is_empty(setting))
		return setting_error(setting, "expected keys with values, as in {key: value}");
	if (pair_count(setting) > SETTING_MAX_ITEMS)
		return setting_error(setting, "more than %d keys", SETTING_MAX_ITEMS);
	for (size_t i = 0; i < pair_count(setting); i++) {
		struct setting key = key_at(setting, i);
		if (!text_of(key))
			return setting_error(key, "a key must be a word");
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(text_of(key_at(setting, earlier)), text_of(key)) == 0)
				return setting_error(key, "'%s' is given twice", text_of(key));
	}
	return NULL;
}

static struct error *unknown_key(struct setting key, const struct setting_key *keys)
{
	scoped_buffer struct buffer known = { 0 };
	for (const struct setting_key *entry = keys; entry->name; entry++)
		buffer_printf(&known, "%s%s", known.size ? ", " : "", entry->name);
	return setting_error(key, "unknown key '%s'; the keys here are: %s", text_of(key),
			     known.size ? buffer_text(&known) : "none");
}

static struct error *read_value(struct setting value, const struct setting_key *key, void *out)
{
	if (key->keys)
		return setting_mapping(value, key->keys, out);
	if (!key->read)
		return setting_number(value, key->min, key->max, out);
	return key->list ? setting_each(value, key->read, out) : key->read(value, out);
}

struct error *setting_mapping(struct setting setting, const struct setting_key *keys, void *out)
{
	TRY(check_mapping(setting));
	uint64_t given = 0;
	for (size_t i = 0; i < pair_count(setting); i++) {
		struct setting value = value_at(setting, i);
		const struct setting_key *entry = keys;
		while (entry->name && strcmp(entry->name, value.key ?: "") != 0)
			entry++;
		if (!entry->name)
			return unknown_key(key_at(setting, i), keys);
		given |= UINT64_C(1) << (entry - keys);
		TRY(read_value(value, entry, (char *)out + entry->offset));
	}
	for (const struct setting_key *entry = keys; entry->name; entry++)
		if (entry->required && !(given >> (entry - keys) & 1))
			return setting_error(setting, "'%s' is missing", entry->name);
	return NULL;
}

struct error *setting_each(struct setting setting, setting_reader *read, void *out)
{
	if (setting.node->type != YAML_SEQUENCE_NODE)
		return is_empty(setting) ? NULL : read(setting, out);
	const yaml_node_item_t *item = setting.node->data.sequence.items.start;
	const yaml_node_item_t *end = setting.node->data.sequence.items.top;
	if (end - item > SETTING_MAX_ITEMS)
		return setting_error(setting, "more than %d items", SETTING_MAX_ITEMS);
	for (; item < end; item++)
		TRY(read(child(setting, *item, setting.key), out));
	return NULL;
}

struct error *setting_choice(struct setting setting, const char *const *names, unsigned *index)
{
	const char *text = text_of(setting) ?: "";
	scoped_buffer struct buffer known = { 0 };
	for (*index = 0; names[*index]; ++*index) {
		if (strcasecmp(names[*index], text) == 0)
			return NULL;
		buffer_printf(&known, "%s%s", known.size ? ", " : "", names[*index]);
	}
	return setting_error(setting, "'%s' is not one of: %s", text, buffer_text(&known));
}

struct error *setting_variant(struct setting setting, const char *const *names, unsigned *index,
			      struct setting *value)
{
	if (text_of(setting)) {
		TRY(setting_choice(setting, names, index));
		*value = (struct setting){ setting.document, setting.node, names[*index], true };
		return NULL;
	}
	TRY(check_mapping(setting));
	if (pair_count(setting) != 1)
		return setting_error(setting, "expected exactly one key, such as '%s'", names[0]);
	*value = value_at(setting, 0);
	return setting_choice(key_at(setting, 0), names, index);
}

struct error *setting_string(struct setting setting, void *out)
{
	const char *text = text_of(setting);
	if (!text)
		return setting_error(setting, "expected a single value");
	if (!*text || is_empty(setting))
		return setting_error(setting, "the value is missing");
	*(const char **)out = text;
	return NULL;
}

struct error *setting_labels(struct setting setting, void *out)
{
	TRY(check_mapping(setting));
	for (size_t i = 0; i < pair_count(setting); i++) {
		struct setting value = value_at(setting, i);
		if (!text_of(value))
			return setting_error(value, "expected a single value");
		// To YAML, {app:cart} is one key. The filter would never match.
		if (!value.key || value.key[strspn(value.key, LABEL_KEY_CHARACTERS)])
			return setting_error(key_at(setting, i),
					     "'%s' cannot name a label; write {name: value}",
					     value.key ?: "");
		*array_add((struct label_list *)out) = (struct label){ value.key, text_of(value) };
	}
	return NULL;
}

struct error *setting_bool(struct setting setting, void *out)
{
	static const char *const names[] = { "false", "true", "no", "yes", "off", "on", NULL };
	unsigned index = 0;
	TRY(setting_choice(setting, names, &index));
	*(bool *)out = index % 2;
	return NULL;
}

struct error *setting_number(struct setting setting, uint64_t min, uint64_t max, uint64_t *out)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	return setting_wrap(setting, parse_number(text, min, max, out));
}

struct error *setting_real(struct setting setting, void *out)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	char *end;
	*(double *)out = strtod(text, &end);
	if (*end || !isfinite(*(double *)out))
		return setting_error(setting, "'%s' is not a number", text);
	return NULL;
}

struct error *setting_duration(struct setting setting, void *out)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	TRY(setting_wrap(setting, parse_duration(text, out)));
	// `longer_than: 100` would be 100 seconds, and the rule would never fire.
	if (*(uint64_t *)out && !text[strspn(text, "0123456789. ")])
		return setting_error(setting, "'%s' needs a unit, as in %sms or %ss", text, text,
				     text);
	return NULL;
}

struct error *setting_period(struct setting setting, void *out)
{
	TRY(setting_duration(setting, out));
	return *(uint64_t *)out ? NULL : setting_error(setting, "must be above 0");
}

struct error *setting_size(struct setting setting, void *out)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	TRY(setting_wrap(setting, parse_size(text, out)));
	if (*(uint64_t *)out < MIN_SIZE)
		return setting_error(setting, "'%s' is below the least size, 64KiB", text);
	return NULL;
}

static struct error *append_json(struct setting setting, void *array)
{
	json_array_append_new(array, setting_to_json(setting));
	return NULL;
}

json_t *setting_to_json(struct setting setting)
{
	if (setting.node->type == YAML_SCALAR_NODE)
		return is_empty(setting) ? json_null() : json_string(text_of(setting));
	if (setting.node->type == YAML_SEQUENCE_NODE) {
		json_t *array = must(json_array());
		error_free(setting_each(setting, append_json, array));
		return array;
	}
	json_t *object = must(json_object());
	for (size_t i = 0; i < pair_count(setting); i++) {
		struct setting value = value_at(setting, i);
		json_object_set_new(object, value.key, setting_to_json(value));
	}
	return object;
}
