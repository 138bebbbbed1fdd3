// The parts of an episode that `braid gc` and `braid requests` print alike.
#pragma once

#include "collector/analysis/episode.h"

#define EPISODE_INDENT "            "

void episode_append_stack(struct buffer *out, const struct culprit *culprit);
void episode_append_causes(struct buffer *out, const uint64_t causes_ns[CAUSE_COUNT],
			   uint64_t total_ns);
void episode_append_details(struct buffer *out, const struct episode *episode); // Causes, culprits.
void episode_append_process(struct buffer *out, const struct episode_process *process);
