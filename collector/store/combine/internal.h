// plan.c decides where each trace goes, match.c finds a foreign trace's process in one of ours,
// translate.c moves records over, and combine.c runs them.
#pragma once

#include "collector/store/combine/combine.h"
#include "collector/store/read/file.h"

#define MIRRORED_STACKS 65536

// The pids and tids of one PID namespace of one boot.
struct id_space {
	char *host;
	uint32_t number;
	struct map ids; // What they are in the combined trace.
};

enum alignment {
	ALIGNED_AS_REFERENCE,
	ALIGNED_BY_BOOT,
	ALIGNED_BY_WALL_CLOCK,
	ALIGNED_BY_OFFSET,
};

struct combine_input {
	struct combine_source source;
	struct trace_file *file;
	struct trace *trace;
	const struct record *head;

	const struct combine_input *machine; // The first input of the same boot.
	enum alignment alignment;
	int64_t shift_ns;
	uint64_t clock_uncertainty_ns; // Of its wall clock at the start; 0 until it has a reading.
	uint32_t first_cpu;
	struct id_space *space;
	// For a foreign trace whose process was found in one of ours: that space, and the ids
	// there.
	struct id_space *matched_space;
	struct map matched_ids;

	ARRAY(const struct schema *) schemas; // The combined trace's, by the index of its own.
	struct map mirrored; // What the combined model has of each process, by pid.
	uint32_t config_version;
};

struct combine {
	ARRAY(struct combine_input) inputs;
	struct combine_options options;
	const struct combine_input *reference; // Whose clock the combined trace has.
	struct trace trace;
	ARRAY(struct id_space *) spaces;
	struct map taken_ids;
	uint32_t spare_id;
	bool mixed_periods; // CPU samples of different periods have met.
	uint64_t mirrored_stacks[MIRRORED_STACKS];
	struct buffer payload, scratch;
};

struct error *combine_plan(struct combine *combine);
// Fills input->matched_ids, if `own` shows the process of the foreign `input`.
struct error *combine_match(struct combine_input *input, const struct combine_input *own);
// Hands the input's head to the sink, in the combined trace's terms.
struct error *combine_translate(struct combine *combine, struct combine_input *input,
				struct sink *sink);

static inline uint64_t combine_time(const struct combine_input *input, uint64_t time_ns)
{
	uint64_t shift = (uint64_t)input->shift_ns;
	return input->shift_ns < 0 ? sub_or_zero(time_ns, -shift) : time_ns + shift;
}
