// Findings about the CPU: a path that takes most of it, and a quota or others that withhold it.
#pragma once

#include "collector/analysis/profile/draft.h"

enum {
	FINDING_THROTTLED,
	FINDING_STARVED,
	FINDING_HOT,
	FINDING_HAND_OFFS,
};

extern const struct finding_type cpu_findings[];

#define RIVAL_COUNT 16

// What was withheld from one process.
struct shortage {
	uint64_t throttled_ns, throttled_until_ns; // In which any thread was.
	uint64_t quota_us, period_us;
	char *cgroup;
	uint64_t taken_ns; // Of CPUs that others held while one of its threads waited there.
	struct taker {
		char *name;
		uint64_t ns;
	} rivals[RIVAL_COUNT];
};

void judge_shortage(const struct analysis_context *context, uint32_t process,
		    const struct shortage *shortage);
void judge_hand_offs(const struct analysis_context *context, uint32_t process);
void judge_heat(const struct analysis_context *context, uint32_t process);
