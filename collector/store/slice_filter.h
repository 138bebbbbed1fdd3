// Passes on the records of some processes or providers, and what those need to be understood.
#pragma once

#include "collector/model/model.h"
#include "collector/record/sink.h"

// Fill in the lists, either of which may stay empty to mean all, then call slice_filter_init.
struct slice_filter {
	struct sink sink;
	ARRAY(uint32_t) pids;
	ARRAY(const char *) providers;
	struct model *model;
	struct sink *next;
	uint64_t matched; // Events that were asked for; declarations do not count.
	struct buffer payload;
};

// In the model, which `next` shares, other processes become bystanders as they are met.
void slice_filter_init(struct slice_filter *filter, struct model *model, struct sink *next);
void slice_filter_deinit(struct slice_filter *filter);
