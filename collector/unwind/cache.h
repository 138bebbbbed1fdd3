// What the unwinder remembers, within a fixed amount of memory: the rule of each address, and the
// call-frame information of the files last used. One thread only.
#pragma once

#include "collector/symbols/module_store.h"
#include "collector/unwind/cfi.h"
#include "collector/unwind/code_blocks.h"

struct unwind_cache;

// Through this, the caches of several threads tell each other the rules that they have worked out.
// A process runs on any CPU, and reading its code takes far longer than a lock. Any thread.
struct rule_pool;

struct rule_pool *rule_pool_create(unsigned cache_count); // NULL for a single one.
void rule_pool_destroy(struct rule_pool *pool); // Accepts NULL.

struct unwind_cache *unwind_cache_create(size_t table_budget, struct rule_pool *pool); // Or NULL.
void unwind_cache_destroy(struct unwind_cache *cache);
struct code_blocks *unwind_cache_blocks(struct unwind_cache *cache);

// Both results hold until the next call of the same function.
// Unless `*known`, the caller must fill the rule in. `owner` is above 0.
struct unwind_rule *unwind_cache_rule(struct unwind_cache *cache, uint64_t owner, uint64_t offset,
				      bool *known);
void unwind_cache_forget_rule(struct unwind_rule *rule);
// Puts a rule that was just filled in, or renewed, into the pool.
void unwind_cache_share_rule(struct unwind_cache *cache, uint64_t owner,
			     const struct unwind_rule *rule);
// NULL if the file has none, or does not answer now.
struct unwind_cfi *unwind_cache_table(struct unwind_cache *cache, const struct module_file *file);
