// How long the merger waits for an input that has fallen behind.
//
// All records come out in one order, so waiting for one process delays all others, and not waiting
// loses its events just when it is in trouble. So the wait is cut short only for an urgent record.
#include "collector/base/lock.h"
#include "collector/merge/internal.h"

// After so long without collecting, it was the collector that stood still, not its inputs.
#define OWN_STALL_NS NS_PER_S
// For a runtime that works off a backlog, as a multiple of max_wait_ns.
#define LONGEST_LAG_IN_WAITS 6

void merger_note_halt(struct merger_input *input, uint64_t from_ns, uint64_t to_ns)
{
	SCOPED_LOCK(&input->merger->lock);
	if (to_ns - from_ns >= MERGER_SHORT_WAIT_NS)
		input->halted_until_ns = to_ns;
}

void merger_expedite(struct merger *merger, uint32_t pid, uint64_t until_ns)
{
	SCOPED_LOCK(&merger->lock);
	struct demand *first = &merger->demands[0], *second = &merger->demands[1];
	if (pid == first->pid) {
		first->until_ns = max_u64(first->until_ns, until_ns);
	} else if (until_ns > first->until_ns) {
		*second = *first;
		*first = (struct demand){ pid, until_ns };
	} else if (until_ns > second->until_ns) {
		*second = (struct demand){ pid, until_ns };
	}
}

// The time up to which the merge goes on without that input.
static uint64_t given_up_to(const struct merger *merger, const struct merger_input *input,
			    uint64_t now_ns)
{
	uint64_t wait_ns = merger->options.max_wait_ns;
	if (!merger->options.urgency) {
		bool moves = input->moved_ns && now_ns - input->moved_ns < wait_ns;
		return sub_or_zero(now_ns, moves ? LONGEST_LAG_IN_WAITS * wait_ns : wait_ns);
	}
	uint64_t wanted_ns = 0;
	if (input->pid)
		wanted_ns = merger->demands[merger->demands[0].pid == input->pid].until_ns;
	return max_u64(max_u64(sub_or_zero(now_ns, wait_ns), input->halted_until_ns),
		       min_u64(wanted_ns, sub_or_zero(now_ns, MERGER_SHORT_WAIT_NS)));
}

uint64_t patience_limit(struct merger *merger, uint64_t now_ns)
{
	if (merger->collected_ns && now_ns - merger->collected_ns > OWN_STALL_NS)
		merger->patient_until_ns = now_ns + OWN_STALL_NS;
	merger->collected_ns = now_ns;
	uint64_t limit_ns = now_ns;
	array_for_each(item, &merger->inputs) {
		struct merger_input *input = *item;
		if (input->watermark_ns > input->seen_watermark_ns) {
			input->seen_watermark_ns = input->watermark_ns;
			input->moved_ns = now_ns;
		}
		uint64_t reached_ns = input->watermark_ns;
		if (now_ns >= merger->patient_until_ns)
			reached_ns = max_u64(reached_ns, given_up_to(merger, input, now_ns));
		limit_ns = min_u64(limit_ns, reached_ns);
	}
	return limit_ns;
}
