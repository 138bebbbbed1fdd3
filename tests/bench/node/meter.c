#include "tests/bench/node/meter.h"

#include <signal.h>
#include <time.h>

#include "collector/base/clock.h"
#include "collector/platform/procfs.h"

#define LOOK_INTERVAL_NS (250 * NS_PER_US)

volatile enum stage meter_stage = STAGE_NONE;
static volatile unsigned looks[STAGE_COUNT + 1];
static timer_t timer;
static uint64_t began_ns;

static void look(int number)
{
	looks[meter_stage]++;
}

void meter_start(void)
{
	// Only this thread takes signals.
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
	struct timespec interval = { 0, LOOK_INTERVAL_NS };
	for (size_t i = 0; i < STAGE_COUNT; i++)
		looks[i] = i == STAGE_MERGER;
	if (signal(SIGPROF, look) == SIG_ERR || timer_create(CLOCK_MONOTONIC, &event, &timer) ||
	    timer_settime(timer, 0, &(struct itimerspec){ interval, interval }, NULL))
		abort();
	began_ns = clock_thread_cpu_ns();
}

void meter_stop(double ns[STAGE_COUNT])
{
	double spent_ns = (double)(clock_thread_cpu_ns() - began_ns), total = 0;
	timer_delete(timer);
	meter_stage = STAGE_NONE;
	for (size_t i = 0; i < STAGE_COUNT; i++)
		total += looks[i];
	for (size_t i = 0; i < STAGE_COUNT; i++)
		ns[i] += spent_ns * looks[i] / total;
}

uint64_t meter_children_cpu_ns(void)
{
	uint64_t total_ns = 0;
	struct id_list tids = { 0 };
	procfs_threads((uint32_t)getpid(), &tids);
	array_for_each(tid, &tids) {
		scoped_buffer struct buffer list = { 0 };
		if (!procfs_read(&list, "/proc/self/task/%u/children", *tid))
			abort();
		char *at = (char *)buffer_text(&list);
		for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10));) {
			clockid_t clock;
			struct timespec used;
			if (!clock_getcpuclockid(pid, &clock) && !clock_gettime(clock, &used))
				total_ns +=
					(uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
		}
	}
	array_deinit(&tids);
	return total_ns;
}

uint64_t meter_resident_bytes(void)
{
	scoped_buffer struct buffer statm = { 0 };
	if (!procfs_read(&statm, "/proc/self/statm"))
		abort();
	return strtoull(strchr(buffer_text(&statm), ' '), NULL, 10) * (uint64_t)getpagesize();
}
