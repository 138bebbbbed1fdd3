// Tells the BPF programs how much to record of each process. Any thread. Without the programs it
// takes no order.
#pragma once

#include "collector/platform/targets.h"
#include "collector/record/builtin.h"

struct watches;
struct kernel_programs;

struct watches *watches_create(const struct recording_config *config, struct targets *targets);
void watches_destroy(struct watches *watches); // Accepts NULL.
// The programs must be taken away again, by NULL, before they are destroyed.
void watches_use(struct watches *watches, struct kernel_programs *programs);

bool watches_can_thin(struct watches *watches);
bool watches_can_thin_samples(struct watches *watches); // They may come from perf.
// The process has a runtime. The address of its flag is 0 until it has been found.
void watches_note_runtime(struct watches *watches, uint32_t pid, uint64_t flag_address);
bool watches_have_flag(struct watches *watches, uint32_t pid);

// `switches` is DETAIL_FULL, DETAIL_IN_PAUSES or DETAIL_LONG_WAITS. False if that cannot be done.
bool watches_set(struct watches *watches, uint32_t pid, enum detail_level switches,
		 uint32_t sample_stride);

// For a process that is thinned. Then only one sleep or wake-up in eight looks for a pause.
void watches_set_storm(struct watches *watches, uint32_t pid, bool in_storm);

uint64_t watches_bpf_ns(struct watches *watches); // The time that the programs have taken.
