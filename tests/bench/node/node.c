#include "tests/bench/node/node.h"

#include "collector/base/clock.h"

#define FIRST_ID 3000000

static unsigned copy_count(const struct node *node)
{
	return node->cpus / TAPE_CPUS;
}

static uint32_t tid_of(const struct node *node, unsigned copy, uint64_t tid)
{
	const struct map *numbers = &node->tape->id_numbers;
	uint64_t number = MAP_NUMBER(map_get(numbers, tid));
	return number ? FIRST_ID + copy * numbers->count + number : 0;
}

// The copy whose first thread is that of the whole process.
static unsigned leader_of(const struct node *node, unsigned copy)
{
	return copy - copy % (copy_count(node) / node->processes);
}

static uint32_t pid_of(const struct node *node, unsigned copy, uint32_t pid)
{
	return tid_of(node, pid == node->tape->pid ? leader_of(node, copy) : copy, pid);
}

void node_declare(const struct node *node, void (*take)(void *context, const struct record *record),
		  void *context)
{
	for (unsigned copy = 0; copy < copy_count(node); copy++) {
		array_for_each(taped, &node->tape->declarations) {
			bool of_thread = record_kind(taped) == RECORD_THREAD_START ||
					 record_kind(taped) == RECORD_THREAD_NAME;
			if (!of_thread && taped->pid == node->tape->pid &&
			    leader_of(node, copy) != copy)
				continue;
			struct record record = *taped;
			record.time_ns = node->start_ns;
			record.pid = pid_of(node, copy, taped->pid);
			record.tid = tid_of(node, copy, taped->tid);
			take(context, &record);
		}
	}
}

void node_set_apart(const struct node *node, struct record *record)
{
	uint64_t *frames = (uint64_t *)record->frames; // In the merger's own copy.
	if (!record->frame_count || frames[record->frame_count - 1] == FRAME_CUT)
		return;
	unsigned copy = (record->pid - FIRST_ID) / node->tape->id_numbers.count;
	frames[record->frame_count - 1] -= copy * node->processes / copy_count(node);
}

// A copy plays the items of a track at even steps, round and round. Each falls at a place of its
// own within its step, so that the copies interleave as unrelated CPUs do.
struct track {
	uint64_t start_ns, step_ns, seed;
	size_t first;
};

static struct track track_of(const struct node *node, unsigned copy, size_t count, unsigned rate)
{
	return (struct track){ node->start_ns, NS_PER_S / TAPE_CPUS / rate, copy,
			       count * copy / copy_count(node) * node->processes + copy };
}

static uint64_t first_step(const struct track *track, uint64_t time_ns)
{
	return (time_ns - track->start_ns) / track->step_ns;
}

static uint64_t time_of(const struct track *track, uint64_t step)
{
	uint64_t chance = XXH3_64bits_withSeed(&step, sizeof(step), track->seed);
	return track->start_ns + step * track->step_ns + chance % track->step_ns;
}

#define for_each_step(step, time_ns, track, from_ns, to_ns)                    \
	for (uint64_t step = first_step(track, from_ns), time_ns; /* NOLINT */ \
	     ((time_ns) = time_of(track, step)) < (to_ns); (step)++)           \
		if ((time_ns) >= (from_ns))

ORDER(oldest_first, struct raw_sample, COMPARE(a->time_ns, b->time_ns));

void node_samples(const struct node *node, unsigned part, unsigned parts, uint64_t from_ns,
		  uint64_t to_ns, struct sample_list *list)
{
	const struct tape *tape = node->tape;
	size_t count = tape->samples.count;
	// At a lower rate than the tape's, samples must lie as far apart on it as they would have.
	size_t stride = max_u64(999 / node->hz, 1);
	list->count = 0;
	for (unsigned copy = 0; copy < copy_count(node); copy++) {
		struct track track = track_of(node, copy, count, node->hz);
		for_each_step(step, time_ns, &track, from_ns, to_ns)
		{
			const struct raw_sample *taped =
				&tape->samples.items[(track.first + step * stride) % count];
			unsigned cpu = copy * TAPE_CPUS + step % TAPE_CPUS;
			if (cpu % parts != part)
				continue;
			struct raw_sample *sample = array_add(list);
			*sample = *taped;
			sample->time_ns = time_ns;
			sample->cpu = cpu;
			sample->pid = pid_of(node, copy, taped->pid);
			sample->tid = tid_of(node, copy, taped->tid);
		}
	}
	array_sort(list, oldest_first);
}

void node_slots(const struct node *node, uint64_t from_ns, uint64_t to_ns, struct slot_list *list)
{
	size_t count = node->tape->slots.count;
	list->count = 0;
	for (unsigned cpu = 0; cpu < node->cpus && node->switches; cpu++) {
		unsigned copy = cpu / TAPE_CPUS;
		struct track track = track_of(node, copy, count, node->switches);
		for_each_step(step, time_ns, &track, from_ns, to_ns)
		{
			struct taped_slot taped =
				node->tape->slots.items[(track.first + step) % count];
			struct sched_slot *slot = &taped.slot;
			if (taped.cpu != cpu % TAPE_CPUS)
				continue;
			taped.cpu = cpu;
			slot->time_ns = time_ns;
			slot->pid = pid_of(node, copy, slot->pid);
			slot->tid = tid_of(node, copy, slot->tid);
			slot->change.waker_tid = tid_of(node, copy, slot->change.waker_tid);
			slot->change.previous_tid = tid_of(node, copy, slot->change.previous_tid);
			*array_add(list) = taped;
		}
	}
}
