// Events of which a budget kept only some, or only some stacks. One without a stack is weighed
// under the stacks that its process and label lately had, in turn.
#include <xxhash.h>

#include "collector/analysis/profile/builder.h"

#define MAX_KINDS 1024

void stand_in(struct builder *b, const struct record *record, enum detail_subject subject,
	      const char *label, struct profile_weight *weight)
{
	if (!model_detail(b->trace->model, record->pid, subject))
		return;
	uint32_t process = b->profile.threads.items[weight->thread].process;
	uint64_t owner = b->profile.processes.items[process].serial * PROFILE_MAX_MEASURES;
	uint64_t key = XXH3_64bits_withSeed(label, strlen(label), owner + weight->measure);
	struct stand_ins *known = map_get(&b->stand_ins, key);
	if (record->frame_count) {
		if (!known && b->stand_ins.count == MAX_KINDS)
			return;
		known = known ?: must_put(&b->stand_ins, key, must_new(struct stand_ins));
		known->weights[known->seen++ % STACKS_KEPT] = *weight;
	} else if (known) {
		const struct profile_weight *other =
			&known->weights[known->used++ % min_u64(known->seen, STACKS_KEPT)];
		weight->stack = other->stack;
		weight->activity = other->activity;
		weight->in_work_item = other->in_work_item;
	}
}
