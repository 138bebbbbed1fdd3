#include "collector/unwind/cache.h"

#include "collector/platform/files/proxy.h"

#define SET_BITS 14
#define WAYS 4
#define TABLE_OVERHEAD (8 * KIB)

struct entry {
	uint64_t offset;
	uint32_t owner;
	struct unwind_rule rule;
};

struct table {
	struct unwind_cfi *cfi;
	uint64_t last_use;
};

struct unwind_cache {
	struct entry (*sets)[WAYS]; // The newest entry of a set comes first.
	struct map tables; // By the file's identity.
	size_t table_budget;
	uint64_t uses;
};

struct unwind_cache *unwind_cache_create(size_t table_budget)
{
	struct unwind_cache *cache = must_new(struct unwind_cache);
	cache->sets = must(calloc((size_t)1 << SET_BITS, sizeof(*cache->sets)));
	cache->table_budget = table_budget;
	return cache;
}

void unwind_cache_destroy(struct unwind_cache *cache)
{
	map_for_each(slot, &cache->tables)
		unwind_cfi_destroy(((struct table *)slot->value)->cfi);
	map_deinit_freeing(&cache->tables);
	free_all(cache->sets, cache);
}

struct unwind_rule *unwind_cache_rule(struct unwind_cache *cache, uint64_t owner, uint64_t offset,
				      bool *known)
{
	uint64_t hash = (offset + owner * 0xc2b2ae3d27d4eb4fu) * 0x9e3779b97f4a7c15u;
	struct entry *set = cache->sets[hash >> (64 - SET_BITS)];
	*known = true;
	for (size_t way = 0; way < WAYS; way++)
		if (set[way].offset == offset && set[way].owner == (uint32_t)owner)
			return &set[way].rule;
	*known = false;
	memmove(set + 1, set, (WAYS - 1) * sizeof(*set));
	set[0] = (struct entry){ .offset = offset, .owner = (uint32_t)owner };
	return &set[0].rule;
}

void unwind_cache_forget_rule(struct unwind_rule *rule)
{
	CONTAINER_OF(rule, struct entry, rule)->owner = 0;
}

// Drops the table that was used longest ago, if they take too much memory.
static bool shed_table(struct unwind_cache *cache)
{
	size_t memory = 0;
	uint64_t oldest_key = 0, oldest_use = UINT64_MAX;
	map_for_each(slot, &cache->tables) {
		const struct table *table = slot->value;
		memory += unwind_cfi_memory(table->cfi) + TABLE_OVERHEAD;
		if (table->last_use < oldest_use) {
			oldest_use = table->last_use;
			oldest_key = slot->key;
		}
	}
	if (memory <= cache->table_budget)
		return false;
	struct table *oldest = map_remove(&cache->tables, oldest_key);
	unwind_cfi_destroy(oldest->cfi);
	free(oldest);
	return true;
}

// The budget leaves out the table that is loaded last, so that one huge file and all the others
// do not keep evicting each other.
struct unwind_cfi *unwind_cache_table(struct unwind_cache *cache, const struct module_file *file)
{
	struct table *table = map_get(&cache->tables, module_file_identity(file));
	if (!table) {
		while (shed_table(cache))
			;
		uint64_t timeouts = file_proxy_timeouts();
		struct unwind_cfi *cfi = unwind_cfi_create(module_file_fd(file));
		if (file_proxy_timeouts() != timeouts) {
			unwind_cfi_destroy(cfi);
			return NULL;
		}
		table = must_new(struct table);
		table->cfi = cfi;
		must_put(&cache->tables, module_file_identity(file), table);
	}
	table->last_use = ++cache->uses;
	return table->cfi;
}
