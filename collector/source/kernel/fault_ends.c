#include "collector/source/kernel/fault_ends.h"

#include <bpf/libbpf.h>

#include "collector/platform/cpus.h"

// Fewer cost others less than a tenth of a percent of a core, and waking misses a few.
#define MANY_FAULTS_A_SECOND 2000
#define COUNTING_NS (20 * NS_PER_MS)

static int ignore(void *context, void *data, size_t size)
{
	return 0;
}

int fault_ends_let_rest(struct fault_ends *ends)
{
	if (ends->programs->fault_ends)
		ends->bell = ring_buffer__new(ends->programs->bell_ring_fd, ignore, NULL, NULL);
	return ends->bell ? ends->programs->bell_ring_fd : -1;
}

static bool only_others_fault(struct fault_ends *ends, uint64_t now_ns)
{
	uint32_t timed = 0, others = 0;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++) {
		timed += __atomic_load_n(&ends->programs->cpus[cpu].timed_faults, __ATOMIC_RELAXED);
		others +=
			__atomic_load_n(&ends->programs->cpus[cpu].other_faults, __ATOMIC_RELAXED);
	}
	uint64_t elapsed_ns = now_ns - ends->counted_ns;
	uint64_t own = timed - ends->timed, foreign = others - ends->others;
	ends->timed = timed;
	ends->others = others;
	ends->counted_ns = now_ns;
	// Pauses that fault, one after another, must not keep the events on for everybody.
	return foreign > own && foreign * NS_PER_S / elapsed_ns > MANY_FAULTS_A_SECOND;
}

uint64_t fault_ends_tend(struct fault_ends *ends, uint64_t now_ns)
{
	struct kernel_programs *programs = ends->programs;
	uint64_t wait_ns = UINT64_MAX;
	if (!programs->fault_ends)
		return wait_ns;
	if (ends->bell)
		ring_buffer__consume(ends->bell);
	if (ends->resting && !*programs->fault_ends_rest) {
		perf_group_enable(programs->fault_ends);
		ends->resting = false;
		only_others_fault(ends, now_ns);
		wait_ns = COUNTING_NS;
	} else if (ends->bell && !ends->resting && now_ns > ends->counted_ns + COUNTING_NS / 2 &&
		   only_others_fault(ends, now_ns)) {
		ends->resting = *programs->fault_ends_rest = true;
		perf_group_disable(programs->fault_ends);
	}
	perf_group_follow_cpus(programs->fault_ends, now_ns);
	if (programs->fault_starts)
		perf_group_follow_cpus(programs->fault_starts, now_ns);
	return wait_ns;
}

void fault_ends_deinit(struct fault_ends *ends)
{
	ring_buffer__free(ends->bell);
}
