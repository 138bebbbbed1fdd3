// The stacks that first touched memory which the process still has.
#include "collector/analysis/memory/internal.h"

#define MAX_TOUCHES 262144 // Some 20 MiB.
#define LEAST_GROWTH (256 * KIB) // Of an owner whose stacks are worth showing.
#define LARGEST_TOUCH (UINT64_C(1) << 40)

const struct measure growth_measures[] = {
	{ "growth", &unit_bytes, "New memory", "new memory", "New memory", "sample", "owner",
	  .estimated = true, .alias = "memory", .preset = "memory-growth" },
	{ 0 },
};

struct touch {
	struct profile_mark mark;
	uint64_t bytes;
	unsigned owner;
};

static void count_release(struct process_memory *memory, const struct touch *touch)
{
	uint64_t count = MAP_NUMBER(map_get(&memory->releases, touch->mark.stack));
	must_put(&memory->releases, touch->mark.stack, MAP_VALUE(count + 1));
}

void growth_note_touch(struct memory_state *state, struct process_memory *memory,
		       const struct record *record)
{
	struct profile *profile = state->context->profile;
	struct page_touch step;
	struct profile_mark mark;
	if (!memory->first_ns || !builtin_decode(record, &step) || step.bytes > LARGEST_TOUCH)
		return;
	struct touch *touch = map_get(&memory->touches, step.address);
	if (step.step == TOUCH_MADE && !touch && state->touch_count == MAX_TOUCHES) {
		profile->overflowed = true;
	} else if (step.step == TOUCH_MADE && profile_mark(profile, record, &mark)) {
		state->touch_count += !touch;
		memory->has_touches = true;
		if (touch)
			count_release(memory, touch);
		*map_get_or_make(&memory->touches, step.address, struct touch, .bytes = 0) =
			(struct touch){ mark, step.bytes, OWNER_UNKNOWN };
	} else if (touch && step.step == TOUCH_KEPT && step.owner < OWNER_COUNT) {
		touch->bytes = step.bytes;
		touch->owner = (unsigned)step.owner;
	} else if (touch && step.step == TOUCH_RELEASED) {
		count_release(memory, touch);
		free(map_remove(&memory->touches, step.address));
		state->touch_count--;
	}
}

// Whether its stack has given back much of what it touched. Then its page may well be another's by
// now, who came to the same address between two looks.
static bool is_doubtful(const struct process_memory *memory, const struct map *kept,
			const struct touch *touch)
{
	return 4 * MAP_NUMBER(map_get(&memory->releases, touch->mark.stack)) >
	       MAP_NUMBER(map_get(kept, touch->mark.stack));
}

// An owner's stacks get no more than it has grown, since new pages may only have replaced older
// ones; and the doubtful get what the others leave.
void growth_add_to_profile(struct profile *profile, const struct process_memory *memory)
{
	scoped(map_deinit) struct map kept = { 0 };
	map_for_each_value(const struct touch, touch, &memory->touches)
		must_put(&kept, touch->mark.stack,
			 MAP_VALUE(MAP_NUMBER(map_get(&kept, touch->mark.stack)) + 1));
	double sums[OWNER_COUNT + 1][2] = { 0 }, shares[OWNER_COUNT + 1][2] = { 0 };
	map_for_each_value(const struct touch, touch, &memory->touches)
		sums[touch->owner][is_doubtful(memory, &kept, touch)] += (double)touch->bytes;
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++) {
		double left = (double)owner_growth(memory, owner);
		for (unsigned doubtful = 0; doubtful < 2 && left >= LEAST_GROWTH; doubtful++) {
			double sum = sums[owner][doubtful];
			shares[owner][doubtful] = left < sum ? left / sum : 1;
			left -= sum;
		}
	}
	// No look has checked these, but they are what the process did when memory ran out.
	shares[OWNER_UNKNOWN][false] = (double)memory->end.oom_killed;
	map_for_each_value(const struct touch, touch, &memory->touches) {
		double share = shares[touch->owner][is_doubtful(memory, &kept, touch)];
		uint64_t bytes = (uint64_t)((double)touch->bytes * share);
		if (bytes)
			profile_add_marked(profile, touch->mark, growth_measures, bytes,
					   owner_words[touch->owner].name);
	}
}

bool memory_select_growth(const struct profile *profile, uint32_t process, unsigned owner,
			  struct selection *selection)
{
	*selection = selection_of(profile_find_measure(profile, growth_measures->name), process);
	scoped_ranking struct ranking labels = selection_rank(profile, selection, BY_LABEL);
	const struct ranked *label = array_find(
		each, &labels,
		!strcmp(profile->frames.items[each->index].name, owner_words[owner].name));
	selection->label = label ? label->index : 0;
	return label;
}

const char *memory_library_of(const struct profile *profile, uint32_t stack)
{
	const struct profile_stack *stacks = profile->stacks.items;
	const char *library = NULL;
	for (uint32_t site = stacks[stack].site; stack && stacks[stack].frame != site;
	     stack = stacks[stack].caller) {
		const struct profile_frame *frame = &profile->frames.items[stacks[stack].frame];
		struct span module = span_of(frame->module);
		if (frame->kind == FRAME_NATIVE && frame->role != ROLE_RUNTIME &&
		    strstr(frame->module, ".so") && !span_starts_with(module, "libc.so") &&
		    !span_starts_with(module, "ld-") && !span_starts_with(module, "libSystem."))
			library = frame->module;
	}
	return library;
}
