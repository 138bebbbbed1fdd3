#include "collector/unwind/arch/aarch64/search.h"

#include "collector/unwind/arch/aarch64/prologue.h"

#define MAX_INSTRUCTIONS 2000
#define MAX_EPILOGUE_INSTRUCTIONS 16
#define MAX_SWITCH_INSTRUCTIONS 16
#define MAX_WAITING 48
#define MAX_TARGETS 256
#define LONGEST_LOCAL_JUMP (64 * KIB)

struct path {
	uint64_t at;
	struct machine machine;
	// It has gone on behind a call or a switch, where the next function may begin.
	bool may_stray;
	bool restored; // The link register, since the last call.
};

enum outcome {
	GOES_ON,
	RETURNS,
	DEAD_END,
};

struct search {
	struct reader *reader;
	struct path waiting[MAX_WAITING];
	size_t waiting_count;
	uint64_t targets[MAX_TARGETS];
	size_t target_count;
	struct sights *sights;
};

static void queue(struct search *search, const struct path *path, uint64_t target)
{
	if (search->waiting_count == MAX_WAITING ||
	    !first_visit(search->targets, &search->target_count, MAX_TARGETS, target))
		return;
	search->waiting[search->waiting_count] = *path;
	search->waiting[search->waiting_count++].at = target;
}

// The instruction in the run before `at` that sets the register, or else a trap.
static struct a64_instruction find_setter(struct reader *reader, uint64_t at, uint8_t reg)
{
	for (uint64_t back = 1; back <= MAX_SWITCH_INSTRUCTIONS && reg != A64_NONE; back++) {
		struct a64_instruction in = reader_instruction(reader, at - back * A64_LENGTH);
		if (a64_ends_run(&in))
			break;
		if (in.to == reg || in.spoiled >> reg & 1 || a64_moves(&in, A64_LOAD, reg))
			return in;
	}
	return a64_decode(0);
}

static enum outcome follow_jump(struct search *search, struct path *path, uint64_t target)
{
	const struct code_source *source = search->reader->source;
	if (path->restored ||
	    last_move_of_link(search->reader, path->at - A64_LENGTH) == A64_LOAD ||
	    target < source->start || target >= source->end + LONGEST_LOCAL_JUMP)
		return RETURNS;
	path->at = target;
	return first_visit(search->targets, &search->target_count, MAX_TARGETS, target) ? GOES_ON
											: DEAD_END;
}

static enum outcome follow_register(struct reader *reader, struct path *path, uint64_t at,
				    uint8_t target)
{
	enum a64_kind move = last_move_of_link(reader, at);
	if (path->restored || move == A64_LOAD)
		return RETURNS;
	// A switch goes to a sum, or to an element of a table.
	struct a64_instruction setter = find_setter(reader, at, target);
	if (setter.kind == A64_ADD_REGISTER || setter.scaled) {
		path->may_stray = true;
		return GOES_ON;
	}
	// The first entry of a PLT jumps with the link register on the stack, and so does a
	// computed goto. The JIT has neither.
	struct prologue prologue;
	bool framed = move == A64_STORE || (setter.kind == A64_TRAP && !reader->source->pid &&
					    prologue_find(reader, at, true, &prologue));
	return framed ? DEAD_END : RETURNS;
}

static enum outcome follow(struct search *search, struct path *path, uint64_t at,
			   const struct a64_instruction *in)
{
	struct value *registers = path->machine.registers;
	switch (in->kind) {
	case A64_CALL:
		search->sights->call = path->may_stray = true;
		path->restored = false;
		return GOES_ON;
	case A64_BRANCH:
		queue(search, path, at + (uint64_t)in->immediate);
		return GOES_ON;
	case A64_JUMP:
		return follow_jump(search, path, at + (uint64_t)in->immediate);
	case A64_JUMP_REGISTER:
		return follow_register(search->reader, path, at, in->from);
	case A64_RETURN:
		registers[A64_LR] = registers[in->from];
		return RETURNS;
	case A64_TRAP:
		return DEAD_END;
	default:
		return GOES_ON;
	}
}

static enum outcome step(struct search *search, struct path *path)
{
	uint64_t at = path->at;
	struct a64_instruction in = reader_instruction(search->reader, at);
	if (a64_moves(&in, A64_STORE, A64_LR) && prologue_saves_link(search->reader, at)) {
		if (path->may_stray)
			return DEAD_END;
		if (!search->sights->link_store)
			*search->sights =
				(struct sights){ search->sights->call, at, path->machine };
	}
	path->at += A64_LENGTH;
	machine_run(&path->machine, &in);
	path->restored |= a64_moves(&in, A64_LOAD, A64_LR) && in.from == A64_SP &&
			  (in.data[0] == A64_FP || in.advance);
	return follow(search, path, at, &in);
}

// False unless the value is the register's own, or was loaded from within the frame.
static bool find_slot(struct value value, enum origin own, struct value cfa, int32_t *slot)
{
	*slot = value.loaded ? value.offset - cfa.offset : 0;
	return value.loaded ? value.origin == cfa.origin && *slot < 0
			    : value.origin == own && !value.offset;
}

bool layout_of(const struct machine *machine, struct layout *layout)
{
	struct value cfa = machine->registers[A64_SP];
	*layout = (struct layout){ .base = cfa.origin, .cfa = cfa.offset };
	return (value_is(cfa, ORIGIN_SP) || value_is(cfa, ORIGIN_FP)) && cfa.offset >= 0 &&
	       cfa.offset % 8 == 0 &&
	       find_slot(machine->registers[A64_LR], ORIGIN_LR, cfa, &layout->lr_slot) &&
	       find_slot(machine->registers[A64_FP], ORIGIN_FP, cfa, &layout->fp_slot);
}

// The size of a large frame is put into a register somewhat before the stack pointer moves, so a
// path starts with the constants of the run before it.
static struct path path_from(struct reader *reader, uint64_t offset, bool returning)
{
	struct path path = { .at = offset, .may_stray = returning };
	struct machine before;
	machine_init(&path.machine, returning);
	machine_init(&before, false);
	for (uint64_t at = reader_run_start(reader, offset, MAX_EPILOGUE_INSTRUCTIONS); at < offset;
	     at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		machine_run(&before, &in);
	}
	for (size_t i = 0; i < A64_FP; i++)
		if (value_is(before.registers[i], ORIGIN_ZERO))
			path.machine.registers[i] = before.registers[i];
	return path;
}

static bool find_return(struct search *search, struct path path, struct layout *layout)
{
	for (size_t i = 0; i < MAX_INSTRUCTIONS; i++) {
		enum outcome outcome = step(search, &path);
		if (outcome == RETURNS && layout_of(&path.machine, layout))
			return true;
		if (outcome == GOES_ON)
			continue;
		if (!search->waiting_count)
			break;
		path = search->waiting[--search->waiting_count];
	}
	return false;
}

bool search_return(struct reader *reader, uint64_t offset, bool returning, struct layout *layout,
		   struct sights *sights)
{
	struct search search; // Too large to clear for each rule.
	search.reader = reader;
	search.sights = sights;
	search.waiting_count = search.target_count = 0;
	*sights = (struct sights){ 0 };
	return find_return(&search, path_from(reader, offset, returning), layout);
}

bool search_epilogue(struct reader *reader, uint64_t offset, struct layout *layout)
{
	struct machine machine = path_from(reader, offset, false).machine;
	for (uint64_t i = 0, at = offset; i < MAX_EPILOGUE_INSTRUCTIONS; i++, at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (in.kind == A64_RETURN)
			return in.from == A64_LR && layout_of(&machine, layout);
		if (in.kind == A64_JUMP || in.kind == A64_JUMP_REGISTER)
			return last_move_of_link(reader, at) == A64_LOAD &&
			       layout_of(&machine, layout);
		if (a64_ends_run(&in) || in.kind == A64_SYSTEM_CALL)
			break;
		machine_run(&machine, &in);
	}
	return false;
}
