#include "collector/platform/stillness.h"

#include <time.h>

#include "collector/platform/cpus.h"

// The kernel adds up all threads for each reading, so a busy process is asked only now and then.
#define MAX_SKIPS 16
// What clock_getcpuclockid gives, without its system call.
#define CPU_CLOCK_OF(pid) ((clockid_t)(~(pid) << 3 | 2))

// 0 if it may miss a run.
static uint64_t exact_cpu_ns(uint32_t pid)
{
	struct timespec used;
	if (!pid || !cpu_all_tick() || clock_gettime(CPU_CLOCK_OF(pid), &used) < 0)
		return 0;
	// A round number is the sign of a clock that only counts ticks, as in some sandboxes.
	return used.tv_nsec % NS_PER_US ? (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec
					: 0;
}

bool stillness_holds(struct stillness *stillness, uint32_t pid)
{
	if (stillness->skips) {
		stillness->skips--;
		return false;
	}
	uint64_t before_ns = stillness->cpu_ns;
	stillness->cpu_ns = exact_cpu_ns(pid);
	if (!before_ns)
		return false;
	if (stillness->cpu_ns == before_ns) {
		stillness->misses = 0;
		return true;
	}
	stillness->skips = (unsigned)min_u64(stillness->misses++, MAX_SKIPS);
	if (stillness->skips)
		stillness->cpu_ns = 0;
	return false;
}
