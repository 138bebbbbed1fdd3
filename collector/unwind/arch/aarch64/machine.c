#include "collector/unwind/arch/aarch64/machine.h"

#define LARGEST_OFFSET (INT32_MAX / 4) // So that sums of a few cannot overflow.

void machine_init(struct machine *machine, bool after_call)
{
	*machine = (struct machine){ .registers = {
					     [A64_FP] = { .origin = ORIGIN_FP },
					     [A64_LR] = { .origin = after_call ? ORIGIN_UNKNOWN
									       : ORIGIN_LR },
					     [A64_SP] = { .origin = ORIGIN_SP },
				     } };
}

static struct value plus(struct value value, int64_t addend)
{
	int64_t sum = 0;
	if (!value.origin || (value.loaded && addend) ||
	    __builtin_add_overflow(addend, value.offset, &sum) || sum > LARGEST_OFFSET ||
	    sum < -LARGEST_OFFSET)
		return (struct value){ 0 };
	value.offset = (int32_t)sum;
	return value;
}

static struct value constant(int64_t number)
{
	return plus((struct value){ .origin = ORIGIN_ZERO }, number);
}

static struct value result_of(const struct machine *machine, const struct a64_instruction *in)
{
	struct value from = machine->registers[in->from], to = machine->registers[in->to];
	struct value index = machine->registers[in->index];
	if (in->kind == A64_CONSTANT)
		return constant(in->immediate);
	if (in->kind == A64_ADD)
		return plus(from, in->immediate);
	if (in->kind == A64_ADD_REGISTER && value_is(index, ORIGIN_ZERO))
		return plus(from, in->immediate * index.offset);
	if (in->kind == A64_INSERT && value_is(to, ORIGIN_ZERO))
		return constant((to.offset & (int64_t) ~(UINT64_C(0xffff) << in->shift)) |
				in->immediate);
	return (struct value){ 0 };
}

static struct value load(const struct machine *machine, struct value address)
{
	if (value_equals(address, machine->fp.address))
		return machine->fp.value;
	if (value_equals(address, machine->lr.address))
		return machine->lr.value;
	if (!value_is(address, ORIGIN_SP) && !value_is(address, ORIGIN_FP))
		return (struct value){ 0 };
	address.loaded = true;
	return address;
}

// Only the first store counts: later the JIT uses the link register like any other.
static void store(struct machine *machine, uint8_t reg, struct value address)
{
	struct spill *spill = reg == A64_FP ? &machine->fp : &machine->lr;
	if ((reg == A64_FP || reg == A64_LR) && !spill->address.origin)
		*spill = (struct spill){ address, machine->registers[reg] };
}

static void transfer(struct machine *machine, const struct a64_instruction *in)
{
	struct value base = machine->registers[in->from];
	base.origin = base.loaded ? ORIGIN_UNKNOWN : base.origin;
	for (int64_t i = 0; i < 2; i++) {
		struct value address = plus(base, in->immediate + 8 * i);
		if (in->kind == A64_LOAD)
			machine->registers[in->data[i]] = load(machine, address);
		else
			store(machine, in->data[i], address);
	}
	if (in->advance)
		machine->registers[in->from] = plus(base, in->advance);
}

void machine_run(struct machine *machine, const struct a64_instruction *in)
{
	if (in->kind == A64_LOAD || in->kind == A64_STORE)
		transfer(machine, in);
	else
		machine->registers[in->to] = result_of(machine, in);
	machine->registers[A64_NONE] = (struct value){ 0 };
	for (uint32_t left = in->spoiled; left; left &= left - 1)
		machine->registers[__builtin_ctz(left)] = (struct value){ 0 };
}
