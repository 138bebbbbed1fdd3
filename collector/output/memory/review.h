// Runs the memory analysis alone, with its findings.
#pragma once

#include "collector/output/memory/view.h"

struct memory_review {
	struct sink *analyses; // Feed it, and finish it.
	struct profile *profile;
	struct finding_list findings;
};

// The filter may be NULL. It and the trace must outlive the review.
struct memory_review *memory_review_create(struct trace *trace,
					   const struct profile_filter *filter);
void memory_review_destroy(struct memory_review *review); // Accepts NULL.
const struct memory_state *
memory_review_conclude(struct memory_review *review); // After the finish.

// One process, with its findings.
void memory_review_put_json(struct json *json, const char *key, const struct memory_review *review,
			    const struct process_memory *memory, bool growth);
void memory_review_print(const struct terminal *terminal, const struct memory_review *review,
			 const struct process_memory *memory, bool growth);
