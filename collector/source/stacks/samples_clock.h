// The timer that takes CPU samples: a cpu-clock event on each CPU. With a BPF program, that does
// the capturing. Without, perf copies a fixed amount of each stack to a ring for each CPU.
#pragma once

#include "collector/source/stacks/samples.h"

struct sample_clock;

struct sample_clock_options {
	uint32_t frequency_hz;
	int program_fd; // Or -1.
	size_t ring_size; // Without a program; 0 chooses.
	int epoll_fd; // Made readable when a ring needs draining.
	unsigned part, parts; // It has the CPUs whose number, divided by `parts`, leaves `part`.
};

struct error *sample_clock_start(const struct sample_clock_options *options,
				 struct sample_clock **out);
void sample_clock_destroy(struct sample_clock *clock); // Accepts NULL.

void sample_clock_stop(struct sample_clock *clock);
// Takes up the CPUs that have come online. It decides itself how often a look is due.
void sample_clock_follow_cpus(struct sample_clock *clock, uint64_t now_ns);
// Hands over the samples of all processes, targets or not.
void sample_clock_drain(struct sample_clock *clock, struct sample_consumer *consumer);
