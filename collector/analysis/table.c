// Every analysis, in the order of the outputs.
#include "collector/analysis/analysis.h"

// clang-format off
#define ANALYSES(X) \
	X(time) \
	X(gc) \
	X(exceptions) \
	X(allocations) \
	X(contention) \
	X(events) \
	X(cpu) \
	X(jit) \
	X(threads) \
	X(requests) \
	X(memory) \
	X(heap)
#define DECLARE(name) extern const struct analysis name##_analysis;
#define LIST(name) &name##_analysis,

ANALYSES(DECLARE)
const struct analysis *const analysis_table[] = { ANALYSES(LIST) NULL };
// clang-format on

_Static_assert(ARRAY_SIZE(analysis_table) <= MAX_ANALYSES, "MAX_ANALYSES is too small");
