// Tells what an A64 instruction does to the flow of control and to the general registers.
#pragma once

#include "nettrace/base/util.h"

#define A64_LENGTH 4
#define A64_FP 29
#define A64_LR 30
#define A64_SP 31
#define A64_NONE 32 // The zero register, a vector register, or a part of a general one.

enum a64_kind {
	A64_OTHER,
	A64_CONSTANT, // to = immediate
	A64_INSERT, // Replaces the 16 bits of `to` at `shift`.
	A64_ADD, // to = from + immediate
	A64_ADD_REGISTER, // to = from + immediate * index
	A64_LOAD, // Of `data`, at from + immediate.
	A64_STORE,
	A64_SYSTEM_CALL,
	// These end a straight run of code. A direct one goes to its own address plus `immediate`.
	A64_CALL,
	A64_BRANCH, // Conditional.
	A64_JUMP,
	A64_JUMP_REGISTER, // To `from`.
	A64_RETURN,
	A64_TRAP, // Or no instruction at all.
};

struct a64_instruction {
	uint8_t kind; // enum a64_kind
	uint8_t to, from, index, shift;
	uint8_t data[2];
	bool scaled; // A load from a table, by an index.
	int32_t advance; // What a load or store adds to `from`.
	uint32_t spoiled; // A bit for each register that gets a value which is not described here.
	int64_t immediate;
};

// Moves from vector to general registers go unnoticed: no frame is made or left by them.
struct a64_instruction a64_decode(uint32_t word);

static inline bool a64_ends_run(const struct a64_instruction *in)
{
	return in->kind >= A64_CALL;
}

static inline bool a64_moves(const struct a64_instruction *in, enum a64_kind kind, uint8_t reg)
{
	return in->kind == kind && (in->data[0] == reg || in->data[1] == reg);
}
