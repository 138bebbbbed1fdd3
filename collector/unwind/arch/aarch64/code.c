// The frame pointer alone skips a caller in every prologue, epilogue, stub and native leaf, where
// the return address is still or again in the link register. In an exception handler it is that of
// the handler's method, and it never tells the caller's stack pointer. So we follow the code to a
// return, and see where the address comes from. Code that never returns has its prologue read.
#include "collector/unwind/code.h"

#include "collector/unwind/arch/aarch64/machine.h"
#include "collector/unwind/arch/aarch64/prologue.h"

#define MAX_INSTRUCTIONS 2000
#define MAX_EPILOGUE_INSTRUCTIONS 16
#define MAX_SWITCH_INSTRUCTIONS 16
#define MAX_CONTEXT_TAIL 4
#define MAX_ENTRY_BYTES 12
#define MAX_WAITING 48
#define MAX_TARGETS 256
#define LONGEST_LOCAL_JUMP (64 * KIB)
#define RECORD_SIZE 16

#define SVC 0xd4000001
#define CALL_NUMBER_REGISTER 8
#define CALL_EXIT 93
#define CALL_SIGRETURN 139
// In the kernel's rt_sigframe: after a siginfo_t, the start of a ucontext_t, and the fault address.
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)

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

// Where a frame keeps what its caller needs, from the stack or the frame pointer.
struct layout {
	enum origin base;
	int32_t cfa;
	int32_t fp_slot, lr_slot; // From the CFA; 0 if it is in its register.
	bool partial; // The caller's stack pointer may be higher.
};

struct search {
	struct reader *reader;
	struct path waiting[MAX_WAITING];
	size_t waiting_count;
	uint64_t targets[MAX_TARGETS];
	size_t target_count;
	// For a function that never returns: the first path that came to a prologue.
	struct path entering;
	bool met_call;
};

static bool first_visit(struct search *search, uint64_t target)
{
	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == target)
			return false;
	if (search->target_count == MAX_TARGETS)
		return false;
	search->targets[search->target_count++] = target;
	return true;
}

static void queue(struct search *search, const struct path *path, uint64_t target)
{
	if (search->waiting_count == MAX_WAITING || !first_visit(search, target))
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
	return first_visit(search, target) ? GOES_ON : DEAD_END;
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
		search->met_call = path->may_stray = true;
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
		if (!search->entering.at)
			search->entering = *path;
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

// For a machine that stands at a return, or where a function is entered.
static bool layout_of(const struct machine *machine, struct layout *layout)
{
	struct value cfa = machine->registers[A64_SP];
	*layout = (struct layout){ .base = cfa.origin, .cfa = cfa.offset };
	return (value_is(cfa, ORIGIN_SP) || value_is(cfa, ORIGIN_FP)) && cfa.offset >= 0 &&
	       cfa.offset % 8 == 0 &&
	       find_slot(machine->registers[A64_LR], ORIGIN_LR, cfa, &layout->lr_slot) &&
	       find_slot(machine->registers[A64_FP], ORIGIN_FP, cfa, &layout->fp_slot);
}

// The size of a large frame is put into a register just before the stack pointer moves.
static struct path path_from(struct reader *reader, uint64_t offset, bool returning)
{
	struct path path = { .at = offset, .may_stray = returning };
	machine_init(&path.machine, returning);
	struct a64_instruction next = reader_instruction(reader, offset);
	if (next.kind != A64_INSERT && (next.kind != A64_ADD_REGISTER || next.to != A64_SP))
		return path;
	for (uint64_t back = 2; back; back--) {
		struct a64_instruction in = reader_instruction(reader, offset - back * A64_LENGTH);
		if (in.kind == A64_CONSTANT || in.kind == A64_INSERT)
			machine_run(&path.machine, &in);
		else
			machine_init(&path.machine, returning);
	}
	return path;
}

static void start_search(struct search *search, struct reader *reader)
{
	search->reader = reader;
	search->waiting_count = search->target_count = 0;
	search->entering.at = 0;
	search->met_call = false;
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

// A method that was replaced on the stack lies on top of the frame of its first version. It has a
// prologue like any other.
static bool may_be_replaced(const struct reader *reader, const struct prologue *prologue)
{
	return reader->source->pid && prologue->owns_fp;
}

// As if the function that the path is entering returned at once.
static bool layout_before_prologue(struct reader *reader, struct path path, struct layout *layout)
{
	struct prologue whole, part;
	if (!prologue_run(reader, path.at, UINT64_MAX, &whole) ||
	    !prologue_run(reader, path.at, path.at, &part))
		return false;
	path.machine.registers[A64_SP].offset -= part.sp;
	bool found = layout_of(&path.machine, layout);
	layout->partial = may_be_replaced(reader, &whole);
	return found;
}

static bool layout_after_prologue(struct reader *reader, uint64_t offset, bool may_be_leaf,
				  struct layout *layout)
{
	struct prologue prologue;
	if (!prologue_find(reader, offset, may_be_leaf, &prologue))
		return false;
	*layout = (struct layout){ .base = prologue.owns_fp ? ORIGIN_FP : ORIGIN_SP,
				   .cfa = prologue.owns_fp ? -prologue.fp_slot : -prologue.sp,
				   .fp_slot = prologue.fp_slot,
				   .lr_slot = prologue.lr_slot,
				   .partial = may_be_replaced(reader, &prologue) };
	return true;
}

// A rule by the frame pointer finds the caller even if another method has taken this one's place,
// or if the callee could not tell the stack pointer.
static void prefer_frame_pointer(struct reader *reader, uint64_t offset,
				 const struct registers *registers, struct layout *layout)
{
	if (layout->base != ORIGIN_SP || !layout->fp_slot || layout->lr_slot != layout->fp_slot + 8)
		return;
	int32_t record = layout->cfa + layout->fp_slot;
	struct prologue prologue;
	if (registers->value[REGISTER_SP] + (uint64_t)record == registers->value[REGISTER_FP] ||
	    (prologue_find(reader, offset, false, &prologue) && prologue.owns_fp &&
	     prologue.fp_slot - prologue.sp == record)) {
		layout->base = ORIGIN_FP;
		layout->cfa = -layout->fp_slot;
	}
}

static struct unwind_rule rule_of(struct layout layout)
{
	// The slots lie at the bottom of a frame. Of a huge one, we tell only what fits.
	int32_t lowest = layout.fp_slot < layout.lr_slot ? layout.fp_slot : layout.lr_slot;
	int32_t left_out = lowest < INT16_MIN ? -lowest - RECORD_SIZE : 0;
	int32_t fp_slot = layout.fp_slot ? layout.fp_slot + left_out : 0;
	int32_t lr_slot = layout.lr_slot ? layout.lr_slot + left_out : 0;
	if (fp_slot > 0 || lr_slot > 0)
		return (struct unwind_rule){ .kind = RULE_UNKNOWN, .inferred = true };
	return (struct unwind_rule){
		.kind = layout.partial || left_out ? RULE_PARTIAL : RULE_OFFSETS,
		.cfa_register = layout.base == ORIGIN_SP ? REGISTER_SP : REGISTER_FP,
		.inferred = true,
		.saved = { [PRESERVED_PC] = (int16_t)lr_slot, [PRESERVED_FP] = (int16_t)fp_slot },
		.cfa_offset = layout.cfa - left_out
	};
}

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

// A thread's first code makes one call, and then ends the thread.
static bool is_entry_code(struct reader *reader, uint64_t offset, bool returning)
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
static bool is_after_clone(struct reader *reader, uint64_t offset)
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
	uint64_t at = offset;
	while (offset - at < MAX_CONTEXT_TAIL * A64_LENGTH) {
		struct a64_instruction before = reader_instruction(reader, at - A64_LENGTH);
		if (a64_ends_run(&before))
			break;
		at -= A64_LENGTH;
	}
	for (; at < offset + MAX_EPILOGUE_INSTRUCTIONS * A64_LENGTH; at += A64_LENGTH) {
		struct a64_instruction in = reader_instruction(reader, at);
		if (a64_ends_run(&in))
			return sp_replaced &&
			       (in.kind == A64_RETURN || in.kind == A64_JUMP_REGISTER);
		if (in.to == A64_SP || in.from == A64_SP)
			sp_replaced = in.kind == A64_ADD && in.to == A64_SP && in.from < A64_FP;
	}
	return false;
}

// For the places where neither call-frame information nor the code tells of a caller as usual.
static bool find_special_rule(struct reader *reader, uint64_t offset, bool returning,
			      struct unwind_rule *rule)
{
	struct unwind_rule special = { .inferred = true };
	if (is_signal_return(reader, offset, returning)) {
		special.kind = RULE_SIGNAL;
		special.cfa_offset = SIGNAL_REGISTERS_OFFSET;
	} else if (returning && reader_instruction(reader, offset - A64_LENGTH).kind != A64_CALL &&
		   !reader->failed) {
		special.kind = RULE_NOT_A_CALLER;
	} else if (!returning && is_switching_context(reader, offset)) {
		special.kind = RULE_UNKNOWN;
	} else {
		return false;
	}
	*rule = special;
	return true;
}

static struct unwind_rule infer_rule(struct reader *reader, uint64_t offset, bool returning,
				     const struct registers *registers)
{
	struct search search;
	struct layout layout = { 0 };
	start_search(&search, reader);
	if (find_return(&search, path_from(reader, offset, returning), &layout)) {
		prefer_frame_pointer(reader, offset, registers, &layout);
		return rule_of(layout);
	}
	bool may_be_leaf = !returning && !search.met_call, found = false;
	if (search.entering.at)
		found = layout_before_prologue(reader, search.entering, &layout);
	else if (!may_be_leaf ||
		 !reader->met_end) // Else it may be a stub that leads beyond the end.
		found = layout_after_prologue(reader, offset, may_be_leaf, &layout);
	struct unwind_rule rule =
		found ? rule_of(layout)
		      : (struct unwind_rule){ .kind = RULE_UNKNOWN, .inferred = true };
	rule.met_end = reader->met_end;
	return rule;
}

struct unwind_rule unwind_code_rule(const struct code_source *source, uint64_t offset,
				    bool returning, const struct registers *registers)
{
	struct reader reader;
	reader_init(&reader, source);
	struct unwind_rule rule = { .kind = RULE_OUTERMOST, .inferred = true };
	if (find_special_rule(&reader, offset, returning, &rule) ||
	    (!source->pid && is_entry_code(&reader, offset, returning)))
		return rule;
	rule = infer_rule(&reader, offset, returning, registers);
	rule.after_clone = !returning && is_after_clone(&reader, offset);
	return rule;
}

// The layout if the code runs straight to a return, or to a jump with the link register restored.
static bool layout_in_epilogue(struct reader *reader, uint64_t offset, struct layout *layout)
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

// The layout if the code shows that the return address is not where the rule has it. glibc's
// _dl_runtime_resolve leaves out what the PLT has pushed, and clang loses track in a function with
// two prologues, of which libcoreclr.so has some.
static bool layout_against(struct reader *reader, uint64_t offset, bool returning,
			   const struct unwind_rule *rule, struct layout *layout)
{
	bool saved = rule->saved[PRESERVED_PC] < 0;
	struct search search;
	start_search(&search, reader);
	if ((saved && returning) ||
	    !find_return(&search, path_from(reader, offset, returning), layout))
		return false;
	return saved ? !layout->lr_slot && search.entering.at : layout->lr_slot;
}

void unwind_code_correct(const struct code_source *source, uint64_t offset, bool returning,
			 struct unwind_rule *rule)
{
	struct reader reader;
	reader_init(&reader, source);
	if (rule->kind == RULE_OUTERMOST || find_special_rule(&reader, offset, returning, rule))
		return;
	struct layout layout;
	if (((!returning && layout_in_epilogue(&reader, offset, &layout)) ||
	     (rule->kind == RULE_OFFSETS &&
	      layout_against(&reader, offset, returning, rule, &layout))) &&
	    rule_of(layout).kind == RULE_OFFSETS)
		*rule = rule_of(layout);
	rule->after_clone = !returning && is_after_clone(&reader, offset);
}
