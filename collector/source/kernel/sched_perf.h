// Scheduling without BPF: perf reports every switch and wake-up of the machine, and a thread of
// ours keeps what bpf/sched/scheduling.h would have. It knows nothing of throttling or stalls.
#pragma once

#include "collector/source/kernel/lifecycle/lifecycle.h"

struct sched_perf;

struct error *sched_perf_start(const struct source_context *context,
			       const struct lifecycle *lifecycle, struct sched_perf **out);
// The first pushes the rest and closes its input; the second is slow. Both accept NULL.
void sched_perf_finish(struct sched_perf *sched);
void sched_perf_destroy(struct sched_perf *sched);
