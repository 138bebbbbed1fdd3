#include "collector/record/schema.h"

#include <pthread.h>
#include <xxhash.h>

#include "collector/record/builtin.h"
#include "collector/record/memory.h"

struct entry {
	struct schema schema;
	struct nettrace_type *storage;
	struct entry *next; // With the same hash.
};

struct schemas {
	pthread_mutex_t lock;
	struct map by_hash;
	uint32_t count;
};

static const char *const origin_names[] = {
	[ORIGIN_NONE] = "",
	[ORIGIN_STREAM] = "stream",
	[ORIGIN_USER_EVENTS] = "user_events",
	[ORIGIN_TRACEPOINT] = "tracepoint",
};

const char *origin_name(enum origin origin)
{
	return origin_names[origin];
}

static enum origin stated_origin(const struct nettrace_type *type)
{
	const char *name = nettrace_type_value(type, SCHEMA_ORIGIN_KEY);
	for (unsigned origin = 0; name && origin < ARRAY_SIZE(origin_names); origin++)
		if (strcmp(name, origin_names[origin]) == 0)
			return origin;
	return ORIGIN_NONE;
}

struct schemas *schemas_create(void)
{
	struct schemas *schemas = must_new(struct schemas);
	pthread_mutex_init(&schemas->lock, NULL);
	schemas->count = RECORD_BUILTIN_COUNT;
	return schemas;
}

void schemas_destroy(struct schemas *schemas)
{
	if (!schemas)
		return;
	map_for_each(slot, &schemas->by_hash) {
		for (struct entry *entry = slot->value, *next; entry; entry = next) {
			next = entry->next;
			free(entry->storage);
			free(entry);
		}
	}
	map_deinit(&schemas->by_hash);
	pthread_mutex_destroy(&schemas->lock);
	free(schemas);
}

static uint64_t hash_type(const struct nettrace_type *type)
{
	uint64_t hash = (uint64_t)type->id << 8 | type->version;
	hash = XXH3_64bits_withSeed(type->provider, strlen(type->provider), hash);
	hash = XXH3_64bits_withSeed(type->name, strlen(type->name), hash);
	for (size_t i = 0; i < type->field_count; i++)
		hash = XXH3_64bits_withSeed(type->fields[i].name, strlen(type->fields[i].name),
					    hash);
	return hash;
}

static const struct schema *find_or_add(struct schemas *schemas, const struct nettrace_type *type,
					enum record_kind kind)
{
	uint64_t hash = hash_type(type);
	struct entry *first = map_get(&schemas->by_hash, hash);
	for (struct entry *entry = first; entry; entry = entry->next)
		if (nettrace_type_equals(entry->storage, type))
			return &entry->schema;
	if (schemas->count == SCHEMA_MAX_COUNT)
		return NULL;
	struct entry *entry = must_new(struct entry);
	entry->storage = must(nettrace_type_copy(type));
	entry->schema = (struct schema){
		.index = schemas->count++,
		.kind = kind,
		.origin = stated_origin(type),
		.type = *entry->storage,
	};
	entry->next = first;
	must_put(&schemas->by_hash, hash, entry);
	return &entry->schema;
}

const struct schema *schemas_intern(struct schemas *schemas, const struct nettrace_type *type,
				    enum origin origin)
{
	struct nettrace_type stated = *type;
	struct nettrace_pair pair = { SCHEMA_ORIGIN_KEY, origin_name(origin) };
	if (origin != ORIGIN_NONE) {
		stated.pairs = &pair;
		stated.pair_count = 1;
	}
	enum record_kind kind = builtin_kind_of(&stated);
	// A traced program can name its EventSource anything, but must not speak for the collector.
	if (kind <= RECORD_UNIVERSAL_SYSTEM && stated_origin(&stated) != ORIGIN_NONE)
		kind = RECORD_OTHER;
	if (kind < RECORD_BUILTIN_COUNT && nettrace_type_equals(type, &builtin_schema(kind)->type))
		return builtin_schema(kind);

	pthread_mutex_lock(&schemas->lock);
	const struct schema *schema = find_or_add(schemas, &stated, kind);
	pthread_mutex_unlock(&schemas->lock);
	return schema;
}
