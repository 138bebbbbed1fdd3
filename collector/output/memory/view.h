// The memory analysis as JSON and as text. docs/memory.md describes both.
#pragma once

#include "collector/analysis/memory/memory.h"
#include "collector/output/text/terminal.h"

// One method's part in one owner's growth.
struct grower {
	unsigned owner;
	uint32_t site;
	uint32_t stack, thread; // Its heaviest.
	uint64_t bytes;
	const char *name; // Of the site.
};

struct grower_list {
	struct grower *items;
	size_t count, capacity;
};

// The largest first. Release it with array_deinit.
struct grower_list memory_rank_growers(const struct profile *profile, uint32_t process,
				       size_t most);

// The members of a process's object. Without `growth` that key is null.
void memory_put_members(struct json *json, const struct profile *profile,
			const struct process_memory *memory, bool growth);
void memory_put_list(struct json *json, const char *key,
		     const struct memory_state *state); // If any.
void exit_status_put_members(struct json *json, const struct exit_status *status);

void memory_print(const struct terminal *terminal, const struct profile *profile,
		  const struct process_memory *memory, bool growth);
// This and memory_put_list accept NULL.
void memory_print_brief(const struct terminal *terminal, const struct memory_state *state);
