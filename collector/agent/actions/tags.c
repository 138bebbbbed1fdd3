#include "collector/agent/actions/tags.h"

json_t *tags_parse(const char *text)
{
	json_t *tags = must(json_array());
	scoped_free char *copy = must_strdup(text ?: "");
	char *rest;
	for (const char *tag = strtok_r(copy, ",", &rest); tag; tag = strtok_r(NULL, ",", &rest))
		json_array_append_new(tags, json_text(tag));
	return tags;
}

static bool has_tag(const json_t *tags, const json_t *tag)
{
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (json_equal(json_array_get(tags, i), tag))
			return true;
	return false;
}

bool tags_include(const json_t *tags, const char *wanted)
{
	scoped_json json_t *list = tags_parse(wanted);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!has_tag(tags, json_array_get(list, i)))
			return false;
	return true;
}
