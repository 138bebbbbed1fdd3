// A review of the memory analysis alone: each process, with its findings.
#pragma once

#include "collector/output/memory/view.h"
#include "collector/output/review.h"

const struct memory_state *memory_review_conclude(struct review *review); // After the finish.

// One process, with its findings.
void memory_review_put_json(struct json *json, const char *key, const struct review *review,
			    const struct process_memory *memory, bool growth);
void memory_review_print(const struct terminal *terminal, const struct review *review,
			 const struct process_memory *memory, bool growth);
