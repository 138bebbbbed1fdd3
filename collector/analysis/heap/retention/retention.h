// What keeps a heap's memory alive: the results, which outlast the dump's graph.
#pragma once

#include "collector/analysis/heap/retention/paths.h"

enum suspect_kind {
	SUSPECT_EVENT,
	SUSPECT_STATIC,
	SUSPECT_TIMER,
	SUSPECT_FINALIZER,
	SUSPECT_LOAD_CONTEXT,
	SUSPECT_WEAK_TABLE,
	SUSPECT_ASYNC,
	SUSPECT_LOCAL,
	SUSPECT_HANDLE,
	SUSPECT_OTHER,
	SUSPECT_KINDS,
};

struct type_shares {
	struct type_share {
		uint32_t type;
		uint64_t count, bytes;
	} * items;
	size_t count, capacity;
};

struct suspect {
	uint32_t group; // Its objects.
	uint32_t pile; // Where they pile up: that group, or one above it.
	int64_t rank; // The bytes that it retains, or how those grew.
	ARRAY(uint32_t) path; // The groups from a root to just before `group`.
	enum suspect_kind kind;
	char *sentence;
	const char *advice; // Or NULL.
	struct type_shares holds; // The largest types under it.
	struct type_shares other_holders; // Beside the path's; `count` is of references.
};

struct async_method {
	char *name;
	struct dump_amount now, before;
};

// All zeros, or with a dump that has been read, is one that can be released.
struct retention {
	struct heap_dump dump;
	struct heap_paths paths;
	bool has_baseline;
	struct dump_amount now, before; // Of all objects.
	uint64_t unrooted_bytes, missing_count, load_contexts;
	ARRAY(struct suspect) suspects; // The largest first.
	ARRAY(struct async_method) async_methods; // The most frequent first.
	ARRAY(uint32_t) types; // Those to list, in order.
};

struct retention_options {
	const struct retention *baseline; // Analysed; or NULL.
	const char *type; // Whose groups take the place of the suspects; or NULL.
	bool by_retained; // The order of types.
};

// Analyses `retention->dump`, and releases its graph. Fails only if no type is named so.
struct error *retention_analyse(struct retention *retention,
				const struct retention_options *options);
void retention_deinit(struct retention *retention);

static inline const struct path_group *retention_group(const struct retention *retention,
						       uint32_t group)
{
	return &retention->paths.groups.items[group];
}

static inline const struct dump_type *retention_group_type(const struct retention *retention,
							   uint32_t group)
{
	return &retention->dump.types.items[retention_group(retention, group)->type];
}

#define GROWTH(holder, member) ((int64_t)((holder)->now.member - (holder)->before.member))
