// A hash map from 64-bit keys to pointers that are not NULL; all zeros is an empty one.
// It does not own its values.
#pragma once

#include "nettrace/base/util.h"

struct map_slot {
	uint64_t key;
	void *value;
};

struct map {
	struct map_slot *slots;
	size_t capacity, count;
	uint64_t multiplier; // Random, since traced processes and files choose many of the keys.
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
	unsigned __int128 product = (unsigned __int128)key * map->multiplier;
	uint64_t mixed = ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0x9e3779b97f4a7c15u;
	return (mixed >> 32) & (map->capacity - 1);
}

static inline void *map_get(const struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	size_t i = map_home(map, key);
	while (map->slots[i].value && map->slots[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return map->slots[i].value;
}

// Adds or replaces. False if memory ran out.
MUST_USE bool map_put(struct map *map, uint64_t key, void *value);
void *map_remove(struct map *map, uint64_t key); // Returns the value, or NULL.
void map_clear(struct map *map);
void map_deinit(struct map *map); // Leaves it empty and usable.
void map_deinit_freeing(struct map *map); // The same, after free() on each value.

// Numbers other than 0 can stand in for pointers.
#define MAP_VALUE(number) ((void *)(uintptr_t)(number))
#define MAP_NUMBER(value) ((uint64_t)(uintptr_t)(value))

static inline struct map_slot *map_next(const struct map *map, struct map_slot *after)
{
	for (size_t i = after ? (size_t)(after - map->slots) + 1 : 0; i < map->capacity; i++)
		if (map->slots[i].value)
			return &map->slots[i];
	return NULL;
}

// Visits in no set order. The body must not add or remove keys.
#define map_for_each(slot, map) \
	for (struct map_slot * (slot) = map_next(map, NULL); (slot); (slot) = map_next(map, slot))
// The same over the values, which point to this type.
#define map_for_each_value(type, item, map)                                \
	for (type * item, *item##_slot = NULL;                             \
	     (item##_slot = (void *)map_next(map, (void *)item##_slot)) && \
	     ((item) = ((struct map_slot *)item##_slot)->value);)
