// Follows the targets' processes, threads and mappings, on a thread of its own.
#pragma once

#include "collector/source/kernel/bpf.h"
#include "collector/source/source.h"

struct lifecycle;
struct stack_stage;

// `programs` may be NULL. Where perf is denied, /proc is watched instead, and *perf_error says why.
// Finish and destroy *out after a failure too.
struct error *lifecycle_start(const struct source_context *context,
			      const struct kernel_programs *programs, struct stack_stage *stage,
			      struct error **perf_error, struct lifecycle **out);
// The table of the BPF programs, or else one that is kept here.
const struct target_table *lifecycle_marks(const struct lifecycle *lifecycle);
// The marks are right for all that happened before this time. Any thread.
uint64_t lifecycle_marked_until(const struct lifecycle *lifecycle);
// Pushes the rest and closes its input. Both accept NULL.
void lifecycle_finish(struct lifecycle *lifecycle);
void lifecycle_destroy(struct lifecycle *lifecycle);
