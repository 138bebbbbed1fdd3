// Finds a function's frame by looking back to its prologue. A function that calls others has one
// place where it saves the link register, and all instructions have the same length.
#pragma once

#include "collector/unwind/arch/aarch64/reader.h"

// Offsets are from the stack pointer that the function was entered with.
struct prologue {
	uint64_t entry;
	int32_t sp;
	int32_t fp_slot, lr_slot; // 0 if the register has not been saved.
	bool owns_fp; // The frame pointer points at those two. In a handler it is its method's.
};

// Whether the instruction at `at` is a prologue's store of the link register.
bool prologue_saves_link(struct reader *reader, uint64_t at);
// What the prologue with that store has done when execution gets to `until`.
bool prologue_run(struct reader *reader, uint64_t store, uint64_t until, struct prologue *prologue);
// The same for the function that `at` lies in. False if that has none before `at`.
bool prologue_find(struct reader *reader, uint64_t at, struct prologue *prologue);
// Whether the straight run of code before `at` has saved (A64_STORE) or restored (A64_LOAD) the
// link register.
bool run_has_moved_link(struct reader *reader, uint64_t at, enum a64_kind kind);
