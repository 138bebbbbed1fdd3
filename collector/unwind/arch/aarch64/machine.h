// Runs instructions without knowing the registers: each value is told by how it came from those
// at the start.
#pragma once

#include "collector/unwind/arch/aarch64/decode.h"

enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_ZERO,
	ORIGIN_SP,
	ORIGIN_FP,
	ORIGIN_LR,
};

struct value {
	uint8_t origin; // enum origin
	bool loaded; // It is what memory held at that address.
	int32_t offset;
};

// Where the code has put a register away.
struct spill {
	struct value address, value;
};

struct machine {
	struct value registers[A64_NONE + 1];
	struct spill fp, lr;
};

// The link register is unknown after a call.
void machine_init(struct machine *machine, bool after_call);
void machine_run(struct machine *machine, const struct a64_instruction *in);

static inline bool value_is(struct value value, enum origin origin)
{
	return value.origin == origin && !value.loaded;
}

static inline bool value_equals(struct value a, struct value b)
{
	return a.origin && a.origin == b.origin && a.loaded == b.loaded && a.offset == b.offset;
}
