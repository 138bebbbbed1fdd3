// A thread as the kernel captured it, before unwinding.
#pragma once

#include <xxhash.h>

#include "collector/record/builtin.h"
#include "collector/unwind/unwind.h"

#define MAX_KERNEL_FRAMES 127

enum user_state {
	USER_NONE, // The kernel's frames are the whole stack.
	USER_CAPTURED,
	USER_FOREIGN, // Of another architecture: only the program counter is of use.
};

// What it points to is borrowed for the length of a call.
struct raw_sample {
	uint64_t time_ns;
	uint32_t pid, tid;
	uint16_t cpu;
	enum record_kind kind; // A CPU sample, a target's switch, a thread's stack or a fault.
	bool of_tracepoint; // The sample is only to lend its stack to an event.
	union {
		uint64_t stride; // Of a CPU sample: those that it stands for; 0 is 1.
		struct context_switch context_switch;
		struct thread_stack thread_stack;
		struct fault_sample fault;
		struct page_touch touch;
	} fields;
	struct span kernel_frames; // 64-bit addresses, innermost first.
	enum user_state user_state;
	struct thread_capture user;
};

// Reads PERF_SAMPLE_REGS_USER with PERF_REGISTER_MASK, and returns its ABI, which is 0 for none.
static inline uint64_t registers_read(struct cursor *sample, struct registers *registers)
{
	static const uint8_t numbers[] = PERF_REGISTERS;
	uint64_t abi = cursor_le64(sample);
	for (size_t i = 0; abi && i < ARRAY_SIZE(numbers); i++)
		registers->value[numbers[i]] = cursor_le64(sample);
	return abi;
}

// Tells one entry into the kernel from a thread's others.
static inline uint64_t registers_key(const struct registers *registers)
{
	return XXH3_64bits(registers, sizeof(*registers));
}

struct sample_consumer {
	void (*take)(struct sample_consumer *consumer, const struct raw_sample *sample);
	// Producers add to these.
	uint64_t lost_samples, lost_switches, lost_faults, lost_threads;
};
