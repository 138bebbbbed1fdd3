#include "collector/base/clock.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "collector/base/text.h"

static int64_t own_offset_ns;

static int64_t read_offset_ns(const char *path)
{
	static const char key[] = "monotonic";
	scoped_file FILE *file = fopen(path, "re");
	char line[128];
	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		char *rest;
		int64_t seconds = strtoll(line + strlen(key), &rest, 10);
		return seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
	}
	return 0;
}

static void read_own_offset(void)
{
	own_offset_ns = read_offset_ns("/proc/self/timens_offsets");
}

static uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_own_offset);
	return read_clock_ns(CLOCK_MONOTONIC) - (uint64_t)own_offset_ns;
}

uint64_t clock_unix_ns(void)
{
	return read_clock_ns(CLOCK_REALTIME);
}

uint64_t clock_thread_cpu_ns(void)
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int64_t clock_namespace_offset_ns(uint32_t pid)
{
	return read_offset_ns(text_format("/proc/%u/timens_offsets", pid).text);
}

int clock_ms_until(uint64_t deadline_ns)
{
	uint64_t left_ns = min_u64(sub_or_zero(deadline_ns, clock_now_ns()), INT_MAX * NS_PER_MS);
	return (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS);
}

void clock_sleep_ns(uint64_t duration_ns)
{
	struct timespec left = { (time_t)(duration_ns / NS_PER_S), (long)(duration_ns % NS_PER_S) };
	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		continue;
}

uint64_t clock_process_cpu_ns(uint32_t pid)
{
	clockid_t clock;
	struct timespec used = { 0 };
	if (!clock_getcpuclockid((pid_t)pid, &clock))
		clock_gettime(clock, &used);
	return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}
