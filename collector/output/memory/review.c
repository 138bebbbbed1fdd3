#include "collector/output/memory/review.h"

#define MAX_STACKS 100000 // Some 20 MiB, with their frames and weights.

static void add_finding(void *taker, const struct finding *finding)
{
	finding_list_add(&((struct memory_review *)taker)->findings, finding);
}

struct memory_review *memory_review_create(struct trace *trace, const struct profile_filter *filter)
{
	struct memory_review *review =
		must_make(struct memory_review, .profile = profile_create(trace, filter));
	review->profile->max_stacks = MAX_STACKS;
	review->analyses = analyses_create(&(struct analysis_context){ .trace = trace,
								       .only = &memory_analysis,
								       .profile = review->profile,
								       .on_finding = add_finding,
								       .taker = review });
	return review;
}

void memory_review_destroy(struct memory_review *review)
{
	if (!review)
		return;
	sink_destroy(review->analyses);
	profile_destroy(review->profile);
	finding_list_deinit(&review->findings);
	free(review);
}

const struct memory_state *memory_review_conclude(struct memory_review *review)
{
	finding_list_rank(&review->findings);
	return memory_of(review->analyses);
}

static bool is_about(const struct memory_review *review, const struct process_memory *memory,
		     const struct finding *finding)
{
	return finding->serial == review->profile->processes.items[memory->process].serial;
}

void memory_review_put_json(struct json *json, const char *key, const struct memory_review *review,
			    const struct process_memory *memory, bool growth)
{
	json_open(json, key, '{');
	memory_put_members(json, review->profile, memory, growth);
	json_for_each(json, "findings", finding, &review->findings)
		if (is_about(review, memory, finding))
			finding_put_json(json, NULL, finding);
	json_close(json, "}");
}

void memory_review_print(const struct terminal *terminal, const struct memory_review *review,
			 const struct process_memory *memory, bool growth)
{
	memory_print(terminal, review->profile, memory, growth);
	array_for_each(finding, &review->findings) {
		if (!is_about(review, memory, finding))
			continue;
		fprintf(terminal->out, "\n%s: %s\n", severity_names[finding->severity],
			finding->type->id);
		terminal_wrap(terminal, "   ", finding->sentence);
		terminal_wrap(terminal, "   -> ", finding->advice);
	}
}
