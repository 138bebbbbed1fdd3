// This only finds where each item begins and ends; jansson parses.
#include "collector/kubernetes/pod_list.h"

#include "collector/http/json_tree.h"

#define ARRAY_DEPTH 2 // Of "items", the only array among the list's own members.

void pod_list_deinit(struct pod_list *list)
{
	buffer_deinit(&list->outline);
	buffer_deinit(&list->item);
}

static json_t *parse(struct buffer *text)
{
	return json_loadb(buffer_text(text), text->size, JSON_ALLOW_NUL, NULL);
}

static void end_item(struct pod_list *list)
{
	scoped_json json_t *pod = parse(&list->item);
	list->malformed |= !pod;
	pods_put(list->pods, pod);
	list->item.size = 0;
}

static void add_byte(struct pod_list *list, uint8_t byte)
{
	bool opens = !list->in_string && (byte == '{' || byte == '[');
	bool closes = !list->in_string && (byte == '}' || byte == ']');
	list->in_string ^= byte == '"' && !list->escaped;
	list->escaped = list->in_string && byte == '\\' && !list->escaped;
	list->depth += opens;

	bool at_bracket = (opens || closes) && list->depth == ARRAY_DEPTH;
	if (at_bracket)
		list->in_array = byte == '[';
	if (at_bracket || !list->in_array)
		buffer_u8(&list->outline, byte);
	else if (list->depth > ARRAY_DEPTH)
		buffer_u8(&list->item, byte);

	if (closes && list->in_array && list->depth == ARRAY_DEPTH + 1)
		end_item(list);
	list->malformed |= list->outline.size + list->item.size > POD_MAX_JSON_SIZE;
	list->depth -= closes && list->depth;
}

bool pod_list_add(struct pod_list *list, struct span bytes)
{
	for (size_t i = 0; i < bytes.size && !list->malformed; i++)
		add_byte(list, bytes.data[i]);
	return !list->malformed;
}

struct error *pod_list_finish(struct pod_list *list, char **resource_version)
{
	scoped_json json_t *outline = list->malformed ? NULL : parse(&list->outline);
	const char *version =
		json_member_text(json_object_get(outline, "metadata"), "resourceVersion");
	if (!*version)
		return error_new("the answer is no list of pods");
	*resource_version = must_strdup(version);
	return NULL;
}
