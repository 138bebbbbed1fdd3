// The frame pointer alone skips a caller in every prologue, epilogue, stub and native leaf, where
// the return address is still or again in the link register. In an exception handler it is that of
// the handler's method, and it never tells the caller's stack pointer. So we follow the code to a
// return, and see where the address comes from. Code that never returns has its prologue read.
#include "collector/unwind/code.h"

#include "collector/unwind/arch/aarch64/prologue.h"
#include "collector/unwind/arch/aarch64/search.h"
#include "collector/unwind/arch/aarch64/special.h"

#define RECORD_SIZE 16

// A method that was replaced on the stack lies on top of the frame of its first version. It has a
// prologue like any other.
static bool may_be_replaced(const struct reader *reader, const struct prologue *prologue)
{
	return reader->source->pid && prologue->owns_fp;
}

// As if the function that the search has come to returned at once.
static bool layout_before_prologue(struct reader *reader, struct sights *sights,
				   struct layout *layout)
{
	struct prologue whole, part;
	if (!prologue_run(reader, sights->link_store, UINT64_MAX, &whole) ||
	    !prologue_run(reader, sights->link_store, sights->link_store, &part))
		return false;
	sights->at_link_store.registers[A64_SP].offset -= part.sp;
	bool found = layout_of(&sights->at_link_store, layout);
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
	if (fp_slot > 0 || lr_slot > 0 || layout.cfa < left_out)
		return (struct unwind_rule){ .kind = RULE_UNKNOWN, .inferred = true };
	return (struct unwind_rule){
		.kind = layout.partial || left_out ? RULE_PARTIAL : RULE_OFFSETS,
		.cfa_register = layout.base == ORIGIN_SP ? REGISTER_SP : REGISTER_FP,
		.inferred = true,
		.saved = { [PRESERVED_PC] = (int16_t)lr_slot, [PRESERVED_FP] = (int16_t)fp_slot },
		.cfa_offset = layout.cfa - left_out
	};
}

static struct unwind_rule infer_rule(struct reader *reader, uint64_t offset, bool returning,
				     const struct registers *registers)
{
	struct sights sights;
	struct layout layout = { 0 };
	if (search_return(reader, offset, returning, &layout, &sights)) {
		prefer_frame_pointer(reader, offset, registers, &layout);
		return rule_of(layout);
	}
	bool may_be_leaf = !returning && !sights.call, found = false;
	bool may_be_stub = may_be_leaf && reader->met_end; // That leads to code not known yet.
	if (sights.link_store)
		found = layout_before_prologue(reader, &sights, &layout);
	else if (!may_be_stub)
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

// The layout if the code shows that the return address is not where the rule has it. glibc's
// _dl_runtime_resolve leaves out what the PLT has pushed, and clang loses track in a function with
// two prologues, of which libcoreclr.so has some.
static bool layout_against(struct reader *reader, uint64_t offset, bool returning,
			   const struct unwind_rule *rule, struct layout *layout)
{
	bool saved = rule->saved[PRESERVED_PC] < 0;
	struct sights sights;
	if ((saved && returning) || !search_return(reader, offset, returning, layout, &sights))
		return false;
	return saved ? !layout->lr_slot && sights.link_store : layout->lr_slot;
}

void unwind_code_correct(const struct code_source *source, uint64_t offset, bool returning,
			 struct unwind_rule *rule)
{
	struct reader reader;
	reader_init(&reader, source);
	if (rule->kind == RULE_OUTERMOST || find_special_rule(&reader, offset, returning, rule))
		return;
	if (returning && rule->kind == RULE_OFFSETS && is_fault_frame(&reader, offset)) {
		rule->kind = RULE_FAULT;
		return;
	}
	struct layout layout;
	if (((!returning && search_epilogue(&reader, offset, &layout)) ||
	     (rule->kind == RULE_OFFSETS &&
	      layout_against(&reader, offset, returning, rule, &layout))) &&
	    rule_of(layout).kind == RULE_OFFSETS)
		*rule = rule_of(layout);
	rule->after_clone = !returning && is_after_clone(&reader, offset);
}
