#include "collector/output/review.h"

#include "collector/analysis/profile/profile.h"

#define MAX_STACKS 100000 // Some 20 MiB, with their frames and weights.

static void add_finding(void *review, const struct finding *finding)
{
	finding_list_add(&((struct review *)review)->findings, finding);
}

struct review *review_create_for(struct trace *trace, const struct profile_filter *filter,
				 const struct analysis *only)
{
	struct review *review = must_make(struct review, .profile = profile_create(trace, filter));
	review->profile->max_stacks = MAX_STACKS;
	review->analyses = analyses_create(&(struct analysis_context){ .trace = trace,
								       .only = only,
								       .prompt = true,
								       .profile = review->profile,
								       .on_finding = add_finding,
								       .taker = review });
	return review;
}

struct review *review_create(struct trace *trace, uint64_t from_ns)
{
	struct profile_filter filter = { .from_ns = sub_or_zero(from_ns, trace->start_ns) };
	return review_create_for(trace, &filter, NULL);
}

void review_destroy(struct review *review)
{
	if (!review)
		return;
	sink_destroy(review->analyses);
	profile_destroy(review->profile);
	finding_list_deinit(&review->findings);
	free(review);
}
