// Reads the switches, throttling and stalls that the BPF programs write, on a thread of its own.
#pragma once

#include "collector/source/kernel/bpf.h"
#include "collector/source/source.h"

struct sched_bpf;

struct error *sched_bpf_start(const struct source_context *context,
			      struct kernel_programs *programs, struct sched_bpf **out);
// Pushes the rest, closes its inputs and frees it. Accepts NULL.
void sched_bpf_finish(struct sched_bpf *sched);
