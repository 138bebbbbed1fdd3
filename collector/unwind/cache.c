#include "collector/unwind/cache.h"

#include "collector/base/lock.h"
#include "collector/platform/files/proxy.h"

#define SET_BITS 14
#define WAYS 4
#define POOL_LOCKS 256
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

struct rule_pool {
	struct entry (*sets)[WAYS];
	unsigned set_bits;
	pthread_mutex_t locks[POOL_LOCKS]; // By the number of a set.
};

struct unwind_cache {
	struct rule_pool *pool;
	struct entry (*sets)[WAYS]; // The newest entry of a set comes first.
	struct map tables; // By the file's identity.
	struct code_blocks *blocks;
	size_t table_budget;
	uint64_t uses;
};

struct rule_pool *rule_pool_create(unsigned cache_count)
{
	if (cache_count < 2)
		return NULL;
	struct rule_pool *pool = must_new(struct rule_pool);
	pool->set_bits = SET_BITS;
	while (1u << (pool->set_bits - SET_BITS) < cache_count)
		pool->set_bits++;
	pool->sets = must(calloc((size_t)1 << pool->set_bits, sizeof(*pool->sets)));
	for (size_t i = 0; i < POOL_LOCKS; i++)
		pthread_mutex_init(&pool->locks[i], NULL);
	return pool;
}

void rule_pool_destroy(struct rule_pool *pool)
{
	if (pool)
		free_all(pool->sets, pool);
}

struct unwind_cache *unwind_cache_create(size_t table_budget, struct rule_pool *pool)
{
	struct unwind_cache *cache = must_make(struct unwind_cache, .pool = pool);
	cache->sets = must(calloc((size_t)1 << SET_BITS, sizeof(*cache->sets)));
	cache->blocks = code_blocks_create();
	cache->table_budget = table_budget;
	return cache;
}

void unwind_cache_destroy(struct unwind_cache *cache)
{
	map_for_each(slot, &cache->tables)
		unwind_cfi_destroy(((struct table *)slot->value)->cfi);
	map_deinit_freeing(&cache->tables);
	free_all(cache->blocks, cache->sets, cache);
}

struct code_blocks *unwind_cache_blocks(struct unwind_cache *cache)
{
	return cache->blocks;
}

static size_t set_number(uint64_t owner, uint64_t offset, unsigned bits)
{
	return (offset + owner * 0xc2b2ae3d27d4eb4fu) * 0x9e3779b97f4a7c15u >> (64 - bits);
}

static struct entry *find_entry(struct entry *set, uint64_t owner, uint64_t offset)
{
	for (size_t way = 0; way < WAYS; way++)
		if (set[way].offset == offset && set[way].owner == (uint32_t)owner)
			return &set[way];
	return NULL;
}

static struct entry *add_entry(struct entry *set, uint64_t owner, uint64_t offset)
{
	memmove(set + 1, set, (WAYS - 1) * sizeof(*set));
	set[0] = (struct entry){ .offset = offset, .owner = (uint32_t)owner };
	return set;
}

static bool fill_from_pool(struct rule_pool *pool, uint64_t owner, struct entry *entry)
{
	size_t number = set_number(owner, entry->offset, pool->set_bits);
	SCOPED_LOCK(&pool->locks[number % POOL_LOCKS]);
	const struct entry *shared = find_entry(pool->sets[number], owner, entry->offset);
	if (shared)
		entry->rule = shared->rule;
	return shared;
}

struct unwind_rule *unwind_cache_rule(struct unwind_cache *cache, uint64_t owner, uint64_t offset,
				      bool *known)
{
	struct entry *set = cache->sets[set_number(owner, offset, SET_BITS)];
	struct entry *entry = find_entry(set, owner, offset);
	*known = entry;
	if (likely(entry))
		return &entry->rule;
	entry = add_entry(set, owner, offset);
	*known = cache->pool && fill_from_pool(cache->pool, owner, entry);
	return &entry->rule;
}

void unwind_cache_share_rule(struct unwind_cache *cache, uint64_t owner,
			     const struct unwind_rule *rule)
{
	struct rule_pool *pool = cache->pool;
	if (!pool)
		return;
	uint64_t offset = CONTAINER_OF(rule, struct entry, rule)->offset;
	size_t number = set_number(owner, offset, pool->set_bits);
	SCOPED_LOCK(&pool->locks[number % POOL_LOCKS]);
	struct entry *set = pool->sets[number];
	(find_entry(set, owner, offset) ?: add_entry(set, owner, offset))->rule = *rule;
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
