#include "collector/http/json_tree.h"

const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

void json_put_tree(struct json *json, const char *key, const json_t *tree)
{
	scoped_free char *text = json_dumps(tree, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	json_put_raw(json, key, text);
}

void json_put_reparsed(struct json *json, const char *key, const char *text)
{
	scoped_json json_t *tree = json_loads(text, 0, NULL);
	json_put_tree(json, key, tree);
}
