#include "collector/platform/cpus.h"

#include <fcntl.h>
#include <pthread.h>

#include "collector/platform/procfs.h"

// Reads a list such as "0-3,8" into flags. Returns the highest number plus one, or 0.
static unsigned read_cpu_list(const char *name, bool *flags, unsigned flag_count)
{
	scoped_buffer struct buffer file = { 0 };
	if (!procfs_read(&file, "/sys/devices/system/cpu/%s", name))
		return 0;
	unsigned end = 0;
	for (char *at = (char *)buffer_text(&file); *at >= '0' && *at <= '9'; at += *at == ',') {
		unsigned first = (unsigned)strtoul(at, &at, 10);
		end = 1 + (*at == '-' ? (unsigned)strtoul(at + 1, &at, 10) : first);
		for (unsigned cpu = first; cpu < end && cpu < flag_count; cpu++)
			flags[cpu] = true;
	}
	return end;
}

static unsigned possible_count;

static void count_possible(void)
{
	possible_count =
		read_cpu_list("possible", NULL, 0) ?: (unsigned)sysconf(_SC_NPROCESSORS_CONF);
}

unsigned cpu_possible_count(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, count_possible);
	return possible_count;
}

void cpu_read_online(bool *online)
{
	memset(online, false, cpu_possible_count());
	if (!read_cpu_list("online", online, cpu_possible_count()))
		memset(online, true, cpu_possible_count());
}

static bool all_tick;

static void read_tickless(void)
{
	all_tick = !read_cpu_list("nohz_full", NULL, 0);
}

bool cpu_all_tick(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_tickless);
	return all_tick;
}

static int device_events_fd;

static void open_device_events(void)
{
	device_events_fd = open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
}

uint64_t cpu_hotplug_count(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_device_events);
	char text[24] = "";
	return pread(device_events_fd, text, sizeof(text) - 1, 0) > 0 ? strtoull(text, NULL, 10)
								      : 0;
}

unsigned cpu_online_count(void)
{
	return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
}
