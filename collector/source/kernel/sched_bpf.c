#include "collector/source/kernel/sched_bpf.h"

#include <bpf/libbpf.h>

#include "collector/platform/cpus.h"
#include "collector/platform/ticker.h"
#include "collector/source/kernel/fault_ends.h"
#include "collector/source/kernel/sched_records.h"

// No CPU switches faster, so a ring of n slots takes at least n times this to fill.
#define FASTEST_SWITCH_NS NS_PER_US
#define LONGEST_BRISK_ROUND_NS (64 * NS_PER_MS)
#define WANTED_FULL_PERCENT 15

_Static_assert((int)WAIT_RECLAIM == STALL_RECLAIM && (int)WAIT_COMPACTION == STALL_COMPACTION,
	       "the programs write enum stall_kind");

struct sched_bpf {
	struct kernel_programs *programs;
	const struct pace *pace;
	struct ticker ticker;
	struct sched_records records;
	struct kernel_input stalls;
	struct ring_buffer *stall_ring;
	struct fault_ends fault_ends;
	uint64_t switches_lost, stalls_lost, untracked; // Those that were reported.
	uint32_t smallest_ring; // Of the CPUs that were used so far.
	uint64_t last_round_ns;
};

static int push_stall(void *context, void *data, size_t size)
{
	struct sched_bpf *sched = context;
	if (size == sizeof(struct steal_event)) {
		const struct steal_event *stolen = data;
		merger_push_builtin(sched->stalls.input, RECORD_STEAL, stolen->time_ns, stolen->pid,
				    stolen->tid,
				    &(struct steal){ stolen->span_ns, stolen->duration_ns });
		return 0;
	}
	const struct stall_event *event = data;
	for (unsigned kind = 0; kind < WAIT_KINDS; kind++) {
		struct stall stall = { kind, event->span_ns, event->duration_ns[kind],
				       event->count[kind] };
		if (stall.duration_ns)
			merger_push_builtin(sched->stalls.input, RECORD_STALL, event->time_ns,
					    event->pid, event->tid, &stall);
	}
	return 0;
}

// Returns how full the ring was, in percent.
static uint64_t drain_cpu(struct sched_bpf *sched, unsigned cpu)
{
	struct cpu_state *state = &sched->programs->cpus[cpu];
	const uint32_t size = state->ring.count;
	const struct sched_slot *slots = sched->programs->slots + state->ring.first;
	uint64_t head = __atomic_load_n(&state->head, __ATOMIC_ACQUIRE), tail = state->tail;
	if (head == tail)
		return 0;
	for (uint64_t at = tail; at < head; at++)
		sched_records_push(&sched->records, &slots[at & (size - 1)], (uint16_t)cpu);
	__atomic_store_n(&state->tail, head, __ATOMIC_RELEASE);
	sched->smallest_ring = min_u64(sched->smallest_ring, size);
	return (head - tail) * 100 / size;
}

// Each wake-up costs as much as a hundred switches, so rounds are as far apart as the rings allow.
static uint64_t next_round_ns(const struct sched_bpf *sched, uint64_t elapsed_ns,
			      uint64_t full_percent)
{
	uint64_t safe_ns =
		min_u64(sched->smallest_ring * FASTEST_SWITCH_NS, LONGEST_BRISK_ROUND_NS);
	uint64_t longest_ns = max_u64(kernel_paced_round_ns(sched->pace, 0), safe_ns);
	if (full_percent >= 100)
		return KERNEL_BUSY_ROUND_NS;
	uint64_t fitting_ns =
		full_percent ? elapsed_ns * WANTED_FULL_PERCENT / full_percent : longest_ns;
	return min_u64(max_u64(fitting_ns, KERNEL_BUSY_ROUND_NS), longest_ns);
}

static uint64_t run_round(void *context)
{
	struct sched_bpf *sched = context;
	struct kernel_programs *programs = sched->programs;
	uint64_t now_ns = clock_now_ns(), fullest = 0, lost = 0;
	uint64_t longest_ns = fault_ends_tend(&sched->fault_ends, now_ns);
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++) {
		fullest = max_u64(fullest, drain_cpu(sched, cpu));
		lost += __atomic_load_n(&programs->cpus[cpu].lost, __ATOMIC_RELAXED);
	}
	uint64_t untracked = growth(&sched->untracked, *programs->untracked);
	if (untracked)
		merger_lose(sched->records.in.input, "too_many_threads", untracked,
			    sched->records.in.watermark_ns, clock_now_ns());
	kernel_input_publish(&sched->records.in, now_ns, growth(&sched->switches_lost, lost));

	int stall_count = ring_buffer__consume(sched->stall_ring);
	kernel_input_publish(&sched->stalls, now_ns,
			     growth(&sched->stalls_lost, *programs->stalls_lost));
	uint64_t stall_bytes =
		stall_count > 0 ? (uint64_t)stall_count * sizeof(struct stall_event) : 0;
	fullest = max_u64(fullest, stall_bytes * 100 / programs->stall_ring_size);
	return min_u64(next_round_ns(sched, growth(&sched->last_round_ns, now_ns), fullest),
		       longest_ns);
}

struct error *sched_bpf_start(const struct source_context *context,
			      struct kernel_programs *programs, struct sched_bpf **out)
{
	struct sched_bpf *sched = must_new(struct sched_bpf);
	sched->stall_ring = ring_buffer__new(programs->stall_ring_fd, push_stall, sched, NULL);
	if (!sched->stall_ring) {
		struct error *err = error_from_errno(errno, "mapping the ring of stalls");
		free(sched);
		return err;
	}
	sched->programs = programs;
	sched->pace = context->pace;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		sched->smallest_ring =
			max_u64(sched->smallest_ring, programs->cpus[cpu].ring.count);
	sched->last_round_ns = context->start_ns;
	sched->records.in = kernel_input_open(context, "sched", INPUT_ESSENTIAL);
	sched->stalls = kernel_input_open(context, "stalls", INPUT_ESSENTIAL);
	sched->ticker = (struct ticker){ .round = run_round, .context = sched, .ready_fd = -1 };
	sched->fault_ends.programs = programs;
	if (context->config->faults_in_pauses)
		sched->ticker.ready_fd = fault_ends_let_rest(&sched->fault_ends);
	struct error *err = ticker_start(&sched->ticker, "braid-sched");
	if (err)
		sched_bpf_finish(sched);
	else
		*out = sched;
	return err;
}

void sched_bpf_finish(struct sched_bpf *sched)
{
	if (!sched)
		return;
	ticker_stop(&sched->ticker);
	run_round(sched);
	sched_records_deinit(&sched->records);
	merger_close_input(sched->stalls.input);
	ring_buffer__free(sched->stall_ring);
	fault_ends_deinit(&sched->fault_ends);
	free(sched);
}
