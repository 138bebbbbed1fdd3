// When to look at every thread, and at which processes'. One thread, unless said otherwise.
#pragma once

#include "collector/source/source.h"
#include "collector/source/stacks/thread_reader.h"

struct look_schedule;

// `shared` is NULL without BPF.
struct look_schedule *look_schedule_create(const struct source_context *context,
					   const struct kernel_programs *shared,
					   struct sample_consumer *consumer);
void look_schedule_destroy(struct look_schedule *schedule); // Accepts NULL.

// Any thread: asks for a look that begins from now on, and waits for the end of what was asked for.
void look_schedule_ask(struct look_schedule *schedule);
void look_schedule_await(struct look_schedule *schedule, uint64_t patience_ns);

// Does a few milliseconds of what is due. Returns whether more is.
bool look_schedule_run(struct look_schedule *schedule);
// Counts the threads that were not reached as lost.
void look_schedule_finish(struct look_schedule *schedule);
