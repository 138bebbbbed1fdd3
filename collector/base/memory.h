// Allocation for the collector. Running out of memory ends the program with a message: a trace
// file is valid at every moment, and the kernel releases everything else.
// Sizes that come from outside must be capped before they get here.
#pragma once

#include <setjmp.h>

#include "nettrace/base/buffer.h"
#include "nettrace/base/map.h"

// Where this thread goes instead, if set. For the library, which must not end its host.
extern _Thread_local jmp_buf *out_of_memory_escape;
_Noreturn void out_of_memory(void);

static inline void *must(void *allocated)
{
	if (unlikely(!allocated))
		out_of_memory();
	return allocated;
}

#define must_new(type) ((type *)must(calloc(1, sizeof(type))))
#define must_new_array(type, count) ((type *)must(calloc((count) ?: 1, sizeof(type))))
// From designated initializers, by way of the stack: not for large or self-referring types.
#define must_make(type, ...) ((type *)memcpy(must_new(type), &(type){ __VA_ARGS__ }, sizeof(type)))

char *must_strdup(const char *text);
#define copy_or_null(text) ((text) ? must_strdup(text) : NULL)
char *must_span_dup(struct span text);
PRINTF_LIKE(1) char *must_format(const char *format, ...);

static inline void *must_put(struct map *map, uint64_t key, void *value)
{
	if (unlikely(!map_put(map, key, value)))
		out_of_memory();
	return value;
}

// The value of a key, which is first made as by must_make() if there is none.
#define map_get_or_make(map, key, type, ...) \
	((type *)(map_get(map, key) ?: must_put(map, key, must_make(type, __VA_ARGS__))))

// The contents of a buffer that has not run out of memory.
static inline struct span must_be_whole(const struct buffer *buffer)
{
	if (unlikely(buffer->failed))
		out_of_memory();
	return buffer_span(buffer);
}

// A growing array; all zeros is an empty one.
#define ARRAY(type)                     \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

// Of pids or tids.
struct id_list {
	uint32_t *items;
	size_t count, capacity;
};

void *array_grow(void *items, size_t *capacity, size_t item_size);

// Appends a zeroed item and returns it. Earlier items may move.
#define array_add(array)                                                              \
	({                                                                            \
		__auto_type array_ = (array);                                         \
		if (array_->count == array_->capacity)                                \
			array_->items = array_grow(array_->items, &array_->capacity,  \
						   sizeof(*array_->items));           \
		(__typeof__(array_->items))memset(&array_->items[array_->count++], 0, \
						  sizeof(*array_->items));            \
	})

// The item at an index, after adding zeroed ones up to it.
#define array_at(array, index)                    \
	({                                        \
		while ((array)->count <= (index)) \
			array_add(array);         \
		&(array)->items[index];           \
	})

#define array_deinit(array) \
	(free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

// Releases each item first, by a function that takes its address.
#define array_deinit_each(array, deinit)     \
	do {                                 \
		array_for_each(item_, array) \
			deinit(item_);       \
		array_deinit(array);         \
	} while (0)
#define free_item(item) free(*(item))
#define array_deinit_freeing(array) array_deinit_each(array, free_item)
#define array_deinit_freeing_member(array, member)   \
	({                                           \
		array_for_each(item_, array)         \
			free((void *)item_->member); \
		array_deinit(array);                 \
	})

// free() for each of several pointers.
#define free_all(...) \
	free_pointers((void *[]){ __VA_ARGS__ }, ARRAY_SIZE(((void *[]){ __VA_ARGS__ })))
void free_pointers(void *const *pointers, size_t count);

// Takes out the items that meet the condition, and runs its body, which must not `break`, for each.
// The others keep their order.
#define array_take_each(item, array, condition)                                      \
	for (size_t kept_ = 0, done_ = 0; !done_; (array)->count = kept_, done_ = 1) \
		array_for_each(item, array)                                          \
			if (!(condition))                                            \
				(array)->items[kept_++] = *(item);                   \
			else
#define array_keep(item, array, condition)         \
	array_take_each(item, array, !(condition)) \
	(void)0

#define array_remove(array, index, number)                                      \
	((array)->count -= (number),                                            \
	 memmove((array)->items + (index), (array)->items + (index) + (number), \
		 ((array)->count - (index)) * sizeof(*(array)->items)))

// The first item for which the condition holds, or NULL.
#define array_find(item, array, condition)                    \
	({                                                    \
		__typeof__(&*(array)->items) found_ = NULL;   \
		array_for_each(item, array)                   \
			if ((condition) && (found_ = (item))) \
				break;                        \
		found_;                                       \
	})

// A filter of pids or tids, in which an empty list allows all.
#define ids_allow(list, id) (!(list)->count || array_find(listed_, list, *listed_ == (id)))

// What these take from the heap, roughly, for budgets.
#define ALLOCATION_OVERHEAD 16
#define array_memory(array) \
	((array)->capacity * sizeof(*(array)->items) + ((array)->items ? ALLOCATION_OVERHEAD : 0))
#define text_memory(text) ((text) ? strlen(text) + 1 + ALLOCATION_OVERHEAD : 0)

#define array_sort(array, compare)                                                               \
	do {                                                                                     \
		if ((array)->count > 1)                                                          \
			qsort((array)->items, (array)->count, sizeof(*(array)->items), compare); \
	} while (0)

#define array_for_each(item, array)             \
	for (__auto_type item = (array)->items; \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

// Defines a function for array_sort, from an expression in `a` and `b`, which point at two items.
#define ORDER(name, type, comparison)                         \
	static int name(const void *left, const void *right)  \
	{                                                     \
		__typeof__(type) const *a = left, *b = right; \
		return comparison;                            \
	}                                                     \
	static int name(const void *left, const void *right)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// The first index below `count` at which a condition holds that holds from there on, or `count`.
#define bisect(index, count, condition)                                                          \
	({                                                                                       \
		size_t low_ = 0;                                                                 \
		for (size_t high_ = (count), index; (index) = (low_ + high_) / 2, low_ < high_;) \
			if (condition)                                                           \
				high_ = (index);                                                 \
			else                                                                     \
				low_ = (index) + 1;                                              \
		low_;                                                                            \
	})
