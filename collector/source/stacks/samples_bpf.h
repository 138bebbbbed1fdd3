// Loads bpf/stacks.bpf.c, and reads what it captures.
#pragma once

#include "collector/record/config.h"
#include "collector/source/stacks/samples.h"

struct kernel_programs;
struct sample_programs;

// `epoll_fd` is made readable when the ring needs draining.
struct error *sample_programs_load(const struct recording_config *config,
				   const struct kernel_programs *shared, int epoll_fd,
				   struct sample_programs **out);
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

// Hands over at most a ringful. Returns the time of the last if there is more, else UINT64_MAX.
uint64_t sample_programs_drain(struct sample_programs *programs, struct sample_consumer *consumer);
