#include "collector/source/stacks/samples_clock.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/platform/cpus.h"
#include "collector/platform/perf/ring.h"

// perf takes this much room in the ring for every sample, however shallow the stack.
#define PERF_STACK_BYTES (48 * KIB)
#define MIN_RING_SIZE (256 * KIB)
#define MAX_RING_SIZE (4 * MIB)
#define RING_HOLDS_MS 64
#define CPU_CHECK_NS (400 * NS_PER_MS)

struct cpu_clock {
	int fd; // The ring's own, if there is one.
	struct perf_ring ring;
	uint64_t count, counted_ns; // Its last reading, in nanoseconds too.
};

struct sample_clock {
	struct sample_clock_options options;
	struct cpu_clock *cpus;
	uint64_t checked_ns;
	bool stopped, warned;
};

static struct perf_event_attr clock_attributes(const struct sample_clock_options *options)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = NS_PER_S / options->frequency_hz,
					 .exclude_idle = 1 };
}

static struct error *open_with_program(const struct sample_clock_options *options, int cpu,
				       struct cpu_clock *out)
{
	struct perf_event_attr attributes = clock_attributes(options);
	scoped_fd int fd = perf_open(&attributes, -1, cpu);
	if (fd < 0)
		return error_from_errno(errno, "opening a perf event");
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, options->program_fd))
		return error_from_errno(errno, "attaching the BPF program");
	out->fd = take_fd(&fd);
	return NULL;
}

static struct error *open_with_ring(const struct sample_clock_options *options, int cpu,
				    struct cpu_clock *out)
{
	struct perf_event_attr attributes = clock_attributes(options);
	attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
				 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = PERF_REGISTER_MASK;
	attributes.sample_stack_user = PERF_STACK_BYTES;
	attributes.exclude_callchain_user = 1;
	attributes.watermark = 1;

	size_t size = options->ring_size
			      ?: PERF_STACK_BYTES * options->frequency_hz * RING_HOLDS_MS / 1000;
	size = max_u64(options->ring_size ? size : min_u64(size, MAX_RING_SIZE), MIN_RING_SIZE);
	// A smaller ring may still fit under the limit on locked memory.
	for (;; size /= 2) {
		attributes.wakeup_watermark = size / 4;
		struct error *err = perf_ring_open(&out->ring, &attributes, -1, cpu, size);
		if (!err)
			break;
		if ((err->code != EPERM && err->code != ENOMEM) || size / 2 < MIN_RING_SIZE)
			return err;
		error_free(err);
	}
	out->fd = out->ring.fd;
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	epoll_ctl(options->epoll_fd, EPOLL_CTL_ADD, out->fd, &readable);
	return NULL;
}

static struct error *open_cpu(struct sample_clock *clock, unsigned cpu)
{
	struct error *err =
		clock->options.program_fd >= 0
			? open_with_program(&clock->options, (int)cpu, &clock->cpus[cpu])
			: open_with_ring(&clock->options, (int)cpu, &clock->cpus[cpu]);
	clock->cpus[cpu].counted_ns = clock_now_ns();
	if (err && err->code == ENODEV) {
		error_free(err);
		return NULL;
	}
	return error_wrap(err, "sampling CPU %u", cpu);
}

static void close_cpu(struct cpu_clock *cpu)
{
	if (cpu->ring.page)
		perf_ring_close(&cpu->ring);
	else
		close_fd(&cpu->fd);
	*cpu = (struct cpu_clock){ .fd = -1 };
}

static struct error *open_online_cpus(struct sample_clock *clock)
{
	scoped_free bool *online = must_new_array(bool, cpu_possible_count());
	cpu_read_online(online);
	for (unsigned cpu = clock->options.part; cpu < cpu_possible_count();
	     cpu += clock->options.parts)
		if (online[cpu] && clock->cpus[cpu].fd < 0)
			TRY(open_cpu(clock, cpu));
	return NULL;
}

struct error *sample_clock_start(const struct sample_clock_options *options,
				 struct sample_clock **out)
{
	struct sample_clock *clock =
		must_make(struct sample_clock, .options = *options, .checked_ns = clock_now_ns());
	clock->cpus = must_new_array(struct cpu_clock, cpu_possible_count());
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		clock->cpus[cpu].fd = -1;
	struct error *err = open_online_cpus(clock);
	if (err)
		sample_clock_destroy(clock);
	else
		*out = clock;
	return err;
}

void sample_clock_destroy(struct sample_clock *clock)
{
	if (!clock)
		return;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		close_cpu(&clock->cpus[cpu]);
	free_all(clock->cpus, clock);
}

void sample_clock_stop(struct sample_clock *clock)
{
	clock->stopped = true;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		if (clock->cpus[cpu].fd >= 0)
			ioctl(clock->cpus[cpu].fd, PERF_EVENT_IOC_DISABLE, 0);
}

// An event stops for good when its CPU goes offline, however briefly: its count then lags the
// clock.
static bool has_stopped(struct cpu_clock *cpu)
{
	uint64_t before = cpu->count, elapsed_ns = clock_now_ns() - cpu->counted_ns;
	if (read(cpu->fd, &cpu->count, sizeof(cpu->count)) <= 0)
		return true;
	cpu->counted_ns = clock_now_ns();
	return cpu->count - before < elapsed_ns - elapsed_ns / 8;
}

void sample_clock_follow_cpus(struct sample_clock *clock, uint64_t now_ns)
{
	if (clock->stopped || now_ns - clock->checked_ns < CPU_CHECK_NS)
		return;
	clock->checked_ns = now_ns;
	bool missing = false;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++) {
		if (clock->cpus[cpu].fd >= 0 && has_stopped(&clock->cpus[cpu]))
			close_cpu(&clock->cpus[cpu]);
		missing |= clock->cpus[cpu].fd < 0 &&
			   cpu % clock->options.parts == clock->options.part;
	}
	struct error *err = missing ? open_online_cpus(clock) : NULL;
	if (err && !clock->warned)
		log_warning("%s", err->message);
	clock->warned |= err != NULL;
	error_free(err);
}

struct drain {
	struct sample_consumer *consumer;
	uint16_t cpu;
};

static struct span read_kernel_frames(struct cursor *body)
{
	uint64_t count = min_u64(cursor_le64(body), UINT16_MAX);
	struct cursor chain = cursor_sub(body, count * sizeof(uint64_t));
	cursor_le64(&chain); // PERF_CONTEXT_KERNEL
	return cursor_span(&chain, cursor_left(&chain));
}

static void read_user_state(struct cursor *body, struct raw_sample *sample)
{
	uint64_t abi = registers_read(body, &sample->user.registers);
	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	struct stack_region *region = &sample->user.memory.regions[0];
	region->start = sample->user.registers.value[REGISTER_SP];
	region->bytes = cursor_span(body, cursor_le64(body));
	if (region->bytes.size)
		region->bytes.size = min_u64(region->bytes.size, cursor_le64(body));
	sample->user_state = abi == PERF_SAMPLE_REGS_ABI_64 ? USER_CAPTURED : USER_FOREIGN;
}

static void handle_record(void *context, const struct perf_event_header *header,
			  struct cursor *body)
{
	struct drain *drain = context;
	if (header->type == PERF_RECORD_LOST) {
		cursor_le64(body);
		drain->consumer->lost_samples += cursor_le64(body);
	}
	if (header->type != PERF_RECORD_SAMPLE)
		return;
	struct raw_sample sample = { .cpu = drain->cpu, .kind = RECORD_CPU_SAMPLE };
	sample.pid = cursor_le32(body);
	sample.tid = cursor_le32(body);
	sample.time_ns = sample.user.time_ns = cursor_le64(body);
	sample.kernel_frames = read_kernel_frames(body);
	read_user_state(body, &sample);
	if (!body->failed)
		drain->consumer->take(drain->consumer, &sample);
}

void sample_clock_drain(struct sample_clock *clock, struct sample_consumer *consumer)
{
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++) {
		struct drain drain = { consumer, (uint16_t)cpu };
		perf_ring_drain(&clock->cpus[cpu].ring, handle_record, &drain);
	}
}
