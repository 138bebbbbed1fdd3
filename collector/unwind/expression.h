// The DWARF expressions of call-frame information, which libdw parses but does not evaluate.
#pragma once

#include <elfutils/libdw.h>

#include "collector/unwind/rule.h"

struct expression_context {
	const struct registers *registers;
	const struct stack_memory *memory;
	uint64_t cfa;
};

// Both fail on memory that was not captured and on branches, and then leave `value` alone.
bool unwind_expression_value(const struct expression_context *context, const Dwarf_Op *operations,
			     size_t count, uint64_t *value);
// The contents of the location that the expression describes.
bool unwind_expression_load(const struct expression_context *context, const Dwarf_Op *operations,
			    size_t count, uint64_t *value);
