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
// `may_be_leaf` asks for more proof that `at` is not in a function without a frame behind it.
bool prologue_find(struct reader *reader, uint64_t at, bool may_be_leaf, struct prologue *prologue);
// What the straight run of code before `at` last did with the link register: A64_STORE if it saved
// it, A64_LOAD if it restored it and gave up its slot, and else A64_OTHER.
enum a64_kind last_move_of_link(struct reader *reader, uint64_t at);
