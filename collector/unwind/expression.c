#include "collector/unwind/expression.h"

#include <dwarf.h>

#define MAX_OPERATIONS 64

// No operation pushes more than one value, so the stack cannot overflow. Failure is sticky.
struct machine {
	uint64_t stack[MAX_OPERATIONS];
	size_t depth;
	bool failed;
};

static uint64_t peek(struct machine *machine, size_t below_top)
{
	machine->failed |= below_top >= machine->depth;
	return machine->failed ? 0 : machine->stack[machine->depth - 1 - below_top];
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth -= !machine->failed;
	return value;
}

static uint64_t binary(struct machine *machine, uint8_t atom)
{
	uint64_t right = pop(machine), left = pop(machine);
	switch (atom) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_gt:
		return (int64_t)left > (int64_t)right;
	case DW_OP_le:
		return (int64_t)left <= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		machine->failed = true;
		return 0;
	}
}

static uint64_t register_value(const struct expression_context *context, struct machine *machine,
			       uint64_t number)
{
	machine->failed |= number >= REGISTER_COUNT;
	return machine->failed ? 0 : context->registers->value[number];
}

// Takes the operands off the stack, and returns what is to be pushed.
static uint64_t execute(const struct expression_context *context, struct machine *machine,
			const Dwarf_Op *operation)
{
	uint64_t value = 0;
	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation->atom - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_consts:
		return operation->number;
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_value(context, machine, operation->atom - DW_OP_breg0) +
		       operation->number;
	case DW_OP_bregx:
		return register_value(context, machine, operation->number) + operation->number2;
	case DW_OP_regx:
		return register_value(context, machine, operation->number);
	case DW_OP_call_frame_cfa:
		return context->cfa;
	case DW_OP_dup:
		return peek(machine, 0);
	case DW_OP_over:
		return peek(machine, 1);
	case DW_OP_drop:
		pop(machine);
		return pop(machine);
	case DW_OP_stack_value:
		return pop(machine);
	case DW_OP_neg:
		return -pop(machine);
	case DW_OP_not:
		return ~pop(machine);
	case DW_OP_plus_uconst:
		return pop(machine) + operation->number;
	case DW_OP_deref:
		value = pop(machine);
		machine->failed |= !stack_memory_read(context->memory, value, &value);
		return value;
	default:
		return binary(machine, operation->atom);
	}
}

bool unwind_expression_value(const struct expression_context *context, const Dwarf_Op *operations,
			     size_t count, uint64_t *value)
{
	struct machine machine = { .failed = count > MAX_OPERATIONS };
	for (size_t i = 0; i < count && !machine.failed; i++) {
		uint64_t result = execute(context, &machine, &operations[i]);
		machine.stack[machine.depth++] = result;
	}
	uint64_t result = pop(&machine);
	if (!machine.failed)
		*value = result;
	return !machine.failed;
}

bool unwind_expression_load(const struct expression_context *context, const Dwarf_Op *operations,
			    size_t count, uint64_t *value)
{
	uint64_t result = 0;
	if (!unwind_expression_value(context, operations, count, &result))
		return false;
	uint8_t last = operations[count - 1].atom;
	if (last != DW_OP_stack_value && last != DW_OP_regx)
		return stack_memory_read(context->memory, result, value);
	*value = result;
	return true;
}
