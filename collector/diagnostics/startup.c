#include "collector/diagnostics/startup.h"

#include <inttypes.h>
#include <time.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/diagnostics/discovery.h"
#include "collector/platform/procfs.h"

// A starting program loads or compiles code all the time.
#define QUIET_NS (500 * NS_PER_MS)
#define PATIENT_QUIET_NS (1500 * NS_PER_MS)
#define PATIENT_LEAST_NS (5 * NS_PER_S)
// Some never stop compiling.
#define MOST_CPU_NS (20 * NS_PER_S)
#define YOUNG_NS (5 * NS_PER_S)
#define UNREMARKABLE_WAIT_NS (2 * NS_PER_S)

bool startup_judge(struct startup_watch *watch, const struct startup_look *look)
{
	uint64_t interval_ns =
		watch->patient ? STARTUP_PATIENT_LOOK_INTERVAL_NS : STARTUP_LOOK_INTERVAL_NS;
	// A late look counts as two intervals at most: we do not know what it did meanwhile.
	uint64_t passed_ns =
		watch->looked_ns ? min_u64(look->time_ns - watch->looked_ns, 2 * interval_ns) : 0;
	if (!look->asleep)
		passed_ns = min_u64(passed_ns, sub_or_zero(look->cpu_ns, watch->cpu_ns));
	watch->own_ns += passed_ns;
	watch->quiet_ns = look->code_bytes == watch->code_bytes ? watch->quiet_ns + passed_ns : 0;
	watch->first_look_ns = watch->first_look_ns ?: look->time_ns;
	watch->looked_ns = look->time_ns;
	watch->cpu_ns = look->cpu_ns;
	watch->code_bytes = look->code_bytes;
	if (look->cpu_ns >= MOST_CPU_NS)
		return true;
	return watch->patient
		       ? watch->quiet_ns >= PATIENT_QUIET_NS && watch->own_ns >= PATIENT_LEAST_NS
		       : watch->quiet_ns >= QUIET_NS;
}

static bool read_cpu_time(uint32_t pid, uint64_t *cpu_ns)
{
	clockid_t clock;
	struct timespec used;
	if (!pid || clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return false;
	*cpu_ns = (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
	return true;
}

static bool all_threads_sleep(uint32_t pid)
{
	struct id_list tids = { 0 };
	scoped_buffer struct buffer text = { 0 };
	bool asleep = procfs_threads(pid, &tids);
	for (size_t i = 0; asleep && i < tids.count; i++) {
		struct process_stat thread;
		if (procfs_read(&text, "/proc/%" PRIu32 "/task/%" PRIu32 "/stat", pid,
				tids.items[i]) &&
		    procfs_parse_stat(buffer_text(&text), &thread))
			asleep = thread.state == 'S' || thread.state == 'Z';
	}
	array_deinit(&tids);
	return asleep;
}

bool startup_is_over(struct startup_watch *watch)
{
	struct process_stat stat;
	struct task_status status;
	struct startup_look look = { .time_ns = clock_now_ns() };
	if (!procfs_stat(watch->pid, &stat) || stat.dead || !procfs_status(watch->pid, &status) ||
	    !read_cpu_time(watch->pid, &look.cpu_ns))
		return true;
	look.code_bytes = status.library_bytes;
	// The threads of a frozen cgroup seem to sleep.
	look.asleep = look.cpu_ns < MOST_CPU_NS && all_threads_sleep(watch->pid) &&
		      !process_is_halted(watch->pid);
	return startup_judge(watch, &look);
}

void startup_explain_wait(struct startup_watch *watch)
{
	struct process_stat stat;
	if (watch->explained || !procfs_stat(watch->pid, &stat) ||
	    (watch->looked_ns > procfs_start_ns(stat.start_ticks) + YOUNG_NS &&
	     watch->looked_ns < watch->first_look_ns + UNREMARKABLE_WAIT_NS))
		return;
	watch->explained = true;
	log_info("pid %" PRIu32 " may still be starting; its counters are turned on after that, "
		 "since they could deadlock it now",
		 watch->pid);
}
