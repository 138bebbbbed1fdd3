// Loads bpf/stacks.bpf.c, and reads what it captures.
#pragma once

#include "collector/source/stacks/samples.h"
#include "collector/source/stacks/sizing.h"

struct kernel_programs;
struct sample_programs;

// Each unwinder gets a ring, and its one of `epoll_fds` is made readable when that needs draining.
struct error *sample_programs_load(const struct recording_config *config,
				   const struct kernel_programs *shared, struct stack_sizing sizing,
				   const int *epoll_fds, struct sample_programs **out);
void sample_programs_destroy(struct sample_programs *programs); // Accepts NULL.

int sample_programs_sampler_fd(const struct sample_programs *programs); // For a perf event.
// From now on, submits the switches that the scheduler's program hands over.
struct error *sample_programs_take_switches(struct sample_programs *programs);
struct error *sample_programs_take_faults(struct sample_programs *programs);
struct error *sample_programs_take_touches(struct sample_programs *programs,
					   const struct recording_config *config);
void sample_programs_stop(struct sample_programs *programs); // Ends those.
// Takes the user stack at that tracepoint until the descriptor is closed; -1 if it cannot. Any
// thread.
int sample_programs_attach(const struct sample_programs *programs,
			   const struct nettrace_type *tracepoint);

// Follows the CPUs that come online, and adds the losses of all rings to the consumer's.
void sample_programs_tend(struct sample_programs *programs, struct sample_consumer *consumer);
// Hands over at most a ringful. Returns the time of the last if there is more, else UINT64_MAX.
// Each ring may have a thread of its own.
uint64_t sample_programs_drain(struct sample_programs *programs, unsigned index,
			       struct sample_consumer *consumer);
