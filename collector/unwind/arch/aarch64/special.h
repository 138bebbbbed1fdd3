// Code that has no caller in the usual way.
#pragma once

#include "collector/unwind/arch/aarch64/reader.h"

// Replaces the rule at the return from a signal, in a switch of context, and at a return address
// that follows no call. Call-frame information tells of none of these.
bool find_special_rule(struct reader *reader, uint64_t offset, bool returning,
		       struct unwind_rule *rule);
bool is_fault_frame(struct reader *reader, uint64_t offset); // See RULE_FAULT.
// A thread's first code makes one call, and then ends the thread.
bool is_entry_code(struct reader *reader, uint64_t offset, bool returning);
// Where a new thread and its parent are yet to part.
bool is_after_clone(struct reader *reader, uint64_t offset);
