// Makes the scheduler's records, whether BPF or perf saw the switches.
#pragma once

#include "bpf/kernel_events.h"
#include "collector/source/kernel/pace.h"

struct sched_records {
	struct kernel_input in;
	struct buffer payload;
	bool stranger_named;
};

void sched_records_deinit(struct sched_records *records);
void sched_records_push(struct sched_records *records, const struct sched_slot *slot, uint16_t cpu);
