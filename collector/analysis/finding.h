// Something that is wrong with a process, and lists of such in the order of their importance.
#pragma once

#include "collector/base/json.h"
#include "collector/base/memory.h"

// What a trace has, of all that findings rest on.
enum recorded {
	RECORDED_MEMORY = 1 << 16,
	RECORDED_HEAP_SIZES = 1 << 17, // Memory, and collections beside it.
	RECORDED_CPU = 1 << 0,
	RECORDED_SWITCHES = 1 << 1,
	RECORDED_QUOTAS = 1 << 2,
	RECORDED_WAIT_STACKS = 1 << 3,
	RECORDED_THREAD_STACKS = 1 << 4,
	RECORDED_RUNTIME_SAMPLES = 1 << 5,
	RECORDED_GC = 1 << 6,
	RECORDED_EXCEPTIONS = 1 << 7,
	RECORDED_CONTENTION = 1 << 8,
	RECORDED_ALLOCATIONS = 1 << 9,
	RECORDED_JIT = 1 << 10,
	RECORDED_REQUESTS = 1 << 11,
	RECORDED_OPEN_WAITS = 1 << 12, // Thread stacks, and the switches that tell since when.
};

enum severity {
	SEVERITY_INFO,
	SEVERITY_WARNING,
	SEVERITY_CRITICAL,
};

extern const char *const severity_names[]; // Ends with NULL.

struct finding_type {
	const char *id;
	const char *subject; // In a list of what was checked.
	uint32_t needs; // Any one of these, of enum recorded.
	const char *preset; // Of --profile, which records that.
	const char *symptoms; // The ids of what it can cause, each followed by a space; or NULL.
	bool costly; // To record, so the agent does that only for a rule that names it.
};

struct finding {
	const struct finding_type *type;
	enum severity severity;
	double cost; // The share of the process's time that it takes, from 0 to 1.
	uint64_t serial; // Of the process.
	uint32_t pid;
	const char *process, *sentence, *advice;
	const char *evidence_json; // An object.
	const struct measure *measure; // Whose stacks gave its method, or NULL.
	bool own_cause; // Its evidence shows that no other finding explains it.
};

// It owns its findings' text.
struct finding_list {
	struct finding *items;
	size_t count, capacity;
};

void finding_list_add(struct finding_list *list, const struct finding *finding);
// By severity and cost. A cause takes the place of its foremost symptom, which then follows it.
void finding_list_rank(struct finding_list *list);
void finding_list_deinit(struct finding_list *list);
void finding_put_json(struct json *json, const char *key, const struct finding *finding);
