// merge_sources SOURCES RECORDS: replays synthetic per-CPU sources through the merger, as context
// switches that interleave in time, and prints the CPU time of each side as JSON.
#include <time.h>

#include "collector/base/memory.h"
#include "collector/merge/merger.h"

#define TICK_NS (50 * NS_PER_MS)
#define RECORDS_PER_TICK 100000

static uint64_t cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static void push_tick(struct merger_input *input, uint16_t cpu, uint64_t start_ns, uint64_t count,
		      unsigned *random)
{
	static const uint8_t payload[12];
	struct record record = { .schema = builtin_schema(RECORD_TARGET_SWITCH),
				 .cpu = cpu,
				 .payload = { payload, sizeof(payload) } };
	uint64_t step_ns = TICK_NS / count;
	for (uint64_t i = 0; i < count; i++) {
		record.time_ns = start_ns + i * step_ns + (uint64_t)rand_r(random) % step_ns;
		merger_push(input, &record);
	}
	merger_publish(input, start_ns + TICK_NS);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	uint64_t sources = strtoull(argv[1], NULL, 10), wanted = strtoull(argv[2], NULL, 10);
	struct merger *merger = merger_create(&(struct merger_options){
		.memory_budget = 12 * MIB, .max_wait_ns = 10 * NS_PER_S });
	ARRAY(struct merger_input *) inputs = { 0 };
	while (inputs.count < sources)
		*array_add(&inputs) = merger_add_input(merger, "cpu", 0, INPUT_ESSENTIAL, 0);

	uint64_t merged = 0, push_ns = 0, merge_ns = 0, last_ns = 0;
	unsigned random = 1;
	for (uint64_t now_ns = 0; merged < wanted; now_ns += TICK_NS) {
		uint64_t began_ns = cpu_ns();
		for (size_t cpu = 0; cpu < inputs.count; cpu++)
			push_tick(inputs.items[cpu], (uint16_t)cpu, now_ns,
				  RECORDS_PER_TICK / sources, &random);
		uint64_t pushed_ns = cpu_ns();
		merger_collect(merger, now_ns + TICK_NS, 0);
		for (const struct record *record; (record = merger_next(merger)); merged++) {
			if (record->time_ns < last_ns || record_kind(record) == RECORD_LOSS)
				abort();
			last_ns = record->time_ns;
		}
		push_ns += pushed_ns - began_ns;
		merge_ns += cpu_ns() - pushed_ns;
	}
	printf("{\"push ns a record\": %.1f, \"merge ns a record\": %.1f}\n",
	       (double)push_ns / (double)merged, (double)merge_ns / (double)merged);
	array_for_each(input, &inputs)
		merger_close_input(*input);
	array_deinit(&inputs);
	merger_destroy(merger);
	return 0;
}
