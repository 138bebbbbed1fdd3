#include "collector/platform/perf/group.h"

#include <sys/ioctl.h>

#include "collector/base/memory.h"
#include "collector/platform/cpus.h"

#define CHECK_INTERVAL_NS (200 * NS_PER_MS)
// A suspend of the machine takes CPUs offline and tells nobody.
#define UNPROMPTED_CHECK_INTERVAL_NS (10 * NS_PER_S)
// An event that stopped after one check still shows a gain at the next.
#define CHECKS_IN_A_ROW 2
#define COMMON_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)
#define COMMON_SIZE 24
#define LARGE_RECORD_SIZE (10 * KIB) // A tracepoint's limit of 8 KiB, and its stack.
#define FORMAT_LOST (1u << 4) // PERF_FORMAT_LOST, from Linux 6.0.

struct reading {
	uint64_t count, enabled_ns, lost;
};

struct cpu_events {
	struct perf_ring ring;
	int *fds; // NULL while the CPU is offline.
	uint64_t enabled_ns;
	uint64_t reported_lost, lost; // By records in the ring, and by any means.
};

struct perf_group {
	struct perf_group_options options;
	struct perf_event_attr *events;
	struct cpu_events *cpus;
	unsigned cpu_count;
	uint64_t next_check_ns, next_unprompted_ns, hotplug_count, lost;
	unsigned checks_left;
	bool disabled;
};

struct drain {
	struct perf_group *group;
	struct cpu_events *cpu;
	perf_item_handler *handle;
	void *context;
};

static struct reading read_event(int fd)
{
	struct reading reading = { 0 };
	return read(fd, &reading, sizeof(reading)) > 0 ? reading : (struct reading){ 0 };
}

static void raise_lost(struct perf_group *group, struct cpu_events *cpu, uint64_t total)
{
	group->lost += sub_or_zero(total, cpu->lost);
	cpu->lost = max_u64(total, cpu->lost);
}

// The kernel reports a loss in the ring only once something else fits, which may be never.
static void count_unreported(struct perf_group *group, struct cpu_events *cpu)
{
	uint64_t total = 0;
	for (size_t i = 0; cpu->fds && i < group->options.event_count; i++)
		total += read_event(cpu->fds[i]).lost;
	raise_lost(group, cpu, total);
}

static void close_cpu(struct perf_group *group, struct cpu_events *cpu)
{
	for (size_t i = cpu->ring.page ? 1 : 0; cpu->fds && i < group->options.event_count; i++)
		close_fd(&cpu->fds[i]);
	perf_ring_close(&cpu->ring);
	free(cpu->fds);
	*cpu = (struct cpu_events){ 0 };
}

static struct error *open_event(struct perf_group *group, unsigned number, size_t index)
{
	const struct perf_group_options *options = &group->options;
	struct cpu_events *cpu = &group->cpus[number];
	int pid = options->launched_pid ? (int)options->launched_pid : -1, *fd = &cpu->fds[index];
	if (options->ring_size && index == 0) {
		TRY(perf_ring_open(&cpu->ring, group->events, pid, (int)number,
				   options->ring_size));
		*fd = cpu->ring.fd;
	} else if ((*fd = perf_open(&group->events[index], pid, (int)number)) < 0) {
		return error_from_errno(errno, "opening a perf event");
	} else if (options->ring_size) {
		TRY(perf_ring_share(&cpu->ring, *fd));
	}
	if (options->program_fds && ioctl(*fd, PERF_EVENT_IOC_SET_BPF, options->program_fds[index]))
		return error_from_errno(errno, "attaching a program to a perf event");
	return NULL;
}

// Leaves an offline CPU closed.
static struct error *open_cpu(struct perf_group *group, unsigned number)
{
	struct cpu_events *cpu = &group->cpus[number];
	size_t count = group->options.event_count;
	cpu->fds = must_new_array(int, count);
	memset(cpu->fds, -1, count * sizeof(int));
	struct error *err = NULL;
	for (size_t i = 0; !err && i < count; i++)
		err = open_event(group, number, i);
	for (size_t i = 0; !err && !group->options.launched_pid && i < count; i++)
		ioctl(cpu->fds[i], PERF_EVENT_IOC_ENABLE, 0);
	if (err)
		close_cpu(group, cpu);
	if (err && err->code == ENODEV)
		error_free(take_ptr(&err));
	return err;
}

static struct error *open_cpus(struct perf_group *group, uint64_t read_format)
{
	for (size_t i = 0; i < group->options.event_count; i++) {
		struct perf_event_attr *event = &group->events[i];
		*event = group->options.events[i];
		// Not without a ring: the kernel would gather them for BPF, which needs none.
		event->sample_type |= group->options.ring_size ? COMMON_FIELDS : 0;
		event->sample_id_all = event->disabled = 1;
		event->inherit = event->enable_on_exec = group->options.launched_pid != 0;
		event->read_format = read_format;
	}
	for (unsigned cpu = 0; cpu < group->cpu_count; cpu++)
		TRY(open_cpu(group, cpu));
	return NULL;
}

struct error *perf_group_open(const struct perf_group_options *options, struct perf_group **out)
{
	struct perf_group *group = must_make(struct perf_group, .options = *options);
	group->events = must_new_array(struct perf_event_attr, options->event_count);
	group->cpu_count = cpu_possible_count();
	group->cpus = must_new_array(struct cpu_events, group->cpu_count);
	struct error *err = open_cpus(group, PERF_FORMAT_TOTAL_TIME_ENABLED | FORMAT_LOST);
	if (err && err->code == EINVAL && !group->cpus[0].fds) {
		error_free(err);
		err = open_cpus(group, PERF_FORMAT_TOTAL_TIME_ENABLED);
	}
	group->options.events = NULL;
	if (err)
		perf_group_close(group);
	else
		*out = group;
	return err;
}

void perf_group_close(struct perf_group *group)
{
	if (!group)
		return;
	for (unsigned cpu = 0; cpu < group->cpu_count; cpu++)
		close_cpu(group, &group->cpus[cpu]);
	free_all(group->cpus, group->events, group);
}

static void set_disabled(struct perf_group *group, bool disabled)
{
	group->disabled = disabled;
	for (unsigned cpu = 0; cpu < group->cpu_count; cpu++)
		for (size_t i = 0; group->cpus[cpu].fds && i < group->options.event_count; i++)
			ioctl(group->cpus[cpu].fds[i],
			      disabled ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
}

void perf_group_disable(struct perf_group *group)
{
	set_disabled(group, true);
}

void perf_group_enable(struct perf_group *group)
{
	set_disabled(group, false);
}

void perf_group_set_period(struct perf_group *group, uint64_t period)
{
	for (size_t i = 0; i < group->options.event_count; i++) {
		group->events[i].sample_period = period;
		for (unsigned cpu = 0; cpu < group->cpu_count; cpu++)
			if (group->cpus[cpu].fds)
				ioctl(group->cpus[cpu].fds[i], PERF_EVENT_IOC_PERIOD, &period);
	}
}

static void take_record(void *context, const struct perf_event_header *header, struct cursor *body)
{
	struct drain *drain = context;
	if (header->type == PERF_RECORD_LOST) {
		cursor_le64(body);
		drain->cpu->reported_lost += cursor_le64(body);
		raise_lost(drain->group, drain->cpu, drain->cpu->reported_lost);
		return;
	}
	size_t rest_size = sub_or_zero(body->size, COMMON_SIZE);
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	struct span rest = cursor_span(body, is_sample ? 0 : rest_size);
	struct perf_item item = { .type = header->type, .misc = header->misc };
	item.pid = cursor_le32(body);
	item.tid = cursor_le32(body);
	item.time_ns = cursor_le64(body);
	item.cpu = (uint16_t)cursor_le64(body);
	if (is_sample)
		rest = cursor_span(body, rest_size);
	if (!body->failed)
		drain->handle(drain->context, &item, rest);
}

unsigned perf_group_drain(struct perf_group *group, perf_item_handler *handle, void *context)
{
	uint64_t percent = 0;
	for (struct cpu_events *cpu = group->cpus; cpu < group->cpus + group->cpu_count; cpu++) {
		struct drain drain = { group, cpu, handle, context };
		size_t used = perf_ring_drain(&cpu->ring, take_record, &drain);
		// A nearly full ring may have dropped records. Ask now, to date the loss rightly.
		if (used && used + LARGE_RECORD_SIZE > cpu->ring.size)
			count_unreported(group, cpu);
		percent = max_u64(percent, used ? used * 100 / cpu->ring.size : 0);
	}
	return (unsigned)percent;
}

uint64_t perf_group_take_lost(struct perf_group *group)
{
	for (unsigned cpu = 0; group->disabled && cpu < group->cpu_count; cpu++)
		count_unreported(group, &group->cpus[cpu]);
	uint64_t lost = group->lost;
	group->lost = 0;
	return lost;
}

// The kernel turns a CPU's events off when it goes offline, and leaves them so. Their enabled
// time then stands still, even if the CPU is back already.
static bool is_running(struct cpu_events *cpu)
{
	uint64_t before_ns = cpu->enabled_ns;
	cpu->enabled_ns = cpu->fds ? read_event(cpu->fds[0]).enabled_ns : 0;
	return cpu->enabled_ns > before_ns;
}

// Reading an event interrupts its CPU, so that is done only with a reason.
static bool check_is_due(struct perf_group *group, uint64_t now_ns)
{
	if (now_ns < group->next_check_ns)
		return false;
	group->next_check_ns = now_ns + CHECK_INTERVAL_NS;
	uint64_t count = cpu_hotplug_count();
	if (!count || count != group->hotplug_count || now_ns >= group->next_unprompted_ns) {
		group->hotplug_count = count;
		group->next_unprompted_ns = now_ns + UNPROMPTED_CHECK_INTERVAL_NS;
		group->checks_left = CHECKS_IN_A_ROW;
	}
	return group->checks_left;
}

bool perf_group_follow_cpus(struct perf_group *group, uint64_t now_ns)
{
	// Events that follow a process outlast a CPU's absence.
	if (group->options.launched_pid || group->disabled || !check_is_due(group, now_ns))
		return false;
	group->checks_left--;
	scoped_free bool *online = must_new_array(bool, group->cpu_count);
	cpu_read_online(online);
	bool reopened = false;
	for (unsigned number = 0; number < group->cpu_count; number++) {
		struct cpu_events *cpu = &group->cpus[number];
		if (!online[number] || is_running(cpu))
			continue;
		count_unreported(group, cpu);
		close_cpu(group, cpu);
		error_free(open_cpu(group, number));
		group->checks_left = CHECKS_IN_A_ROW; // To try again, or to see it run.
		reopened |= cpu->fds != NULL;
	}
	return reopened;
}
