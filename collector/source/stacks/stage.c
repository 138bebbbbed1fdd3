#include "collector/source/stacks/stage.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/platform/files/proxy.h"
#include "collector/platform/probes.h"
#include "collector/platform/thread.h"
#include "collector/source/memory/touch_inbox.h"
#include "collector/source/stacks/look_schedule.h"
#include "collector/source/stacks/output.h"
#include "collector/source/stacks/samples_bpf.h"
#include "collector/source/stacks/samples_clock.h"

#define IDLE_WAIT_MS 400 // Longer than any round of the feeding thread, which wakes it.
// Waking up costs as much as unwinding several samples, so without changes it is done seldom.
#define QUIET_ROUND_NS (70 * NS_PER_MS)
// Between a sample's stamp and its arrival in the ring, a virtual CPU may be descheduled.
#define ARRIVAL_MARGIN_NS (20 * NS_PER_MS)
// The rings hold a tenth of a second, also while the targets keep every CPU busy.
#define STAGE_NICENESS (-5)
// For a target's files and memory: well within what the rings hold.
#define STAGE_PATIENCE_NS (30 * NS_PER_MS)
#define FLUSH_PATIENCE_MS 200

struct stack_stage {
	const struct source_context *context;
	struct sample_consumer consumer;
	struct space_history *history;
	struct stack_output *output;
	struct sample_programs *programs; // NULL without BPF.
	struct sample_clock *clock; // NULL without CPU samples.
	struct look_schedule *looks; // NULL without thread stacks.
	bool takes_switches;

	pthread_t thread;
	int epoll_fd, wake_fd;
	_Atomic bool stopping, finishing;
	_Atomic uint64_t drains;

	// The feeding thread's.
	bool has_changes;
	uint64_t woken_at_ns;
};

static void take_sample(struct sample_consumer *consumer, const struct raw_sample *sample)
{
	struct stack_stage *stage = CONTAINER_OF(consumer, struct stack_stage, consumer);
	if (sample->kind == RECORD_PAGE_TOUCH &&
	    !touch_inbox_add(stage->context->touches, sample->pid, &sample->fields.touch))
		return;
	// perf gives pid 0 for the idle task, and for what is outside our PID namespace.
	if (stage->programs ||
	    (sample->pid && targets_contains(stage->context->targets, sample->pid)))
		stack_output_take(stage->output, sample);
}

// Returns whether more is due.
static bool look(struct stack_stage *stage, bool last)
{
	if (!stage->looks)
		return false;
	if (last)
		look_schedule_finish(stage->looks);
	// Not before the mappings of what already ran are known.
	return !last && stack_output_mapped_until(stage->output) > stage->context->start_ns &&
	       look_schedule_run(stage->looks);
}

// Returns whether more is waiting.
static bool drain(struct stack_stage *stage, bool last)
{
	stack_output_catch_up(stage->output);
	uint64_t now_ns = clock_now_ns(), reached_ns = UINT64_MAX;
	if (stage->programs)
		reached_ns = sample_programs_drain(stage->programs, &stage->consumer);
	if (stage->clock) {
		sample_clock_drain(stage->clock, &stage->consumer);
		sample_clock_follow_cpus(stage->clock, now_ns);
	}
	stage->drains++;
	// After the samples, which still need the mappings that a look would leave behind.
	bool looking = look(stage, last);
	stack_output_publish(stage->output, min_u64(now_ns, reached_ns) - ARRIVAL_MARGIN_NS,
			     &stage->consumer);
	return looking || reached_ns != UINT64_MAX;
}

static void *run(void *context)
{
	struct stack_stage *stage = context;
	file_proxy_set_patience(STAGE_PATIENCE_NS);
	if (stage->programs || stage->clock)
		setpriority(PRIO_PROCESS, (id_t)gettid(), STAGE_NICENESS);
	for (bool last = false; !last;) {
		last = stage->finishing;
		if (stage->stopping && stage->clock)
			sample_clock_stop(stage->clock);
		if (stage->stopping && stage->programs)
			sample_programs_stop(stage->programs);
		struct epoll_event events[16];
		if (!drain(stage, last) && !last)
			epoll_wait(stage->epoll_fd, events, ARRAY_SIZE(events), IDLE_WAIT_MS);
	}
	return NULL;
}

// Says nothing without a consequence.
static void warn(struct error *err, const char *consequence,
		 const char *(*remedy_for)(const struct error *err))
{
	if (err && !consequence)
		log_debug("%s", err->message);
	else if (err && (err->code == EACCES || err->code == EPERM))
		log_warning("%s (%s); %s", consequence, err->message, remedy_for(err));
	else if (err)
		log_warning("%s: %s", consequence, err->message);
	error_free(err);
}

static bool must_tell_of_waits(const struct recording_config *config)
{
	return config->thread_time || (config->long_waits && config->long_waits_named);
}

static void start_switches(struct stack_stage *stage)
{
	struct error *err = sample_programs_take_switches(stage->programs);
	stage->takes_switches = !err;
	warn(err, must_tell_of_waits(stage->context->config) ? "waits will have no stacks" : NULL,
	     perf_remedy);
}

static void start_clock(struct stack_stage *stage)
{
	const struct recording_config *config = stage->context->config;
	struct sample_clock_options options = {
		.frequency_hz = config->frequency_hz,
		.program_fd = stage->programs ? sample_programs_sampler_fd(stage->programs) : -1,
		.ring_size = config->ring_size,
		.epoll_fd = stage->epoll_fd,
	};
	warn(sample_clock_start(&options, &stage->clock), "there will be no CPU samples",
	     perf_remedy);
}

static const char *effect_without_programs(const struct recording_config *config)
{
	if (!config->cpu_sampling)
		return must_tell_of_waits(config) ? "waits will have no stacks" : NULL;
	return must_tell_of_waits(config)
		       ? "waits will have no stacks, and samples will come from perf, at more cost"
		       : "stacks will come from perf, at more cost";
}

static void start_faults(struct stack_stage *stage)
{
	warn(stage->programs ? sample_programs_take_faults(stage->programs)
			     : error_new("that takes BPF; `braid doctor` says more"),
	     "page faults will not be sampled", perf_remedy);
}

static void start_touches(struct stack_stage *stage)
{
	warn(stage->programs ? sample_programs_take_touches(stage->programs, stage->context->config)
			     : error_new("that takes BPF; `braid doctor` says more"),
	     "the growth of memory will have no stacks", perf_remedy);
}

static void start_capturing(struct stack_stage *stage, const struct kernel_programs *shared)
{
	const struct recording_config *config = stage->context->config;
	bool waits = recording_config_has_wait_stacks(config);
	if (shared && (config->cpu_sampling || waits || config->page_faults ||
		       config->page_touches || config->perf_events.count))
		warn(sample_programs_load(config, shared, stage->epoll_fd, &stage->programs),
		     effect_without_programs(config), bpf_remedy);
	if (waits && stage->programs)
		start_switches(stage);
	if (config->cpu_sampling)
		start_clock(stage);
	if (config->page_faults)
		start_faults(stage);
	if (config->page_touches)
		start_touches(stage);
	if (config->thread_stacks)
		stage->looks = look_schedule_create(stage->context, shared, &stage->consumer);
}

static void destroy(struct stack_stage *stage)
{
	look_schedule_destroy(stage->looks);
	sample_clock_destroy(stage->clock);
	sample_programs_destroy(stage->programs);
	stack_output_destroy(stage->output);
	space_history_destroy(stage->history);
	close_fd(&stage->epoll_fd);
	close_fd(&stage->wake_fd);
	free(stage);
}

static struct error *start(struct stack_stage *stage, const struct kernel_programs *shared)
{
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	stage->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	stage->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (stage->epoll_fd < 0 || stage->wake_fd < 0 ||
	    epoll_ctl(stage->epoll_fd, EPOLL_CTL_ADD, stage->wake_fd, &woken))
		return error_from_errno(errno, "preparing to take stacks");
	start_capturing(stage, shared);
	return thread_start(&stage->thread, "braid-stacks", run, stage);
}

struct error *stack_stage_start(const struct source_context *context,
				const struct kernel_programs *shared, struct stack_stage **out)
{
	struct stack_stage *stage =
		must_make(struct stack_stage, .context = context, .consumer.take = take_sample);
	stage->history = space_history_create(context->modules);
	stage->output = stack_output_create(context, stage->history);
	struct error *err = start(stage, shared);
	if (err)
		destroy(stage);
	else
		*out = stage;
	return err;
}

bool stack_stage_takes_switches(const struct stack_stage *stage)
{
	return stage->takes_switches;
}

uint64_t stack_stage_sample_period_ns(const struct stack_stage *stage)
{
	return stage->clock ? NS_PER_S / stage->context->config->frequency_hz : 0;
}

int stack_stage_attach(const struct stack_stage *stage, const struct nettrace_type *tracepoint)
{
	return stage->programs ? sample_programs_attach(stage->programs, tracepoint) : -1;
}

void stack_stage_look(struct stack_stage *stage, uint64_t patience_ns)
{
	if (!stage->looks)
		return;
	look_schedule_ask(stage->looks);
	eventfd_write(stage->wake_fd, 1);
	look_schedule_await(stage->looks, patience_ns);
}

void stack_stage_flush(struct stack_stage *stage)
{
	// One may be under way, and have missed the last samples.
	uint64_t wanted = stage->drains + 2;
	for (int ms = 0; ms < FLUSH_PATIENCE_MS && stage->drains < wanted; ms++) {
		eventfd_write(stage->wake_fd, 1);
		clock_sleep_ns(NS_PER_MS);
	}
}

void stack_stage_feed(struct stack_stage *stage, const struct record *record)
{
	stage->has_changes |= space_history_feed(stage->history, record);
}

void stack_stage_publish(struct stack_stage *stage, uint64_t watermark_ns)
{
	space_history_publish(stage->history, watermark_ns);
	if (!stage->has_changes && watermark_ns - stage->woken_at_ns < QUIET_ROUND_NS)
		return;
	stage->has_changes = false;
	stage->woken_at_ns = watermark_ns;
	eventfd_write(stage->wake_fd, 1);
}

void stack_stage_stop(struct stack_stage *stage)
{
	stage->stopping = true;
	eventfd_write(stage->wake_fd, 1);
}

void stack_stage_finish(struct stack_stage *stage)
{
	if (!stage)
		return;
	space_history_publish(stage->history, UINT64_MAX);
	stage->stopping = true;
	stage->finishing = true;
	eventfd_write(stage->wake_fd, 1);
	pthread_join(stage->thread, NULL);
	destroy(stage);
}
