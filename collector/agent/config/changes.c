#include "collector/agent/config/changes.h"

#include "collector/agent/config/config.h"
#include "collector/http/json_tree.h"

// reload.c applies these. The chart's _helpers.tpl restarts pods for the others.
static const struct live_key {
	const char *section, *member; // Without a member, the whole section.
} live_keys[] = {
	{ "rules", NULL },
	{ "requests", NULL },
	{ "allow_memory_dumps", NULL },
	{ "max_operations", NULL },
	{ "upload", NULL },
	{ "output", "max_size" },
	{ "output", "compress" },
	{ "output", "recipients" },
	{ "flight_recorder", "window" },
	{ "flight_recorder", "max_size" },
	{ "kubernetes", "events" },
};

static void copy_member(json_t *to, const json_t *from, const char *key)
{
	if (json_object_get(from, key))
		json_object_set_new(to, key, json_deep_copy(json_object_get(from, key)));
	else
		json_object_del(to, key);
}

static bool has_no_budget(const json_t *settings)
{
	return config_means_no_budget(json_string_value(json_object_get(settings, "budget")));
}

json_t *config_in_force(const json_t *at_start, const json_t *read)
{
	json_t *settings = must(json_deep_copy(at_start));
	for (const struct live_key *key = live_keys; key < live_keys + ARRAY_SIZE(live_keys);
	     key++) {
		const json_t *section = json_object_get(read, key->section);
		if (json_object_get(section, key->member) &&
		    !json_is_object(json_object_get(settings, key->section)))
			json_object_set_new(settings, key->section, json_object());
		if (key->member)
			copy_member(json_object_get(settings, key->section), section, key->member);
		else
			copy_member(settings, read, key->section);
	}
	// The BPF programs are loaded for a budget or for none, but its size can change.
	if (!has_no_budget(at_start) && !has_no_budget(read))
		copy_member(settings, read, "budget");
	return settings;
}

// With "section.member" as the keys. These two sections turn something on even if they are empty.
static json_t *flatten(json_t *settings)
{
	json_t *flat = must(json_object()), *section, *value;
	const char *name, *member;
	json_object_foreach(settings, name, section) {
		if (!json_is_object(section) && !json_is_null(section))
			json_object_set(flat, name, section);
		else if (strcmp(name, "http") == 0 || strcmp(name, "kubernetes") == 0)
			json_object_set_new(flat, name, json_true());
		json_object_foreach(section, member, value)
			json_object_set(flat, text_format("%s.%s", name, member).text, value);
	}
	return flat;
}

void config_append_fixed_changes(struct buffer *keys, const json_t *at_start, const json_t *read)
{
	// With the live keys of neither, only the others are left to differ.
	scoped_json json_t *old_settings = config_in_force(at_start, NULL);
	scoped_json json_t *new_settings = config_in_force(read, NULL);
	scoped_json json_t *old = flatten(old_settings);
	scoped_json json_t *new = flatten(new_settings);
	scoped_json json_t *either = must(json_copy(old));
	json_object_update(either, new);
	const char *key;
	json_t *value;
	json_object_foreach(either, key, value)
		if (!json_equal(json_object_get(old, key), json_object_get(new, key)))
			buffer_printf(keys, "%s%s", keys->size ? ", " : "", key);
}
