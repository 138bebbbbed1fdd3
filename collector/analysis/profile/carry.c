// Running totals: a new profile begins with an earlier one's weights, and leaves the rest behind.
#include "collector/analysis/profile/builder.h"

#define MAX_IDLE_STAND_INS 256 // Beyond this, those of old types and locks make room.

struct carry {
	struct builder *to;
	const struct profile *from;
	uint64_t *frame_keys; // By the earlier index.
	uint32_t *stacks; // The new index by the earlier; 0 until it is carried.
};

static uint32_t carry_frame(struct carry *carry, uint32_t earlier)
{
	struct builder *b = carry->to;
	uint32_t index;
	if (index_find(&b->frames, carry->frame_keys[earlier], &index))
		return index;
	struct profile_frame *frame = array_add(&b->profile.frames);
	*frame = carry->from->frames.items[earlier];
	char **texts[] = { &frame->name, &frame->module, &frame->title, &frame->source,
			   &frame->build_id };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = copy_or_null(*texts[i]);
	return index_remember(&b->frames, carry->frame_keys[earlier], b->profile.frames.count - 1);
}

static uint32_t carry_stack(struct carry *carry, uint32_t earlier)
{
	const struct profile_stack *stacks = carry->from->stacks.items;
	uint32_t missing[PROFILE_MAX_DEPTH];
	size_t count = 0;
	for (uint32_t at = earlier; at && !carry->stacks[at]; at = stacks[at].caller)
		missing[count++] = at;
	while (count--) {
		const struct profile_stack *stack = &stacks[missing[count]];
		carry->stacks[missing[count]] = stack_push(carry->to, carry->stacks[stack->caller],
							   carry_frame(carry, stack->frame));
	}
	return carry->stacks[earlier];
}

// The model may have forgotten the process by now.
static uint32_t carry_owner(struct builder *b, const struct profile_process *earlier)
{
	struct process stand_in = { .serial = earlier->serial,
				    .pid = earlier->pid,
				    .start_ns = earlier->start_ns,
				    .info_version = earlier->info_version,
				    .name = earlier->name,
				    .title = earlier->title,
				    .host = earlier->host,
				    .cgroup = earlier->cgroup,
				    .session_kinds = "" };
	struct process *known = model_find_process(b->trace->model, earlier->pid);
	struct thread any = { .process = known && known->serial == earlier->serial ? known
										   : &stand_in };
	return intern_thread(b, &any);
}

// Else what comes without a stack would have none until the budget next allows some.
static void carry_stand_ins(struct carry *carry, const struct map *earlier, const bool *kept)
{
	map_for_each(slot, earlier) {
		struct stand_ins known = *(const struct stand_ins *)slot->value;
		uint32_t process = carry->from->threads.items[known.weights[0].thread].process;
		if (!kept[process] || (!known.used && earlier->count > MAX_IDLE_STAND_INS))
			continue;
		known.used = 0;
		for (size_t i = 0; i < min_u64(known.seen, STACKS_KEPT); i++) {
			known.weights[i].thread =
				carry_owner(carry->to, &carry->from->processes.items[process]);
			known.weights[i].stack = carry_stack(carry, known.weights[i].stack);
		}
		*map_get_or_make(&carry->to->stand_ins, slot->key, struct stand_ins, .seen = 0) =
			known;
	}
}

void profile_carry(struct profile *profile, struct profile *earlier, unsigned measure,
		   const bool *kept)
{
	struct carry carry = { builder_of(profile), earlier,
			       must_new_array(uint64_t, earlier->frames.count),
			       must_new_array(uint32_t, earlier->stacks.count) };
	map_for_each(slot, &builder_of(earlier)->frames)
		carry.frame_keys[MAP_NUMBER(slot->value) - 1] = slot->key;
	array_for_each(process, &earlier->processes) {
		if (!kept[process - earlier->processes.items] || !process->weight_count)
			continue;
		uint32_t thread = carry_owner(carry.to, process);
		for (uint32_t i = 0; i < process->weight_count; i++) {
			struct profile_weight weight =
				earlier->weights
					.items[earlier->by_process[process->first_weight + i]];
			if (weight.measure != measure || weight.unfinished)
				continue;
			weight.thread = thread;
			weight.route = 0;
			weight.stack = carry_stack(&carry, weight.stack);
			add_weight(carry.to, weight, 0, 0);
		}
	}
	carry_stand_ins(&carry, &builder_of(earlier)->stand_ins, kept);
	free_all(carry.frame_keys, carry.stacks);
}
