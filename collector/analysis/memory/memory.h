// Who owns each process's resident memory, who is growing, and how near a limit is.
#pragma once

#include "collector/analysis/analysis.h"
#include "collector/analysis/memory/trend.h"
#include "collector/analysis/profile/sites.h"
#include "collector/clr/counters.h"

extern const struct analysis memory_analysis;

// Of the measure "growth", for pages that were touched after a killed process's last look.
#define OWNER_UNKNOWN OWNER_COUNT

struct owner_words {
	const char *name; // In JSON and /metrics.
	const char *title;
};

extern const struct owner_words owner_words[OWNER_COUNT + 1];

#define GENERATION_COUNT 5 // With those of large and of pinned objects.
extern const char *const generation_names[GENERATION_COUNT];

// As of the end of a collection.
struct heap_sizes {
	uint64_t time_ns; // 0 if none is known.
	bool free_known, free_by_generation;
	uint64_t sizes[GENERATION_COUNT], free[GENERATION_COUNT]; // A size includes what is free.
	uint64_t size_in_all, free_in_all;
};

struct heap_history {
	struct heap_sizes latest, next;
	uint32_t depth; // Of the collection that is ending.
	struct trend occupied; // After each collection: live objects, and garbage that it left.
	uint64_t least_occupied;
	// By how much the last full collection left more than the smallest heap before it.
	uint64_t proven_growth, full_collections, live_after_full;
	unsigned counters_seen; // A bit for each of HEAP_COUNTERS.
	double free_percent;
};

struct process_memory {
	uint32_t process; // In the profile.
	uint64_t start_ns; // Of its program; 0 if unknown.
	uint64_t first_ns, last_ns; // Of the readings that had owners; 0 if none had.
	struct memory_reading first, last;
	struct memory_reading latest; // With or without owners.
	char *limit_cgroup; // The latest reading's.
	struct trend owners[OWNER_COUNT];
	struct heap_history heap;
	struct map touches; // By address.
	struct map releases; // How many touches of each stack were given back.
	bool has_touches, ended;
	struct exit_status end;
};

// The state of the analysis. It is complete once the run has finished.
struct memory_state {
	const struct analysis_context *context;
	ARRAY(struct process_memory *) processes;
	struct map by_serial;
	size_t touch_count;
	struct counter_selection counters;
	struct counter_series series;
};

static inline const struct memory_state *memory_of(struct sink *analyses)
{
	return analyses_state_of(analyses, &memory_analysis);
}

// They tell the heap's sizes without waiting for a collection.
#define HEAP_COUNTERS                                                                       \
	"EventCounters\\System.Runtime[gen-0-size,gen-1-size,gen-2-size,loh-size,poh-size," \
	"gc-fragmentation]"
bool heap_has_all_counters(const struct heap_history *heap);

static inline int64_t owner_growth(const struct process_memory *memory, enum memory_owner owner)
{
	return (int64_t)(memory->last.owners[owner] - memory->first.owners[owner]);
}

// "the limit of 512 MiB on /shop/cart", or "the machine's 16 GiB".
void memory_say_limit(struct buffer *out, const struct memory_reading *reading);
struct short_text memory_signal_name(uint64_t signal); // "SIGSEGV"

// The stacks that touched an owner's new memory. False if there are none.
bool memory_select_growth(const struct profile *profile, uint32_t process, unsigned owner,
			  struct selection *selection);
// The shared library that a stack's site had called, other than libc and the runtime's; or NULL.
const char *memory_library_of(const struct profile *profile, uint32_t stack);
