// What the kernel gave a real recording of one process, kept in memory to be played again. The
// linker puts these functions in front of the collector's own, so nothing of the product ever
// hands out raw stack bytes, and they reach no file here either.
#pragma once

#include "bpf/kernel_events.h"
#include "collector/base/memory.h"
#include "collector/source/stacks/samples.h"

#define TAPE_CPUS 2 // A larger machine's are folded into these.

struct taped_slot {
	struct sched_slot slot;
	uint16_t cpu;
};

struct tape {
	uint32_t pid;
	ARRAY(struct raw_sample) samples; // By time. Not those of waits, of which a node gets few.
	ARRAY(struct taped_slot) slots; // By time.
	ARRAY(struct record) declarations; // The process, its threads, mappings and code.
	size_t stack_bytes;
	uint64_t delay_ns; // From a sample to its leaving the merger, on average.
	struct map id_numbers; // Each pid and tid that occurs, numbered from 1.
};

// With the default profiles. It holds until the program ends, and is only read.
struct error *tape_record(uint32_t pid, uint64_t duration_ns, const struct tape **out);
// From now on, the files of /proc are those of the tape's process, whatever pid is asked for.
void tape_stand_in_for_all(void);
