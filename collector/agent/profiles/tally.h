// One profile in the making, from the records of the standing recording: its stacks, who may be
// shown in it, and what it lacks. The pipeline's thread only, until it has finished.
#pragma once

#include "collector/agent/profiles/kind.h"
#include "collector/agent/rules/rule.h"
#include "collector/kubernetes/pods.h"
#include "collector/platform/targets.h"

// Past this many, new stacks are cut; past this size, records are counted and left out.
#define TALLY_MAX_STACKS 100000
#define TALLY_MAX_SIZE (24 * MIB)
#define TALLY_LINGER_NS (120 * NS_PER_S) // How long running totals keep a process that has ended.
// Keep these from a tally: it has no use for them, and the first two are most of all records.
#define TALLY_UNUSED_KINDS                                                                 \
	(BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_OTHER_SWITCH) | BIT(RECORD_THREAD_STACK) | \
	 BIT(RECORD_MANAGED_SAMPLE) | BIT(RECORD_TOTALS))

// All must outlive the tallies.
struct tally_setting {
	struct trace *trace;
	struct targets *targets; // Or NULL.
	struct pods *pods; // NULL unless pods are watched.
	const struct filter *only_pods; // Or NULL.
};

struct tally;

// Of the time up to `to_ns`; or with 0 for that, running totals.
struct tally *tally_create(const struct tally_setting *setting, enum scrape_kind kind,
			   uint64_t from_ns, uint64_t to_ns);
void tally_destroy(struct tally *tally); // Accepts NULL.
void tally_write(struct tally *tally, const struct record *record);
// Call it each time that the recording advances: a deleted pod cannot be looked up any more.
void tally_identify(struct tally *tally);
void tally_finish(struct tally *tally, uint64_t end_ns);
// Finishes running totals, and returns those that go on from there.
struct tally *tally_turn_over(struct tally *tally, uint64_t time_ns);

// Of a finished one, on any thread. `silent` has the runtimes that have no session now.
// Fails with the code ENODATA if the recording turns out to lack that kind of event.
struct error *tally_export(const struct tally *tally, const struct id_list *silent,
			   struct output_stream *stream);
