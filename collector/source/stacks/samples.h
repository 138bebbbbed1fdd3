// A thread as the kernel captured it, before unwinding: for a CPU sample, or at the end of a wait.
#pragma once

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
	bool is_switch;
	struct context_switch context_switch;
	struct span kernel_frames; // 64-bit addresses, innermost first.
	enum user_state user_state;
	struct thread_capture user;
};

struct sample_consumer {
	void (*take)(struct sample_consumer *consumer, const struct raw_sample *sample);
	uint64_t lost_samples, lost_switches; // Producers add to these.
};
