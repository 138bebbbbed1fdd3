#include "collector/agent/actions/snapshot_memory.h"

#include "collector/output/memory/review.h"
#include "collector/store/segments.h"

// Of those that had the pid, the one that was there at the cause.
static const struct process_memory *find_subject(const struct memory_state *state,
						 const struct flight_claim *cause)
{
	const struct profile_process *processes = state->context->profile->processes.items;
	struct process_memory **found =
		array_find(memory, &state->processes,
			   processes[(*memory)->process].start_ns <= cause->to_ns &&
				   processes[(*memory)->process].end_ns >= cause->to_ns);
	return found ? *found : NULL;
}

struct error *snapshot_describe_memory(const struct trace *origin, const struct flight_hold *hold,
				       const struct flight_claim *cause, char **json_text)
{
	scoped(segments_reading_deinit) struct segments_reading reading = { 0 };
	TRY(segments_reading_init(&reading, origin, hold->segments, hold->count, true));
	uint32_t pid = cause->pid;
	struct profile_filter filter = { .pids = { &pid, 1, 1 } };
	struct review *review =
		review_create_for(replay_trace(reading.replay), &filter, &memory_analysis);
	struct error *err = replay_run(reading.replay, review->analyses);
	const struct process_memory *memory =
		err ? NULL : find_subject(memory_review_conclude(review), cause);
	scoped_buffer struct buffer text = { 0 };
	if (memory)
		memory_review_put_json(
			&(struct json){ .out = &text, .style = JSON_INDENTED, .depth = 1 }, NULL,
			review, memory, true);
	*json_text =
		memory ? must_strdup(buffer_text(&text) + strspn(buffer_text(&text), "\n ")) : NULL;
	review_destroy(review);
	return err;
}
