#include "nettrace/base/map.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>

// Not from AT_RANDOM: those bytes are the stack canary, and the order of a map shows in our output.
static uint64_t process_seed(void)
{
	static _Atomic uint64_t seed;
	uint64_t random = seed;
	if (random)
		return random;
	int saved = errno;
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) != sizeof(random)) {
		struct timespec now;
		clock_gettime(CLOCK_MONOTONIC, &now);
		random = ((uint64_t)now.tv_sec << 32 ^ (uint64_t)now.tv_nsec) * 0x2545f4914f6cdd1du;
	}
	errno = saved;
	seed = random;
	return random;
}

static uint64_t choose_multiplier(const struct map_slot *slots)
{
	// Differs between maps, or copying one into another in slot order would cluster.
	return (process_seed() ^ (uintptr_t)slots * 0x9e3779b97f4a7c15u) | 1;
}

static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
	size_t i = map_home(map, key);
	while (map->slots[i].value && map->slots[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->slots[i];
}

static bool grow(struct map *map)
{
	struct map grown = { .capacity = map->capacity ? map->capacity * 2 : 8,
			     .count = map->count };
	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	grown.multiplier = choose_multiplier(grown.slots);
	map_for_each(slot, map)
		*find_slot(&grown, slot->key) = *slot;
	free(map->slots);
	*map = grown;
	return true;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
	if (map->count * 8 >= map->capacity * 5 && !grow(map))
		return false;
	struct map_slot *slot = find_slot(map, key);
	map->count += !slot->value;
	*slot = (struct map_slot){ key, value };
	return true;
}

void *map_remove(struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	struct map_slot *slot = find_slot(map, key);
	void *value = slot->value;
	if (!value)
		return NULL;
	// Pull later entries of the cluster into the hole, so that no tombstones are needed.
	size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
	for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		if (((i - map_home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
	return value;
}

void map_clear(struct map *map)
{
	if (map->count)
		memset(map->slots, 0, map->capacity * sizeof(*map->slots));
	map->count = 0;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

void map_deinit_freeing(struct map *map)
{
	map_for_each(slot, map)
		free(slot->value);
	map_deinit(map);
}
