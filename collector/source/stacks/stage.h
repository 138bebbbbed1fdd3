// Takes CPU samples and the stacks of waits, faults and threads, and unwinds them on threads of
// its own, against each process's mappings as they were then. Raw stack bytes go no further than
// this. The kernel source starts and stops it, and tells it of processes and mappings.
#pragma once

#include "collector/source/source.h"

struct stack_stage;

// bpf/stacks.bpf.c shares their maps: each of its own that has the name of one of theirs is
// replaced by that one.
struct kernel_programs;

// Starts sampling if the configuration asks for it, and says in one line what is not to be had.
// `shared` is loaded and knows the targets, or is NULL without BPF. Without any stacks
// the stage still opens the files behind mappings, for the namer.
struct error *stack_stage_start(const struct source_context *context,
				const struct kernel_programs *shared, struct stack_stage **out);
// Whether the stage delivers the switches that the scheduler's program hands to it: see
// bpf/stacks.h. Until this is known to be true, that program must hand over none.
bool stack_stage_takes_switches(const struct stack_stage *stage);

uint64_t stack_stage_sample_period_ns(const struct stack_stage *stage); // 0 without CPU samples.

// Pushes a RECORD_LENDS_STACK where a target hits a tracepoint of --perf-events, until the
// descriptor is closed; -1 if it cannot. Call it before perf takes up the tracepoint, to come
// first.
int stack_stage_attach(const struct stack_stage *stage, const struct nettrace_type *tracepoint);
// Takes every thread's stack, if the configuration asks for those, and waits so long for that.
void stack_stage_look(struct stack_stage *stage, uint64_t patience_ns);
void stack_stage_flush(struct stack_stage *stage); // Waits until it has taken what is in its rings.

// These two come from one thread at a time, and do nothing slow.
// Copies RECORD_PROCESS, RECORD_PROCESS_EXIT and RECORD_MAPPING, also those of what existed
// before, and ignores the rest. Any order will do between two watermarks.
void stack_stage_feed(struct stack_stage *stage, const struct record *record);
// Everything before watermark_ns has been fed. Call it at least every 100 ms, and at once after
// feeding: a short-lived process's files are opened only then.
void stack_stage_publish(struct stack_stage *stage, uint64_t watermark_ns);

// Ends sampling. Stop handing over switches first.
void stack_stage_stop(struct stack_stage *stage);
// After the last feed: pushes the rest, closes its inputs and frees the stage. Accepts NULL.
void stack_stage_finish(struct stack_stage *stage);
