// The findings of a stretch of a trace, and nothing else, in little memory.
#pragma once

#include "collector/analysis/analysis.h"

struct profile_filter;

struct review {
	struct sink *analyses; // Feed it. Once it has finished, the findings are there, unranked.
	struct profile *profile;
	struct finding_list findings;
};

// From that time on, which may be 0. The trace must outlive it.
struct review *review_create(struct trace *trace, uint64_t from_ns);
// Of what the filter lets through, and of one analysis. Either may be NULL.
struct review *review_create_for(struct trace *trace, const struct profile_filter *filter,
				 const struct analysis *only);
void review_destroy(struct review *review); // Accepts NULL.
