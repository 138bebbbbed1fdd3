// Finds the class of each static field. A runtime tells only the field's name, but it tells them in
// the order of its modules' metadata, leaving out those that are null or not yet loaded.
#pragma once

#include "collector/base/memory.h"

#define NO_OWNER 0

// In that order. One with NO_OWNER stands for a module that could not be read.
struct declared_fields {
	struct declared_field {
		uint64_t name; // A hash.
		uint64_t owner;
	} * items;
	size_t count, capacity;
};

// Sets an owner for each of the names that were told, or NO_OWNER where several would fit.
void static_owners_match(const struct declared_fields *declared, const uint64_t *names,
			 size_t count, uint64_t *owners);
