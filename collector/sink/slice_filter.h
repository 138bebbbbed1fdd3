// Passes on the records of some processes or providers, and what those need to be understood.
#pragma once

#include "collector/record/memory.h"
#include "collector/record/sink.h"

// Fill in the lists, either of which may stay empty to mean all, then call slice_filter_init.
struct slice_filter {
	struct sink sink;
	ARRAY(uint32_t) pids;
	ARRAY(const char *) providers;
	struct sink *next;
	uint64_t matched; // Events that were asked for; declarations do not count.
	struct buffer payload;
};

void slice_filter_init(struct slice_filter *filter, struct sink *next);
void slice_filter_deinit(struct slice_filter *filter);
