// The events that `disable` actions drop in one process. All under the source's lock.
#pragma once

#include "collector/record/config.h"
#include "collector/record/schema.h"

struct suppression {
	struct provider_list providers;
	uint64_t from_ns, until_ns;
	uint64_t holders; // The actions that still want it.
};

struct suppressions {
	struct suppression *items;
	size_t count, capacity;
};

void suppressions_begin(struct suppressions *list, const struct provider_list *providers,
			uint64_t now_ns);
// Takes back one call of the above with the same providers, if there was one.
void suppressions_end(struct suppressions *list, const struct provider_list *providers,
		      uint64_t now_ns);
// The latest unbroken interval in which a type is dropped; zeros if there is none.
void suppressions_find(const struct suppressions *list, const struct schema *schema,
		       uint64_t *from_ns, uint64_t *until_ns);
void suppressions_deinit(struct suppressions *list);
