#include "collector/source/stacks/stage.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/platform/cpus.h"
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

// A thread with the samples of some of the CPUs. It waits for no other, and the merger puts their
// records in order. The first also takes the looks, and tends
// the BPF programs.
struct unwinder {
	struct stack_stage *stage;
	unsigned index;
	struct sample_consumer consumer;
	struct stack_output *output;
	// NULL without CPU samples. With BPF, the first one's serves all CPUs.
	struct sample_clock *clock;

	pthread_t thread;
	bool running;
	int epoll_fd, wake_fd;
	_Atomic uint64_t drains;
};

struct stack_stage {
	const struct source_context *context;
	struct stack_sizing sizing;
	struct change_feed *feed;
	struct rule_pool *rules;
	ARRAY(struct unwinder) unwinders;
	struct sample_programs *programs; // NULL without BPF.
	struct look_schedule *looks; // NULL without thread stacks.
	bool takes_switches, takes_samples;
	_Atomic bool stopping, finishing;

	// The feeding thread's.
	bool has_changes;
	uint64_t woken_at_ns;
};

static void take_sample(struct sample_consumer *consumer, const struct raw_sample *sample)
{
	struct unwinder *self = CONTAINER_OF(consumer, struct unwinder, consumer);
	const struct stack_stage *stage = self->stage;
	if (sample->kind == RECORD_PAGE_TOUCH &&
	    !touch_inbox_add(stage->context->touches, sample->pid, sample->time_ns,
			     &sample->fields.touch))
		return;
	// perf gives pid 0 for the idle task, and for what is outside our PID namespace.
	if (stage->programs ||
	    (sample->pid && targets_contains(stage->context->targets, sample->pid)))
		stack_output_take(self->output, sample);
}

// Returns whether more is due.
static bool look(struct unwinder *self, bool last)
{
	struct stack_stage *stage = self->stage;
	if (!stage->looks || self->index)
		return false;
	if (last)
		look_schedule_finish(stage->looks);
	// Not before the mappings of what already ran are known.
	return !last && stack_output_mapped_until(self->output) > stage->context->start_ns &&
	       look_schedule_run(stage->looks);
}

// Returns whether more is waiting.
static bool drain(struct unwinder *self, bool last)
{
	struct sample_programs *programs = self->stage->programs;
	stack_output_catch_up(self->output);
	uint64_t now_ns = clock_now_ns(), reached_ns = UINT64_MAX;
	if (programs)
		reached_ns = sample_programs_drain(programs, self->index, &self->consumer);
	if (programs && !self->index)
		sample_programs_tend(programs, &self->consumer);
	if (self->clock) {
		sample_clock_drain(self->clock, &self->consumer);
		sample_clock_follow_cpus(self->clock, now_ns);
	}
	self->drains++;
	// After the samples, which still need the mappings that a look would leave behind.
	bool looking = look(self, last);
	stack_output_publish(self->output, min_u64(now_ns, reached_ns) - ARRIVAL_MARGIN_NS,
			     &self->consumer);
	return looking || reached_ns != UINT64_MAX;
}

static void *run(void *context)
{
	struct unwinder *self = context;
	struct stack_stage *stage = self->stage;
	file_proxy_set_patience(STAGE_PATIENCE_NS);
	if (stage->programs || self->clock)
		setpriority(PRIO_PROCESS, (id_t)gettid(), STAGE_NICENESS);
	for (bool last = false; !last;) {
		last = stage->finishing;
		if (stage->stopping && self->clock)
			sample_clock_stop(self->clock);
		if (stage->stopping && stage->programs && !self->index)
			sample_programs_stop(stage->programs);
		struct epoll_event events[16];
		if (!drain(self, last) && !last)
			epoll_wait(self->epoll_fd, events, ARRAY_SIZE(events), IDLE_WAIT_MS);
	}
	return NULL;
}

static void wake_first(const struct stack_stage *stage)
{
	eventfd_write(stage->unwinders.items->wake_fd, 1);
}

static void wake_all(const struct stack_stage *stage)
{
	array_for_each(unwinder, &stage->unwinders)
		eventfd_write(unwinder->wake_fd, 1);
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

static struct error *start_clocks(struct stack_stage *stage)
{
	const struct recording_config *config = stage->context->config;
	struct sample_clock_options options = {
		.frequency_hz = config->frequency_hz,
		.program_fd = stage->programs ? sample_programs_sampler_fd(stage->programs) : -1,
		.ring_size = config->ring_size,
		.parts = stage->programs ? 1 : stage->sizing.unwinders,
	};
	struct error *err = NULL;
	for (; !err && options.part < options.parts; options.part++) {
		struct unwinder *unwinder = &stage->unwinders.items[options.part];
		options.epoll_fd = unwinder->epoll_fd;
		err = sample_clock_start(&options, &unwinder->clock);
	}
	// Samples of only some CPUs would mislead.
	if (err)
		array_for_each(unwinder, &stage->unwinders)
			sample_clock_destroy(take_ptr(&unwinder->clock));
	stage->takes_samples = !err;
	return err;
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
	int epoll_fds[MAX_UNWINDERS];
	array_for_each(unwinder, &stage->unwinders)
		epoll_fds[unwinder->index] = unwinder->epoll_fd;
	if (shared && (config->cpu_sampling || waits || config->page_faults ||
		       config->page_touches || config->perf_events.count))
		warn(sample_programs_load(config, shared, stage->sizing, epoll_fds,
					  &stage->programs),
		     effect_without_programs(config), bpf_remedy);
	if (waits && stage->programs)
		start_switches(stage);
	if (config->cpu_sampling)
		warn(start_clocks(stage), "there will be no CPU samples", perf_remedy);
	if (config->page_faults)
		start_faults(stage);
	if (config->page_touches)
		start_touches(stage);
	if (config->thread_stacks)
		stage->looks = look_schedule_create(stage->context, shared,
						    &stage->unwinders.items->consumer);
}

static void destroy(struct stack_stage *stage)
{
	look_schedule_destroy(stage->looks);
	array_for_each(unwinder, &stage->unwinders) {
		sample_clock_destroy(unwinder->clock);
		stack_output_destroy(unwinder->output);
		close_fd(&unwinder->epoll_fd);
		close_fd(&unwinder->wake_fd);
	}
	sample_programs_destroy(stage->programs);
	change_feed_destroy(stage->feed);
	rule_pool_destroy(stage->rules);
	array_deinit(&stage->unwinders);
	free(stage);
}

static struct error *add_unwinder(struct stack_stage *stage)
{
	unsigned index = stage->unwinders.count;
	struct unwinder *self = array_add(&stage->unwinders);
	self->stage = stage;
	self->index = index;
	self->consumer.take = take_sample;
	struct stack_output_options options = { stage->feed, index, stage->rules,
						stage->sizing.cpus_each };
	self->output = stack_output_create(stage->context, &options);
	self->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	if (self->epoll_fd < 0 || self->wake_fd < 0 ||
	    epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, self->wake_fd, &woken))
		return error_from_errno(errno, "preparing to take stacks");
	return NULL;
}

static struct error *start(struct stack_stage *stage, const struct kernel_programs *shared)
{
	while (stage->unwinders.count < stage->sizing.unwinders)
		TRY(add_unwinder(stage));
	file_proxies_expect(stage->sizing.unwinders);
	start_capturing(stage, shared);
	array_for_each(unwinder, &stage->unwinders) {
		TRY(thread_start(&unwinder->thread, "braid-stacks", run, unwinder));
		unwinder->running = true;
	}
	return NULL;
}

struct error *stack_stage_start(const struct source_context *context,
				const struct kernel_programs *shared, struct stack_stage **out)
{
	struct stack_sizing sizing = stack_sizing_choose(context->config, cpu_online_count());
	struct stack_stage *stage =
		must_make(struct stack_stage, .context = context, .sizing = sizing,
			  .feed = change_feed_create(context->modules, sizing.unwinders),
			  .rules = rule_pool_create(sizing.unwinders));
	struct error *err = start(stage, shared);
	if (err)
		stack_stage_finish(stage);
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
	return stage->takes_samples ? NS_PER_S / stage->context->config->frequency_hz : 0;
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
	wake_first(stage);
	look_schedule_await(stage->looks, patience_ns);
}

void stack_stage_flush(struct stack_stage *stage)
{
	// One may be under way, and have missed the last samples.
	uint64_t wanted[MAX_UNWINDERS];
	array_for_each(unwinder, &stage->unwinders)
		wanted[unwinder->index] = unwinder->drains + 2;
	for (int ms = 0; ms < FLUSH_PATIENCE_MS; ms++) {
		if (!array_find(each, &stage->unwinders, each->drains < wanted[each->index]))
			return;
		wake_all(stage);
		clock_sleep_ns(NS_PER_MS);
	}
}

void stack_stage_feed(struct stack_stage *stage, const struct record *record)
{
	stage->has_changes |= change_feed_add(stage->feed, record);
}

void stack_stage_publish(struct stack_stage *stage, uint64_t watermark_ns)
{
	change_feed_publish(stage->feed, watermark_ns);
	if (watermark_ns - stage->woken_at_ns >= QUIET_ROUND_NS) {
		stage->woken_at_ns = watermark_ns;
		wake_all(stage);
	} else if (stage->has_changes) {
		wake_first(stage); // It opens the files for all.
	}
	stage->has_changes = false;
}

void stack_stage_stop(struct stack_stage *stage)
{
	stage->stopping = true;
	wake_all(stage);
}

void stack_stage_finish(struct stack_stage *stage)
{
	if (!stage)
		return;
	change_feed_publish(stage->feed, UINT64_MAX);
	stage->stopping = true;
	stage->finishing = true;
	wake_all(stage);
	array_for_each(unwinder, &stage->unwinders)
		if (unwinder->running)
			pthread_join(unwinder->thread, NULL);
	destroy(stage);
}
