#include "collector/output/memory/review.h"

const struct memory_state *memory_review_conclude(struct review *review)
{
	finding_list_rank(&review->findings);
	return memory_of(review->analyses);
}

static bool is_about(const struct review *review, const struct process_memory *memory,
		     const struct finding *finding)
{
	return finding->serial == review->profile->processes.items[memory->process].serial;
}

void memory_review_put_json(struct json *json, const char *key, const struct review *review,
			    const struct process_memory *memory, bool growth)
{
	json_open(json, key, '{');
	memory_put_members(json, review->profile, memory, growth);
	json_for_each(json, "findings", finding, &review->findings)
		if (is_about(review, memory, finding))
			finding_put_json(json, NULL, finding);
	json_close(json, "}");
}

void memory_review_print(const struct terminal *terminal, const struct review *review,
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
