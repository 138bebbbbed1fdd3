// The conditions `memory` and `process_exit`: their settings, their tests, and their words.
#pragma once

#include "collector/agent/config/setting.h"
#include "collector/base/json.h"
#include "collector/record/builtin.h"

// One of the two is 0.
struct memory_bound {
	double percent; // Of the limit.
	uint64_t resident;
};

// What the GC's heap had resident at the last look, and its own limit or 0.
struct heap_use {
	uint64_t used, limit;
};

enum oom_choice {
	OOM_UNSAID,
	OOM_WANTED, // Beside the signals.
	OOM_UNWANTED,
};

// All zeros takes every exit.
struct exit_choice {
	enum oom_choice oom;
	uint64_t signals; // Signal n is bit n - 1.
};

setting_reader setting_memory_bound; // struct memory_bound
setting_reader setting_oom_choice; // enum oom_choice
setting_reader setting_signal; // Adds to `signals`.

bool memory_is_above(const struct memory_bound *bound, const struct memory_reading *reading,
		     struct heap_use heap);
// `status` is NULL if the trace does not say how the process ended.
bool exit_is_chosen(const struct exit_choice *choice, const struct exit_status *status);

void memory_append_cause(struct buffer *out, const struct memory_reading *reading,
			 struct heap_use heap);
void exit_append_cause(struct buffer *out, const struct exit_status *status); // Accepts NULL.
void memory_put_cause(struct json *json, const struct memory_reading *reading);
