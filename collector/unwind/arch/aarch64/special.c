#include "collector/unwind/arch/aarch64/special.h"

#define MAX_CONTEXT_INSTRUCTIONS 16
#define MAX_CONTEXT_TAIL 4
#define MAX_ENTRY_BYTES 12
#define MAX_PASSING_INSTRUCTIONS 24
#define STACK_ADJUSTMENT_REGISTER 4
#define FAULT_RETURN_OFFSET 16
#define FAULT_FRAME_SIZE (128 + 16)

#define SVC 0xd4000001
#define CALL_NUMBER_REGISTER 8
#define CALL_EXIT 93
#define CALL_SIGRETURN 139
// In the kernel's rt_sigframe: after a siginfo_t, the start of a ucontext_t, and the fault address.
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)

// Whether the two instructions at `at` make that system call.
static bool is_system_call(struct reader *reader, uint64_t at, int64_t number)
{
	struct a64_instruction in = reader_instruction(reader, at);
	return in.kind == A64_CONSTANT && in.to == CALL_NUMBER_REGISTER && in.immediate == number &&
	       reader_word(reader, at + A64_LENGTH) == SVC;
}

// A handler returns to two instructions. A thread in their system call stands just past them.
static bool is_signal_return(struct reader *reader, uint64_t offset, bool returning)
{
	for (uint64_t done = 0; done <= (returning ? 0 : 2); done++)
		if (is_system_call(reader, offset - done * A64_LENGTH, CALL_SIGRETURN))
			return true;
	return false;
}

bool is_entry_code(struct reader *reader, uint64_t offset, bool returning)
{
	uint64_t at = offset;
	for (bool called = returning; !called; at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		called = in.kind == A64_CALL;
		if (!called && (a64_ends_run(&in) || at - offset >= MAX_ENTRY_BYTES))
			return false;
	}
	return is_system_call(reader, at, CALL_EXIT);
}

// Between the clone system call and the new thread's first code there are only a test and a branch.
// fork() makes the same call, but its child keeps its callers.
bool is_after_clone(struct reader *reader, uint64_t offset)
{
	uint64_t at = offset;
	struct a64_instruction in = reader_instruction(reader, at);
	if (in.kind != A64_BRANCH)
		in = reader_instruction(reader, at += A64_LENGTH);
	bool after_call = reader_word(reader, offset - A64_LENGTH) == SVC ||
			  (at == offset && reader_word(reader, offset - 2 * A64_LENGTH) == SVC);
	return after_call && in.kind == A64_BRANCH &&
	       is_entry_code(reader, at + (uint64_t)in.immediate, false);
}

// As in longjmp, and where a catch block is left: the registers are partly those of another frame.
static bool is_switching_context(struct reader *reader, uint64_t offset)
{
	bool sp_replaced = false;
	uint64_t at = reader_run_start(reader, offset, MAX_CONTEXT_TAIL);
	for (; at < offset + MAX_CONTEXT_INSTRUCTIONS * A64_LENGTH; at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (a64_ends_run(&in))
			return sp_replaced &&
			       (in.kind == A64_RETURN || in.kind == A64_JUMP_REGISTER);
		if (in.to == A64_SP || in.from == A64_SP)
			sp_replaced = in.kind == A64_ADD && in.to == A64_SP && in.from < A64_FP;
	}
	return false;
}

// libgcc passes an exception on by overwriting its own saved registers with the handler's, and then
// returning with an amount in x4 added to the stack pointer. On its other returns x4 is set to 0.
static bool is_passing_exception(struct reader *reader, uint64_t at)
{
	if (reader_instruction(reader, at).kind == A64_RETURN)
		at -= A64_LENGTH;
	for (unsigned i = 0; i < MAX_PASSING_INSTRUCTIONS; i++) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (in.kind == A64_ADD_REGISTER && in.to == A64_SP)
			return in.index == STACK_ADJUSTMENT_REGISTER &&
			       reader_instruction(reader, at + A64_LENGTH).kind == A64_RETURN;
		if ((in.kind == A64_CONSTANT && in.to == STACK_ADJUSTMENT_REGISTER) ||
		    (a64_ends_run(&in) && in.kind != A64_CALL && in.kind != A64_JUMP))
			return false;
		at += in.kind == A64_JUMP ? (uint64_t)in.immediate : A64_LENGTH;
	}
	return false;
}

// The runtime's is a frame record below a red zone, in a function that only makes one call. Before
// the function it keeps the offset of that call's return address.
bool is_fault_frame(struct reader *reader, uint64_t offset)
{
	uint64_t entry = offset - FAULT_RETURN_OFFSET;
	struct a64_instruction in = reader_instruction(reader, entry);
	return reader_word(reader, entry - A64_LENGTH) == FAULT_RETURN_OFFSET &&
	       in.kind == A64_ADD && in.to == A64_SP &&
	       (in.immediate == -FAULT_FRAME_SIZE || in.immediate == -FAULT_FRAME_SIZE - 8);
}

bool find_special_rule(struct reader *reader, uint64_t offset, bool returning,
		       struct unwind_rule *rule)
{
	struct unwind_rule special = { .inferred = true };
	if (is_signal_return(reader, offset, returning)) {
		special.kind = RULE_SIGNAL;
		special.cfa_offset = SIGNAL_REGISTERS_OFFSET;
	} else if (returning && reader_instruction(reader, offset - A64_LENGTH).kind != A64_CALL &&
		   !reader->failed) {
		special.kind = RULE_NOT_A_CALLER;
	} else if ((!returning && is_switching_context(reader, offset)) ||
		   (!reader->source->pid && is_passing_exception(reader, offset))) {
		special.kind = RULE_UNKNOWN;
	} else {
		return false;
	}
	*rule = special;
	return true;
}
