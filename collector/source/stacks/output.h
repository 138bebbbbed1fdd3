// Unwinds raw samples, and pushes them to the merger as records. One for each thread that
// unwinds.
//
// Changes of mappings come by another way, and later. A sample is unwound at once all the same,
// which nearly always works. If it does not, a copy waits until those changes are complete.
#pragma once

#include "collector/source/source.h"
#include "collector/source/stacks/changes.h"
#include "collector/source/stacks/samples.h"

struct stack_output;

struct stack_output_options {
	struct change_feed *feed;
	unsigned reader; // Of the feed.
	struct rule_pool *rules; // Or NULL.
	unsigned cpus; // Whose samples it gets, for its budgets.
};

struct stack_output *stack_output_create(const struct source_context *context,
					 const struct stack_output_options *options);
void stack_output_destroy(struct stack_output *output); // Closes the merger's inputs.

// Takes in the changes of mappings, and unwinds the samples that were waiting for them.
void stack_output_catch_up(struct stack_output *output);
uint64_t stack_output_mapped_until(const struct stack_output *output); // As of that call.
void stack_output_take(struct stack_output *output, const struct raw_sample *sample);
// No sample before `drained_ns` is still to be taken. Reports and clears the consumer's losses.
void stack_output_publish(struct stack_output *output, uint64_t drained_ns,
			  struct sample_consumer *consumer);
