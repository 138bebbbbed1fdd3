// Each frame is left by the best means that its code has: call-frame information, else what its
// instructions show, else the frame pointer. A step counts only if it leads up the stack and into
// executable memory, so a bad guess ends the walk instead of inventing callers.
#include "collector/unwind/unwind.h"

#include "collector/platform/files/proxy.h"
#include "collector/unwind/code.h"

// The entry code of a program or a loader often has no call-frame information, and takes no more
// stack than this.
#define ENTRY_FRAME_SIZE 64

struct frame_state {
	struct registers registers;
	const struct code_mapping *mapping;
	bool interrupted; // The program counter is exact, and no return address.
	bool sp_too_low; // Perhaps: the last step was by RULE_PARTIAL.
};

struct walk {
	struct unwind_cache *cache;
	struct unwind_space *space;
	const struct thread_capture *capture;
	struct frame_state frame;
	bool met_unmapped;
	bool timed_out; // Some code could not be read, so whatever follows would be a guess.
	bool chain_ended; // The last step took a null frame pointer out of a regular frame.
};

enum step {
	STEPPED,
	AT_ROOT,
	STUCK,
	OUT_OF_STACK,
	FALSE_FRAME,
};

static uint64_t frame_address(const struct frame_state *frame)
{
	return frame->registers.value[REGISTER_PC] - !frame->interrupted;
}

static uint64_t frame_offset(const struct frame_state *frame)
{
	return frame_address(frame) - frame->mapping->range.start + frame->mapping->file_offset;
}

static struct unwind_cfi *frame_table(struct walk *walk)
{
	const struct module_file *file = walk->frame.mapping->file;
	return file ? unwind_cache_table(walk->cache, file) : NULL;
}

static struct unwind_rule derive_rule(struct walk *walk)
{
	const struct frame_state *frame = &walk->frame;
	const struct code_mapping *mapping = frame->mapping;
	uint64_t offset = frame_offset(frame);
	struct code_source code = {
		.fd = mapping->file ? module_file_fd(mapping->file)
				    : unwind_space_memory(walk->space),
		.start = mapping->file_offset,
		.end = mapping->file_offset + (mapping->range.end - mapping->range.start),
		.pid = mapping->file ? 0 : walk->space->pid,
		.blocks = unwind_cache_blocks(walk->cache),
		.sampled_ns = walk->capture->time_ns,
	};
	struct unwind_cfi *table = frame_table(walk);
	struct unwind_rule rule;
	bool returning = !frame->interrupted;
	if (!table || !unwind_cfi_find(table, offset, &rule))
		return unwind_code_rule(&code, offset + returning, returning, &frame->registers);
	unwind_code_correct(&code, offset + returning, returning, &rule);
	return rule;
}

static void renew_rule(struct walk *walk, struct unwind_rule *rule)
{
	uint64_t timeouts = file_proxy_timeouts();
	*rule = derive_rule(walk);
	if (file_proxy_timeouts() == timeouts) {
		// Another thread may know more of the code, or still have its process's memory.
		if (!rule->met_end && rule->kind != RULE_UNKNOWN)
			unwind_cache_share_rule(walk->cache, walk->frame.mapping->owner, rule);
		return;
	}
	*rule = (struct unwind_rule){ .kind = RULE_UNKNOWN };
	unwind_cache_forget_rule(rule);
	walk->timed_out = true;
}

static const struct code_mapping *find_code(struct walk *walk, uint64_t address)
{
	const struct code_mapping *last = walk->frame.mapping;
	if (last && address >= last->range.start && address < last->range.end)
		return last;
	const struct code_mapping *mapping = unwind_space_find(walk->space, address);
	walk->met_unmapped |= !mapping;
	return mapping;
}

// Of a frame that has made a call, only the stack and frame pointers are known. A stack pointer
// that is in doubt will do if it agrees with the frame pointer.
static bool has_registers_for(const struct frame_state *frame, const struct unwind_rule *rule,
			      uint64_t cfa)
{
	if (frame->interrupted)
		return true;
	if (!rule->saved[PRESERVED_PC] || rule->cfa_register != REGISTER_SP)
		return rule->saved[PRESERVED_PC] && rule->cfa_register == REGISTER_FP;
	return !frame->sp_too_low ||
	       cfa + (uint64_t)rule->saved[PRESERVED_FP] == frame->registers.value[REGISTER_FP];
}

static enum step apply_offsets(struct walk *walk, const struct unwind_rule *rule)
{
	const struct stack_memory *memory = &walk->capture->memory;
	uint64_t *registers = walk->frame.registers.value;
	uint64_t cfa = registers[rule->cfa_register] + (uint64_t)rule->cfa_offset, pc = 0;
	bool in_register = HAS_LINK_REGISTER && !rule->saved[PRESERVED_PC];
	if (in_register ? cfa < registers[REGISTER_SP] : cfa <= registers[REGISTER_SP])
		return STUCK;
	if (HAS_LINK_REGISTER && !has_registers_for(&walk->frame, rule, cfa))
		return STUCK;
	if (in_register)
		pc = registers[REGISTER_RETURN];
	else if (!stack_memory_read(memory, cfa + (uint64_t)rule->saved[PRESERVED_PC], &pc))
		return OUT_OF_STACK;
	pc = without_signature(pc);
	const struct code_mapping *mapping = find_code(walk, pc - 1);
	if (!mapping)
		return STUCK;

	// A slot that cannot be read lies below the stack pointer, and has been restored already.
	for (size_t i = PRESERVED_FP; i < PRESERVED_COUNT; i++)
		if (rule->saved[i])
			stack_memory_read(memory, cfa + (uint64_t)rule->saved[i],
					  &registers[preserved_registers[i]]);
	registers[REGISTER_SP] = cfa;
	registers[REGISTER_PC] = pc;
	walk->frame.mapping = mapping;
	walk->frame.interrupted = false;
	if (HAS_LINK_REGISTER)
		walk->frame.sp_too_low = rule->kind == RULE_PARTIAL;
	walk->chain_ended = rule->cfa_register == REGISTER_FP && !registers[REGISTER_FP];
	return STEPPED;
}

static enum step apply_fault(struct walk *walk, const struct unwind_rule *rule)
{
	enum step result = apply_offsets(walk, rule);
	walk->frame.interrupted |= result == STEPPED;
	// The link register is lost, so a leaf's caller is not known.
	if (HAS_LINK_REGISTER && result == STEPPED)
		walk->frame.registers.value[REGISTER_RETURN] = 0;
	return result;
}

static bool restore_caller(struct walk *walk, const struct unwind_rule *rule,
			   struct frame_state *caller)
{
	const struct stack_memory *memory = &walk->capture->memory;
	if (rule->kind == RULE_GENERAL) {
		struct unwind_cfi *table = frame_table(walk);
		return table && unwind_cfi_step(table, frame_offset(&walk->frame), memory,
						&caller->registers, &caller->interrupted);
	}
	uint64_t saved = caller->registers.value[REGISTER_SP] + (uint64_t)rule->cfa_offset;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!stack_memory_read(memory, saved + 8 * signal_slot(i),
				       &caller->registers.value[i]))
			return false;
	caller->interrupted = true;
	return true;
}

static enum step apply_general(struct walk *walk, const struct unwind_rule *rule)
{
	struct frame_state caller = walk->frame;
	if (caller.sp_too_low)
		return STUCK;
	if (!restore_caller(walk, rule, &caller))
		return OUT_OF_STACK;
	// A signal handler may run on a stack of its own, anywhere.
	if (!caller.interrupted &&
	    caller.registers.value[REGISTER_SP] < walk->frame.registers.value[REGISTER_SP])
		return STUCK;
	caller.mapping = find_code(walk, frame_address(&caller));
	if (!caller.mapping)
		return STUCK;
	walk->frame = caller;
	walk->chain_ended = false;
	return STEPPED;
}

static enum step apply(struct walk *walk, const struct unwind_rule *rule)
{
	if (likely(rule->kind == RULE_OFFSETS && !rule->after_clone))
		return apply_offsets(walk, rule);
	// Go and others end a stack with a null frame pointer and a made-up return address.
	if (rule->inferred && rule->kind >= RULE_OUTERMOST && walk->chain_ended)
		return AT_ROOT;
	if (rule->after_clone && !walk->frame.registers.value[REGISTER_RESULT])
		return AT_ROOT;
	switch (rule->kind) {
	case RULE_OFFSETS:
	case RULE_PARTIAL:
		return apply_offsets(walk, rule);
	case RULE_FAULT:
		return apply_fault(walk, rule);
	case RULE_SIGNAL:
	case RULE_GENERAL:
		return apply_general(walk, rule);
	case RULE_OUTERMOST:
		return AT_ROOT;
	case RULE_NOT_A_CALLER:
		return FALSE_FRAME;
	default:
		return STUCK;
	}
}

static bool in_entry_code(const struct walk *walk)
{
	uint64_t sp = walk->frame.registers.value[REGISTER_SP];
	return walk->capture->initial_sp && walk->capture->initial_sp - sp <= ENTRY_FRAME_SIZE;
}

static struct unwind_rule *find_rule(struct walk *walk, bool *known)
{
	struct unwind_rule *rule = unwind_cache_rule(walk->cache, walk->frame.mapping->owner,
						     frame_offset(&walk->frame), known);
	// A sample can arrive before the mapping record that covers the rest of a JIT method.
	bool may_grow = !walk->frame.mapping->file;
	*known &= !(may_grow && rule->met_end);
	if (!*known)
		renew_rule(walk, rule);
	walk->met_unmapped |= may_grow && rule->met_end;
	return rule;
}

// The function that runs a thread never returns, so without call-frame information, as in musl,
// nothing tells the size of its frame. But the entry code's return address lies just above it.
static bool step_to_entry_code(struct walk *walk)
{
	const struct walk before = *walk;
	for (int32_t size = STACK_ALIGNMENT; size <= ENTRY_FRAME_SIZE; size += STACK_ALIGNMENT) {
		struct unwind_rule guess = { .cfa_register = REGISTER_SP,
					     .cfa_offset = size,
					     .saved[PRESERVED_PC] = RETURN_ADDRESS_SLOT };
		bool known = false;
		if (apply_offsets(walk, &guess) == STEPPED &&
		    find_rule(walk, &known)->kind == RULE_OUTERMOST)
			return true;
		*walk = before;
	}
	return false;
}

// With a link register, a frame pointer is sure to be the frame's own only in JIT code that has
// made a call.
static enum step step_by_frame_record(struct walk *walk, const struct unwind_rule *rule)
{
	if (rule->kind != RULE_UNKNOWN || walk->frame.interrupted || walk->frame.mapping->file)
		return STUCK;
	struct unwind_rule guess = frame_pointer_rule();
	guess.kind = RULE_PARTIAL;
	return apply_offsets(walk, &guess);
}

static enum step step(struct walk *walk)
{
	const struct code_mapping *mapping = walk->frame.mapping;
	bool known = false;
	struct unwind_rule *rule = find_rule(walk, &known);
	if (unlikely(walk->timed_out))
		return STUCK;
	enum step result = apply(walk, rule);
	if (likely(result == STEPPED || result == AT_ROOT))
		return result;

	// JIT code may have been replaced since we read it.
	if (known && !mapping->file && rule->kind != RULE_UNKNOWN && result != OUT_OF_STACK) {
		renew_rule(walk, rule);
		if (walk->timed_out)
			return STUCK;
		result = apply(walk, rule);
	}
	if (result != STEPPED && in_entry_code(walk))
		return AT_ROOT;
	if (result != STUCK)
		return result;
	if (HAS_LINK_REGISTER)
		return step_by_frame_record(walk, rule);
	if (mapping->file && step_to_entry_code(walk))
		return STEPPED;
	struct unwind_rule guess = frame_pointer_rule();
	return apply_offsets(walk, &guess);
}

struct unwind_result unwind(struct unwind_cache *cache, struct unwind_space *space,
			    const struct thread_capture *capture, uint64_t *frames, uint32_t *count,
			    uint32_t capacity)
{
	struct walk walk = { .cache = cache,
			     .space = space,
			     .capture = capture,
			     .frame = { .registers = capture->registers, .interrupted = true } };
	frames[(*count)++] = frame_address(&walk.frame);
	walk.frame.mapping = find_code(&walk, frame_address(&walk.frame));
	enum step result = walk.frame.mapping ? step(&walk) : STUCK;
	while (result == STEPPED && *count < capacity) {
		frames[(*count)++] = frame_address(&walk.frame);
		result = step(&walk);
	}
	*count -= result == FALSE_FRAME;
	return (struct unwind_result){ result == AT_ROOT, walk.met_unmapped };
}
