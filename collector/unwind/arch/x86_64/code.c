// The frame pointer alone skips a caller whenever a function has no frame: in every prologue and
// epilogue, in stubs, and in the small methods for which the JIT sets up none. Nothing here knows
// where a function begins, so we look ahead instead: follow the code to a return, keeping track of
// the stack pointer and the frame pointer. Where the stack pointer ends up is the return address.
#include "collector/unwind/code.h"

#include "collector/unwind/arch/x86_64/decode.h"
#include "collector/unwind/arch/x86_64/replaced.h"

#define MAX_INSTRUCTIONS 1000
#define MAX_EPILOGUE_INSTRUCTIONS 12
#define MAX_ENTRY_INSTRUCTIONS 6
#define MAX_ENTRY_BYTES 40
#define MAX_BRANCHES 96
#define WINDOW_SIZE 1024
#define LOOK_BACK 64
#define LONGEST_CALL 8
#define SIGNAL_REGISTERS_OFFSET 40 // Within a ucontext_t.
#define RED_ZONE_SIZE 128
#define LONGEST_PADDING 11
#define MAX_DISTANCE_TO_PROLOGUE (4 * KIB)
#define LONGEST_LOCAL_JUMP (64 * KIB)

enum base {
	BASE_UNKNOWN,
	BASE_SP,
	BASE_FP,
};

// An address, from what the stack or the frame pointer was where we started.
struct place {
	enum base base;
	int64_t offset;
};

struct path {
	uint64_t at;
	struct place sp, fp;
	struct place fp_pushed; // Where this path itself has saved the frame pointer.
	struct place fp_slot; // Where it has found the caller's.
	struct place
		slot_of_pushed; // Where it had found the one that it pushed, after a tail call.
	bool called, popped;
	bool rax_is_constant;
};

enum outcome {
	GOES_ON,
	RETURNS,
	DEAD_END,
};

struct search {
	const struct code_source *source;
	uint8_t window[WINDOW_SIZE];
	uint64_t window_start;
	size_t window_size;
	bool met_end;

	struct path waiting[MAX_BRANCHES];
	size_t waiting_count;
	uint64_t targets[MAX_BRANCHES];
	size_t target_count;
	// For a function that never returns: the first path that set up a frame.
	struct path framed;
};

static void start_search(struct search *search, const struct code_source *source)
{
	search->source = source;
	search->window_start = search->window_size = 0;
	search->met_end = false;
	search->waiting_count = search->target_count = 0;
	search->framed = (struct path){ 0 };
}

static struct span code_at(struct search *search, uint64_t at)
{
	const struct code_source *source = search->source;
	if (at < source->start || at >= source->end)
		return (struct span){ 0 };
	uint64_t wanted_end = min_u64(at + X86_MAX_LENGTH, source->end);
	if (at < search->window_start || wanted_end > search->window_start + search->window_size) {
		search->window_start = max_u64(sub_or_zero(at, LOOK_BACK), source->start);
		ssize_t size =
			code_source_read(source, search->window, WINDOW_SIZE, search->window_start);
		search->window_size = size < 0 ? 0 : (size_t)size;
	}
	size_t skip = min_u64(at - search->window_start, search->window_size);
	return (struct span){ search->window + skip, search->window_size - skip };
}

static bool is_call(const struct x86_instruction *instruction)
{
	return instruction->opcode == 0xe8 ||
	       (instruction->opcode == 0xff && (instruction->reg & 7) == 2);
}

// True also if the code cannot be read.
static bool may_follow_call(struct search *search, uint64_t at)
{
	if (!code_at(search, at - 1).size)
		return true;
	for (size_t length = 2; length <= LONGEST_CALL; length++) {
		struct x86_instruction instruction;
		if (x86_decode(code_at(search, at - length), &instruction) &&
		    instruction.length == length && is_call(&instruction))
			return true;
	}
	return false;
}

static bool same_place(struct place a, struct place b)
{
	return a.base && a.base == b.base && a.offset == b.offset;
}

// The value of a register operand, or the address of a memory operand.
static struct place place_of(const struct path *path, uint8_t reg, int32_t displacement)
{
	struct place place = { 0 };
	if (reg == X86_RSP || reg == X86_RBP)
		place = reg == X86_RSP ? path->sp : path->fp;
	place.offset += displacement;
	return place;
}

static struct place operand_place(const struct path *path, const struct x86_instruction *in)
{
	return place_of(path, in->indexed || !in->wide ? X86_NONE : in->base, in->displacement);
}

static void assign(struct path *path, uint8_t reg, struct place value)
{
	if (reg == X86_RSP)
		path->sp = value;
	else if (reg == X86_RBP)
		path->fp = value;
}

static void load(struct path *path, uint8_t reg, struct place from)
{
	if (reg == X86_RBP)
		path->fp_slot = same_place(from, path->fp_pushed) ? path->slot_of_pushed : from;
	assign(path, reg, (struct place){ 0 });
}

static void pop(struct path *path, uint8_t reg)
{
	load(path, reg, path->sp);
	path->sp.offset += 8;
	path->popped = true;
}

static void add_immediate(struct path *path, const struct x86_instruction *in)
{
	enum {
		ADD = 0,
		SUB = 5,
		CMP = 7
	};
	unsigned operation = in->reg & 7;
	if (!in->direct || operation == CMP)
		return;
	struct place value = operand_place(path, in);
	if (operation != ADD && operation != SUB)
		value.base = BASE_UNKNOWN;
	value.offset += operation == ADD ? in->immediate : -in->immediate;
	path->popped |= in->base == X86_RSP && operation == ADD;
	assign(path, in->base, value);
}

static void track_pointers(struct path *path, const struct x86_instruction *in)
{
	switch (in->opcode) {
	case 0x50 ... 0x57: // push
		path->sp.offset -= 8;
		if (in->reg == X86_RBP) {
			path->fp_pushed = path->sp;
			path->slot_of_pushed = path->fp_slot;
		}
		break;
	case 0x68: // push imm32
	case 0x6a: // push imm8
	case 0x9c: // pushf
		path->sp.offset -= 8;
		break;
	case 0xff: // push r/m, among others
		path->sp.offset -= (in->reg & 7) == 6 ? 8 : 0;
		break;
	case 0x58 ... 0x5f:
		pop(path, in->reg);
		break;
	case 0x8f: // pop r/m
	case 0x9d: // popf
		pop(path, X86_NONE);
		break;
	case 0xc9: // leave
		path->sp = path->fp;
		pop(path, X86_RBP);
		break;
	case 0x81:
	case 0x83:
		add_immediate(path, in);
		break;
	case 0x8d: // lea
		assign(path, in->reg, operand_place(path, in));
		break;
	case 0x8b: // mov reg, r/m
		if (in->direct)
			assign(path, in->reg, operand_place(path, in));
		else
			load(path, in->reg, operand_place(path, in));
		break;
	case 0x89: // mov r/m, reg
		if (in->direct)
			assign(path, in->base, place_of(path, in->wide ? in->reg : X86_NONE, 0));
		break;
	case 0x01: // add, and, sub and xor r/m, reg
	case 0x21:
	case 0x29:
	case 0x31:
		assign(path, in->direct ? in->base : X86_NONE, (struct place){ 0 });
		break;
	case 0x03: // add, and, sub and xor reg, r/m
	case 0x23:
	case 0x2b:
	case 0x33:
		assign(path, in->reg, (struct place){ 0 });
		break;
	default:
		break;
	}
}

static void queue_branch(struct search *search, const struct path *path, uint64_t target)
{
	if (!first_visit(search->targets, &search->target_count, MAX_BRANCHES, target))
		return;
	search->waiting[search->waiting_count] = *path;
	search->waiting[search->waiting_count++].at = target;
}

// As opposed to the jump of a switch statement. The JIT marks its tail calls with REX.W.
static bool is_tail_call(const struct path *path, const struct x86_instruction *in)
{
	if (in->wide || path->popped)
		return true;
	return in->direct ? in->base == X86_RAX && path->rax_is_constant : !in->indexed;
}

static enum outcome follow(struct search *search, struct path *path,
			   const struct x86_instruction *in)
{
	uint64_t target = path->at + (uint64_t)in->immediate;
	switch (in->opcode) {
	case 0xc3:
		return RETURNS;
	case 0xcc: // int3
	case 0xf4: // hlt
	case 0x10b: // ud2
		return DEAD_END;
	case 0x55: // push rbp after a call: the call never returns, and this is the next function.
		return path->called && in->reg == X86_RBP ? DEAD_END : GOES_ON;
	case 0x70 ... 0x7f:
	case 0x180 ... 0x18f:
		queue_branch(search, path, target);
		return GOES_ON;
	case 0xe9:
	case 0xeb:
		search->met_end |= target - search->source->end < LONGEST_LOCAL_JUMP;
		if (target < search->source->start || target >= search->source->end)
			return RETURNS;
		path->at = target;
		path->called = false;
		return first_visit(search->targets, &search->target_count, MAX_BRANCHES, target)
			       ? GOES_ON
			       : DEAD_END;
	case 0xff:
		if ((in->reg & 7) != 4)
			return GOES_ON;
		return is_tail_call(path, in) ? RETURNS : DEAD_END;
	default:
		return GOES_ON;
	}
}

static enum outcome step(struct search *search, struct path *path, struct x86_instruction *in)
{
	if (!x86_decode(code_at(search, path->at), in)) {
		search->met_end |= path->at + X86_MAX_LENGTH > search->source->end;
		return DEAD_END;
	}
	path->at += in->length;
	if (in->vector)
		return GOES_ON;
	enum outcome outcome = follow(search, path, in);
	track_pointers(path, in);
	path->rax_is_constant = in->opcode == 0xb8 && in->reg == X86_RAX;
	if (is_call(in)) {
		path->called = true;
		path->popped = false;
	}
	if (path->fp.base == BASE_SP && !search->framed.fp.base)
		search->framed = *path;
	return outcome;
}

// For a path that stands at its return.
static bool rule_of(const struct path *path, struct unwind_rule *rule)
{
	int64_t cfa = path->sp.offset + 8;
	if (!path->sp.base || (path->sp.base == BASE_SP && cfa < 8) || cfa != (int32_t)cfa)
		return false;
	int64_t fp_slot = path->fp_slot.base == path->sp.base ? path->fp_slot.offset - cfa : 0;
	if (fp_slot != (int16_t)fp_slot)
		return false;
	*rule = (struct unwind_rule){
		.cfa_register = path->sp.base == BASE_SP ? REGISTER_SP : REGISTER_FP,
		.inferred = true,
		.saved = { [PRESERVED_PC] = -8, [PRESERVED_FP] = (int16_t)fp_slot },
		.cfa_offset = (int32_t)cfa
	};
	return true;
}

static struct path path_from(uint64_t offset, bool returning)
{
	return (struct path){
		.at = offset, .sp = { BASE_SP, 0 }, .fp = { BASE_FP, 0 }, .called = returning
	};
}

static bool find_return(struct search *search, struct path path, struct unwind_rule *rule)
{
	for (size_t i = 0; i < MAX_INSTRUCTIONS; i++) {
		struct x86_instruction instruction;
		enum outcome outcome = step(search, &path, &instruction);
		if (outcome == RETURNS && rule_of(&path, rule))
			return true;
		if (outcome == GOES_ON)
			continue;
		if (!search->waiting_count)
			break;
		path = search->waiting[--search->waiting_count];
	}
	return false;
}

// From a prologue that is yet to set the frame pointer, as if the function returned at once.
static bool leave_new_frame(struct path path, struct unwind_rule *rule)
{
	path.sp = path.fp;
	pop(&path, X86_RBP);
	return rule_of(&path, rule);
}

// What can stand before a function: padding, a return, a jump, or a call that never returns.
static bool may_begin_function(struct search *search, uint64_t at)
{
	for (size_t length = 1; length <= LONGEST_PADDING; length++) {
		struct x86_instruction in;
		if (x86_decode(code_at(search, at - length), &in) && in.length == length &&
		    (in.opcode == 0x90 || in.opcode == 0x11f || in.opcode == 0xc3 ||
		     in.opcode == 0xe8 || in.opcode == 0xe9 || in.opcode == 0xeb))
			return true;
	}
	return false;
}

// Follows the code from `path` until it stands at `goal`.
static bool reach(struct search *search, struct path *path, uint64_t goal, size_t *budget)
{
	search->waiting_count = search->target_count = 0;
	for (; *budget && path->at != goal; --*budget) {
		struct x86_instruction in;
		bool has_frame = path->sp.offset < 0;
		enum outcome outcome = step(search, path, &in);
		// What calls, pops or branches before it has made room is the middle of a function.
		if (!has_frame && (path->called || path->popped || search->target_count))
			return false;
		if (outcome == GOES_ON)
			continue;
		if (!search->waiting_count)
			return false;
		*path = search->waiting[--search->waiting_count];
	}
	return path->at == goal;
}

// For a function that never returns and has no frame pointer, such as musl's pthread_exit: the
// nearest prologue that leads here tells the size of its frame.
static bool rule_from_prologue(struct search *search, uint64_t offset, bool returning,
			       struct unwind_rule *rule)
{
	// At the first instruction, the way would lead out of the function before.
	struct x86_instruction in;
	if (!returning && may_begin_function(search, offset) &&
	    x86_decode(code_at(search, offset), &in) && (in.opcode & ~7) == 0x50)
		return false;
	size_t budget = 4 * (size_t)MAX_INSTRUCTIONS;
	for (size_t back = 1; back <= MAX_DISTANCE_TO_PROLOGUE && budget; back++) {
		struct path path = path_from(offset - back, false);
		if (!may_begin_function(search, path.at) ||
		    !reach(search, &path, offset, &budget) ||
		    (path.sp.base == BASE_SP && path.sp.offset >= 0))
			continue;
		bool has_frame_pointer =
			path.fp.base == BASE_SP &&
			(!path.fp_pushed.base || same_place(path.fp, path.fp_pushed));
		if (has_frame_pointer || path.sp.base != BASE_SP ||
		    (returning && (8 - path.sp.offset) % STACK_ALIGNMENT))
			return false;
		struct path leaving = { .sp = { BASE_SP, -path.sp.offset },
					.fp_slot = path.fp_pushed };
		leaving.fp_slot.offset -= path.sp.offset;
		return rule_of(&leaving, rule);
	}
	return false;
}

// The frame pointer's rule stays true if the method is unloaded and another takes its place.
static bool is_plain_frame(const struct unwind_rule *rule, const struct registers *registers)
{
	uint64_t cfa = registers->value[rule->cfa_register] + (uint64_t)rule->cfa_offset;
	return rule->saved[PRESERVED_FP] == -16 && cfa - 16 == registers->value[REGISTER_FP];
}

// The ABI asks a thread's entry code to clear rbp.
static bool clears_frame_pointer(const struct x86_instruction *in)
{
	return in->opcode == 0x31 && in->direct && in->reg == X86_RBP && in->base == X86_RBP;
}

// Between the clone system call and the new thread's first code there are only tests and branches.
static bool is_after_clone(struct search *search, uint64_t at)
{
	struct x86_instruction in;
	for (size_t i = 0; i < MAX_ENTRY_INSTRUCTIONS && x86_decode(code_at(search, at), &in);
	     i++) {
		if (clears_frame_pointer(&in))
			return true;
		if (in.opcode != 0x85 && in.opcode != 0xc3 &&
		    (in.opcode < 0x70 || in.opcode > 0x7f))
			break;
		at += in.length;
	}
	return false;
}

// For a return address: the frame pointer was just cleared, and what follows ends in hlt.
static bool is_entry_code(struct search *search, uint64_t at)
{
	struct x86_instruction in;
	bool cleared = false;
	for (size_t back = 1; back <= MAX_ENTRY_BYTES && !cleared; back++)
		cleared = x86_decode(code_at(search, at - back), &in) && clears_frame_pointer(&in);
	for (size_t i = 0; cleared && i < MAX_ENTRY_INSTRUCTIONS; i++, at += in.length) {
		if (!x86_decode(code_at(search, at), &in) || is_call(&in))
			break;
		if (in.opcode == 0xf4)
			return true;
	}
	return false;
}

// A signal handler returns to these two instructions. A thread in their system call stands just
// past them.
static bool is_signal_return(struct search *search, uint64_t at, bool returning)
{
	static const uint8_t code[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t done[] = { 0, 7, sizeof(code) };
	for (size_t i = 0; i < (returning ? 1 : ARRAY_SIZE(done)); i++) {
		struct span found = code_at(search, at - done[i]);
		if (found.size >= sizeof(code) && memcmp(found.data, code, sizeof(code)) == 0)
			return true;
	}
	return false;
}

static void leave_endless_code(struct search *search, uint64_t offset, bool returning,
			       struct unwind_rule *rule)
{
	const struct code_source *source = search->source;
	if (source->pid && replaced_method_rule(source, offset, rule, &search->met_end))
		return;
	if (!leave_new_frame(search->framed, rule) && !source->pid)
		rule_from_prologue(search, offset, returning, rule);
}

struct unwind_rule unwind_code_rule(const struct code_source *source, uint64_t offset,
				    bool returning, const struct registers *registers)
{
	struct search search;
	start_search(&search, source);
	struct unwind_rule rule = { .kind = RULE_UNKNOWN, .inferred = true };
	if (source->pid == 0 && is_signal_return(&search, offset, returning))
		return (struct unwind_rule){ .kind = RULE_SIGNAL,
					     .inferred = true,
					     .cfa_offset = SIGNAL_REGISTERS_OFFSET };
	if (returning && !may_follow_call(&search, offset))
		rule.kind = RULE_NOT_A_CALLER;
	else if (find_return(&search, path_from(offset, returning), &rule))
		rule = is_plain_frame(&rule, registers) ? frame_pointer_rule() : rule;
	else if (returning && is_entry_code(&search, offset))
		rule.kind = RULE_OUTERMOST;
	else
		leave_endless_code(&search, offset, returning, &rule);
	rule.after_clone = !returning && rule.cfa_register == REGISTER_SP && rule.cfa_offset == 8 &&
			   is_after_clone(&search, offset);
	rule.met_end = search.met_end;
	return rule;
}

static bool belongs_in_epilogue(const struct x86_instruction *in)
{
	return (in->opcode >= 0x58 && in->opcode <= 0x5f) || in->opcode == 0xc3 ||
	       (in->opcode == 0xff && (in->reg & 7) == 4 && in->wide);
}

static bool find_epilogue(const struct code_source *source, uint64_t offset,
			  struct unwind_rule *rule)
{
	struct search search;
	start_search(&search, source);
	struct path path = path_from(offset, false);
	for (size_t i = 0; i < MAX_EPILOGUE_INSTRUCTIONS; i++) {
		struct x86_instruction instruction;
		enum outcome outcome = step(&search, &path, &instruction);
		// A jump after a pop is a tail call, and there is no need to go after it.
		bool leaves = path.popped && (instruction.opcode == 0xe9 || outcome == RETURNS);
		if (outcome == DEAD_END || !(leaves || belongs_in_epilogue(&instruction)))
			return false;
		if (leaves || outcome == RETURNS)
			return rule_of(&path, rule);
	}
	return false;
}

void unwind_code_correct(const struct code_source *source, uint64_t offset, bool returning,
			 struct unwind_rule *rule)
{
	struct unwind_rule epilogue;
	if (!returning && rule->kind == RULE_OFFSETS && find_epilogue(source, offset, &epilogue) &&
	    (rule->cfa_register != epilogue.cfa_register ||
	     rule->cfa_offset != epilogue.cfa_offset))
		*rule = epilogue;
	// No call leaves a red zone above its return address.
	int slot = rule->saved[PRESERVED_PC];
	if (returning && rule->kind == RULE_OFFSETS &&
	    (slot == -8 - RED_ZONE_SIZE || slot == -16 - RED_ZONE_SIZE))
		rule->kind = RULE_FAULT;
}
