// All that comes from the kernel: the life cycle of the targets, scheduling, CPU samples and
// tracepoints. It runs whatever the privileges, and says in one line what it had to leave out.
#pragma once

#include "collector/source/source.h"

// Refuses tracepoints that do not exist or cannot be read. Starts nothing.
struct error *kernel_source_check(const struct recording_config *config);
// Once it has returned, a launched command may run.
struct error *kernel_source_start(const struct source_context *context, struct source **out);

// Takes every thread's stack, if the configuration asks for those, and waits so long for that.
void kernel_source_look_at_threads(struct source *source, uint64_t patience_ns);
void kernel_source_flush_stacks(struct source *source); // As stack_stage_flush.

// What was obtained, which may be less than was asked for.
enum scheduling_detail kernel_source_scheduling(struct source *source);
uint64_t kernel_source_sample_period_ns(struct source *source); // 0 without CPU samples.
