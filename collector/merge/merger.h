// Orders records from many inputs by time, within a memory budget, spilling to disk beyond it.
// Each input belongs to one producing thread at a time; one thread consumes.
#pragma once

#include "collector/record/builtin.h"
#include "nettrace/base/error.h"

// How long a process may hold up what is urgent for another.
#define MERGER_SHORT_WAIT_NS (1250 * NS_PER_MS)

struct merger;
struct merger_input;

struct merger_options {
	size_t memory_budget;
	uint64_t max_wait_ns; // How long an input that has fallen behind may hold up the rest.
	const char *spill_directory; // NULL forbids spilling.
	// Optional, for a consumer that acts on records as they come. It is shown each event of a
	// runtime as it is pushed, on that thread, and returns how far the merge must get for the
	// event to take effect, or 0 if that can wait. See merger_expedite.
	uint64_t (*urgency)(void *context, const struct record *record);
	void *context;
};

enum input_priority {
	INPUT_VERBOSE, // Shed first when memory and disk are both used up.
	INPUT_ESSENTIAL, // GC, scheduling and life cycle.
};

// Enough for what so many busy CPUs record while it waits for its slowest input.
static inline size_t merger_budget_for(unsigned online_cpus)
{
	return max_u64(12 * MIB, online_cpus * (512 * KIB));
}

struct merger *merger_create(const struct merger_options *options);
void merger_destroy(struct merger *merger); // Accepts NULL. Close the inputs first.

// `source` is a constant string that names the input in loss records, as does `pid` unless 0.
// Nothing from `watermark_ns` on is released until the input publishes a later one. Any thread.
struct merger_input *merger_add_input(struct merger *merger, const char *source, uint32_t pid,
				      enum input_priority priority, uint64_t watermark_ns);
// Copies a record. Any order will do, though long ascending runs are cheapest. Never blocks.
void merger_push(struct merger_input *input, const struct record *record);
// Pushes a built-in record that has no stack; see builtin_record.
void merger_push_builtin(struct merger_input *input, enum record_kind kind, uint64_t time_ns,
			 uint32_t pid, uint32_t tid, const void *fields);
// Hands over what was pushed, and promises that nothing earlier than watermark_ns will follow.
// What follows all the same, after its time was released, is counted as lost, `late`.
void merger_publish(struct merger_input *input, uint64_t watermark_ns);
// Records that the input lost `count` records in an interval. `reason` is a constant string.
void merger_lose(struct merger_input *input, const char *reason, uint64_t count, uint64_t from_ns,
		 uint64_t to_ns);
// Says that the input's process was stopped or frozen in that interval. With `urgency`, once a halt
// has lasted MERGER_SHORT_WAIT_NS, the merge no longer waits for the input up to its end.
void merger_note_halt(struct merger_input *input, uint64_t from_ns, uint64_t to_ns);
// True while the consumer is behind. A busy producer that can leave data where it is should do so.
bool merger_congested(const struct merger_input *input);
// False until the consumer first collects: it may be waiting for a producer to start.
bool merger_has_consumer(const struct merger_input *input);
// True if even a little more might be shed.
bool merger_full(const struct merger_input *input);
// Hands over the rest, and frees the input. Accepts NULL.
void merger_close_input(struct merger_input *input);

// Until the merge has reached that time, the inputs of processes other than `pid` get only the
// short wait. Any thread.
void merger_expedite(struct merger *merger, uint32_t pid, uint64_t until_ns);

// Takes in what the inputs have published, after waiting up to timeout_ms for a good amount.
void merger_collect(struct merger *merger, uint64_t now_ns, int timeout_ms);
// Takes in the rest, and waits for no input any more.
void merger_collect_all(struct merger *merger);
void merger_wake(struct merger *merger); // Ends a wait at once. Any thread.
// The oldest settled record, or NULL until more is collected. Borrowed until the next call.
struct record *merger_next(struct merger *merger);
// No record before this time is still to come out of merger_next.
uint64_t merger_position(const struct merger *merger);
