#include "collector/unwind/arch/aarch64/prologue.h"

#include "collector/unwind/arch/aarch64/machine.h"

#define LONGEST_FUNCTION (256 * KIB)
#define LONGEST_RUN ((uint64_t)40 * A64_LENGTH)

// Negative if it lowers the stack pointer, and positive if it raises it.
static int64_t moves_sp(const struct a64_instruction *in)
{
	if (in->from != A64_SP)
		return 0;
	return in->to == A64_SP ? in->immediate : in->advance;
}

// The earliest instruction that lowers the stack pointer in the run up to `store`, with what
// loads its operand. UINT64_MAX if there is none.
static uint64_t find_entry(struct reader *reader, uint64_t store)
{
	uint64_t entry = UINT64_MAX;
	for (uint64_t at = store; store - at < LONGEST_RUN; at -= A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (a64_ends_run(&in))
			break;
		bool loads_constant = in.kind == A64_CONSTANT || in.kind == A64_INSERT;
		if (moves_sp(&in) < 0 || (loads_constant && at + A64_LENGTH == entry))
			entry = at;
	}
	return entry;
}

bool prologue_saves_link(struct reader *reader, uint64_t at)
{
	struct a64_instruction in = reader_instruction(reader, at);
	return a64_moves(&in, A64_STORE, A64_LR) && in.from == A64_SP &&
	       (in.data[0] == A64_FP || find_entry(reader, at) <= at);
}

bool prologue_run(struct reader *reader, uint64_t store, uint64_t until, struct prologue *prologue)
{
	*prologue = (struct prologue){ .entry = find_entry(reader, store) };
	if (prologue->entry > store)
		return false;
	struct machine machine;
	machine_init(&machine, false);
	const struct value *sp = &machine.registers[A64_SP];
	for (uint64_t at = prologue->entry; at < min_u64(until, store + LONGEST_RUN);
	     at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (a64_ends_run(&in))
			break;
		machine_run(&machine, &in);
		prologue->owns_fp = value_equals(machine.registers[A64_FP], machine.fp.address);
		if (prologue->owns_fp)
			break;
	}
	prologue->sp = sp->offset;
	prologue->fp_slot = machine.fp.address.offset;
	prologue->lr_slot = machine.lr.address.offset;
	return value_is(*sp, ORIGIN_SP) && sp->offset <= 0 && prologue->fp_slot <= 0 &&
	       (until <= store ||
		(prologue->lr_slot < 0 && value_is(machine.lr.address, ORIGIN_SP)));
}

enum a64_kind last_move_of_link(struct reader *reader, uint64_t at)
{
	bool popped = false;
	for (uint64_t back = A64_LENGTH; back <= LONGEST_RUN; back += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at - back);
		if (a64_ends_run(&in))
			break;
		popped |= moves_sp(&in) > 0;
		if (prologue_saves_link(reader, at - back) ||
		    (popped && a64_moves(&in, A64_LOAD, A64_LR) && in.from == A64_SP))
			return in.kind;
	}
	return A64_OTHER;
}

// A function is over where the flow stops and no branch has led further. What follows has no frame.
// If `wary`, so it is at any call behind such a stop: native compilers put no trap after abort().
static bool function_reaches(struct reader *reader, uint64_t store, uint64_t goal, bool wary)
{
	bool has_stopped = false;
	uint64_t furthest = store;
	for (uint64_t at = store; at < goal && furthest < goal; at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		bool jumps = in.kind == A64_JUMP || in.kind == A64_JUMP_REGISTER;
		bool stays = in.kind == A64_BRANCH ||
			     (jumps && last_move_of_link(reader, at) != A64_LOAD);
		if (stays && in.kind == A64_JUMP_REGISTER)
			return true;
		if (stays)
			furthest = max_u64(furthest, at + (uint64_t)in.immediate);
		bool stops = in.kind >= A64_JUMP || (in.kind == A64_CALL && wary && has_stopped);
		has_stopped |= stops;
		if (stops && furthest <= at)
			return false;
	}
	return true;
}

bool prologue_find(struct reader *reader, uint64_t at, bool may_be_leaf, struct prologue *prologue)
{
	uint64_t limit = max_u64(sub_or_zero(at, LONGEST_FUNCTION), reader->source->start);
	uint64_t run = reader_run_start(reader, at, LONGEST_RUN / A64_LENGTH);
	for (uint64_t store = at; store >= limit + A64_LENGTH && !reader->failed;) {
		store -= A64_LENGTH;
		struct a64_instruction in = reader_instruction(reader, store);
		if (store >= run && a64_moves(&in, A64_LOAD, A64_FP)) // An epilogue has undone it.
			return false;
		if (prologue_saves_link(reader, store))
			return function_reaches(reader, store, at, may_be_leaf) &&
			       prologue_run(reader, store, at, prologue);
	}
	return false;
}
