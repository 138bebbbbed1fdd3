// What the parts of the unwinder share: a thread as it was captured, and how to leave a frame.
#pragma once

#include "arch_unwind.h"
#include "nettrace/base/cursor.h"

struct registers {
	uint64_t value[REGISTER_COUNT];
};

struct stack_region {
	uint64_t start;
	struct span bytes;
};

// The second region is the thread's own stack, while a signal handler runs on another.
struct stack_memory {
	struct stack_region regions[2];
};

static inline bool stack_memory_read(const struct stack_memory *memory, uint64_t address,
				     uint64_t *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(memory->regions); i++) {
		const struct stack_region *region = &memory->regions[i];
		uint64_t offset = address - region->start;
		if (offset < region->bytes.size && region->bytes.size - offset >= sizeof(*value)) {
			memcpy(value, region->bytes.data + offset, sizeof(*value));
			return true;
		}
	}
	return false;
}

enum rule_kind {
	RULE_OFFSETS, // The fields below say it all.
	RULE_PARTIAL, // They lead to the caller, but its stack pointer may be above the CFA.
	// They lead to an instruction that faulted. The runtime fakes such a frame, to raise a
	// NullReferenceException on the thread's own stack.
	RULE_FAULT,
	RULE_SIGNAL, // All registers lie in their signal_slot, `cfa_offset` above the stack
		     // pointer.
	RULE_GENERAL, // It has expressions, or is a signal frame: ask unwind_cfi_step.
	// The rest lead to no caller.
	RULE_OUTERMOST,
	RULE_UNKNOWN, // All that is left is to trust the frame pointer.
	RULE_NOT_A_CALLER, // No call ends here, so this was never a return address.
};

#define CFA_REGISTER_BITS 5

// The canonical frame address (CFA) is the caller's stack pointer.
struct unwind_rule {
	uint8_t kind; // enum rule_kind
	uint8_t cfa_register : CFA_REGISTER_BITS;
	uint8_t met_end : 1; // The code that it was inferred from goes on beyond its source.
	uint8_t after_clone : 1; // In the new thread, where the result is 0, there is no caller.
	uint8_t inferred : 1; // From the code, for lack of call-frame information.
	int16_t saved[PRESERVED_COUNT]; // From the CFA; 0 if the register is unchanged.
	int32_t cfa_offset;
};

// The frame pointer leads to the caller's frame pointer, and the return address lies above that.
static inline struct unwind_rule frame_pointer_rule(void)
{
	return (struct unwind_rule){ .cfa_register = REGISTER_FP,
				     .inferred = true,
				     .saved[PRESERVED_PC] = RETURN_ADDRESS_SLOT,
				     .saved[PRESERVED_FP] = FRAME_POINTER_SLOT,
				     .cfa_offset = -FRAME_POINTER_SLOT };
}
