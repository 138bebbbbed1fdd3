#include "collector/source/kernel_source.h"

#include <pthread.h>

#include "collector/platform/log.h"
#include "collector/source/lifecycle.h"
#include "collector/source/sched_bpf.h"
#include "collector/source/stack_stage.h"

struct kernel_source {
	struct source source;
	const struct source_context *context;
	struct kernel_programs *programs; // NULL without BPF.
	struct target_table *own_marks; // Only without BPF.
	struct stack_stage *stage;
	struct lifecycle *lifecycle;
	struct sched_bpf *sched;
};

static struct kernel_source *kernel_of(struct source *source)
{
	return CONTAINER_OF(source, struct kernel_source, source);
}

static void stop(struct source *source, uint64_t deadline_ns)
{
	struct kernel_source *kernel = kernel_of(source);
	if (kernel->programs)
		*kernel->programs->hand_over_switches = false;
	if (kernel->stage)
		stack_stage_stop(kernel->stage);
}

static void *release(void *context)
{
	struct kernel_source *kernel = context;
	lifecycle_destroy(kernel->lifecycle);
	kernel_programs_destroy(kernel->programs);
	free(kernel->own_marks);
	free(kernel);
	return NULL;
}

static struct error *finish(struct source *source)
{
	struct kernel_source *kernel = kernel_of(source);
	lifecycle_finish(kernel->lifecycle);
	sched_bpf_finish(kernel->sched);
	stack_stage_finish(kernel->stage);
	// Detaching waits for the kernel's grace periods, and the file should not.
	pthread_t thread;
	if (pthread_create(&thread, NULL, release, kernel) == 0)
		pthread_detach(thread);
	else
		release(kernel);
	return NULL;
}

static struct error *start_parts(struct kernel_source *kernel)
{
	const struct source_context *context = kernel->context;
	log_error_as_warning(kernel_programs_start(
		context->config, targets_launched_pid(context->targets), &kernel->programs));
	struct kernel_programs *programs = kernel->programs;
	if (!programs)
		kernel->own_marks = must_new(struct target_table);
	TRY(stack_stage_start(context, programs ? programs->object : NULL, &kernel->stage));
	if (programs && kernel_wants_scheduling(context->config)) {
		TRY(sched_bpf_start(context, programs, &kernel->sched));
		*programs->hand_over_switches = stack_stage_takes_switches(kernel->stage);
	}
	struct error *perf_error = NULL;
	struct error *err =
		lifecycle_start(context, programs, programs ? programs->table : kernel->own_marks,
				kernel->stage, &perf_error, &kernel->lifecycle);
	log_error_as_warning(perf_error);
	return err;
}

struct error *kernel_source_check(const struct recording_config *config)
{
	return config->perf_events.count ? error_new("this build cannot record tracepoints") : NULL;
}

struct error *kernel_source_start(const struct source_context *context, struct source **out)
{
	struct kernel_source *kernel = must_new(struct kernel_source);
	kernel->source.stop = stop;
	kernel->source.finish = finish;
	kernel->context = context;
	struct error *err = start_parts(kernel);
	if (err) {
		stop(&kernel->source, 0);
		return error_first(err, finish(&kernel->source));
	}
	*out = &kernel->source;
	return NULL;
}

enum scheduling_detail kernel_source_scheduling(struct source *source)
{
	return kernel_of(source)->sched ? SCHEDULING_FULL : SCHEDULING_NONE;
}

uint64_t kernel_source_sample_period_ns(struct source *source)
{
	return stack_stage_sample_period_ns(kernel_of(source)->stage);
}
