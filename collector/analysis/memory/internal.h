// What the parts of the memory analysis share.
#pragma once

#include "collector/analysis/memory/memory.h"

// heap.c
void heap_note_event(struct heap_history *heap, const struct record *record, uint32_t pointer_size);
void heap_note_counter(void *heap, const struct counter_value *counter);

// growth.c
extern const struct measure growth_measures[];
void growth_note_touch(struct memory_state *state, struct process_memory *memory,
		       const struct record *record);
void growth_add_to_profile(struct profile *profile, const struct process_memory *memory);

// findings.c
extern const struct finding_type memory_findings[];
void memory_judge(const struct analysis_context *context, const struct process_memory *memory);
