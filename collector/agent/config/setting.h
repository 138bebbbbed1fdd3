// Reads a YAML document into structs by tables of keys. Every error is ERROR_USAGE and names the
// line. Strings are borrowed from the document.
#pragma once

#include <jansson.h>
#include <yaml.h>

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

#define SETTING_MAX_DEPTH 16
#define SETTING_MAX_ITEMS 256
#define SETTING_MAX_COUNT 1000000

struct setting {
	yaml_document_t *document;
	yaml_node_t *node;
	const char *key; // Under which it stands, for messages.
	bool bare; // The node is only that key, and the value is empty.
};

typedef struct error *setting_reader(struct setting setting, void *out);

// Its value is read by `read`, or is a mapping of `keys`, or else a uint64_t from `min` to `max`.
struct setting_key {
	const char *name;
	setting_reader *read;
	size_t offset; // Of what the value fills.
	bool required;
	bool list; // `read` is for each item, as in setting_each.
	const struct setting_key *keys;
	uint64_t min, max;
};

struct label {
	const char *key, *value;
};

struct label_list {
	struct label *items;
	size_t count, capacity;
};

struct string_list {
	const char **items;
	size_t count, capacity;
};

// On success the caller deletes the document.
struct error *setting_load(struct span text, yaml_document_t *document, struct setting *root);
MUST_USE PRINTF_LIKE(2) struct error *setting_error(struct setting setting, const char *format,
						    ...);
// Puts the setting's line before a cause, which may be NULL.
MUST_USE struct error *setting_wrap(struct setting setting, struct error *cause);

// `keys` ends with a zeroed entry. An empty value counts as an empty mapping.
struct error *setting_mapping(struct setting setting, const struct setting_key *keys, void *out);
// Calls `read` with `out` for each item. A value that is no list is its only item.
struct error *setting_each(struct setting setting, setting_reader *read, void *out);
// `names` ends with NULL. Case is ignored.
struct error *setting_choice(struct setting setting, const char *const *names, unsigned *index);
// A mapping with exactly one of `names` as its key, or that name alone.
struct error *setting_variant(struct setting setting, const char *const *names, unsigned *index,
			      struct setting *value);
struct error *setting_number(struct setting setting, uint64_t min, uint64_t max, uint64_t *out);

setting_reader setting_string; // const char *, not empty
setting_reader setting_labels; // struct label_list
setting_reader setting_bool; // bool
setting_reader setting_real; // double
setting_reader setting_duration; // uint64_t nanoseconds; needs a unit
setting_reader setting_period; // The same, above 0.
setting_reader setting_size; // uint64_t bytes, at least 64 KiB

// Scalars become strings. Only for a setting that was read without error: aliases may form cycles.
json_t *setting_to_json(struct setting setting);
