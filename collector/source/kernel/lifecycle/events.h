// Applies the kernel's life-cycle events to the table. With BPF, perf only reports mappings;
// without it, perf reports all, and which processes are targets is decided here.
#pragma once

#include "collector/platform/perf/group.h"
#include "collector/source/kernel/lifecycle/table.h"

// The type of an item whose body is a struct life_event, among perf's own types.
#define ITEM_LIFE_EVENT UINT32_MAX

// A perf_item_handler whose context is the table.
void lifecycle_apply(void *table, const struct perf_item *item, struct span body);
