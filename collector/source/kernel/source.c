#include "collector/source/kernel/source.h"

#include "collector/base/log.h"
#include "collector/platform/probes.h"
#include "collector/platform/thread.h"
#include "collector/source/kernel/sched_bpf.h"
#include "collector/source/kernel/sched_perf.h"
#include "collector/source/kernel/tracepoints.h"
#include "collector/source/kernel/watches.h"
#include "collector/source/stacks/stage.h"

// Any part may be NULL.
struct kernel_source {
	struct source source;
	const struct source_context *context;
	// A copy without what cannot work here, so that the stack stage does not warn of it too.
	struct source_context stage_context;
	struct recording_config stage_config;
	struct kernel_programs *programs;
	struct stack_stage *stage;
	struct lifecycle *lifecycle;
	struct sched_bpf *sched_bpf;
	struct sched_perf *sched_perf;
	struct tracepoints *tracepoints;
};

// Why each thing is not to be had, or NULL.
struct obstacles {
	struct error *bpf, *perf, *mappings, *sched_perf, *mapped_files;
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
	kernel_programs_destroy(kernel->programs);
	tracepoints_destroy(kernel->tracepoints);
	sched_perf_destroy(kernel->sched_perf);
	lifecycle_destroy(kernel->lifecycle);
	free(kernel);
	return NULL;
}

static struct error *finish(struct source *source)
{
	struct kernel_source *kernel = kernel_of(source);
	watches_use(kernel->context->watches, NULL);
	lifecycle_finish(kernel->lifecycle);
	sched_bpf_finish(kernel->sched_bpf);
	sched_perf_finish(kernel->sched_perf);
	tracepoints_finish(kernel->tracepoints);
	stack_stage_finish(kernel->stage);
	// Detaching waits for the kernel's grace periods, which must not delay finishing the trace.
	struct error *err = thread_start(NULL, "braid-detach", release, kernel);
	if (err)
		release(kernel);
	error_free(err);
	return NULL;
}

static const char *effect_without_bpf(const struct recording_config *config)
{
	if (config->thread_time || config->long_waits_named)
		return "scheduling comes from perf, without throttling, memory stalls or stacks";
	if (config->sched)
		return "scheduling comes from perf, without throttling or memory stalls";
	return "short-lived processes may lack their command lines";
}

static void tell_what_is_missing(const struct kernel_source *kernel, const struct obstacles *no)
{
	const struct error *perf = no->perf ?: no->mappings;
	if (perf && !kernel->programs)
		log_warning(
			"no CPU samples or scheduling, only what runtimes and /proc tell (%s); %s",
			perf->message, perf_remedy(perf));
	else if (perf)
		log_warning("no CPU samples or page faults, and mappings come late (%s); %s",
			    perf->message, perf_remedy(perf));
	else if (no->bpf && no->sched_perf)
		log_warning("no scheduling (%s; %s); %s", no->bpf->message, no->sched_perf->message,
			    bpf_remedy(no->bpf));
	else if (no->bpf)
		log_warning("%s (%s); %s", effect_without_bpf(kernel->context->config),
			    no->bpf->message, bpf_remedy(no->bpf));
	else if (kernel->sched_bpf && !kernel->programs->fault_ends)
		log_warning("page faults are not timed: this kernel has no tracepoint for them");
	else if (no->mapped_files)
		log_warning("files that were replaced or deleted while mapped will lack names and "
			    "stacks (%s); %s",
			    no->mapped_files->message, MAPPED_FILES_REMEDY);
}

static struct error *start_stage(struct kernel_source *kernel, const struct obstacles *no)
{
	kernel->stage_config = *kernel->context->config;
	kernel->stage_config.cpu_sampling &= !no->perf;
	kernel->stage_config.thread_time &= !no->bpf;
	kernel->stage_config.long_waits &= !no->bpf;
	kernel->stage_config.page_faults &= !no->perf;
	kernel->stage_config.page_touches &= !no->perf && !no->bpf;
	kernel->stage_context = *kernel->context;
	kernel->stage_context.config = &kernel->stage_config;
	return stack_stage_start(&kernel->stage_context, kernel->programs, &kernel->stage);
}

static struct error *start_parts(struct kernel_source *kernel, struct obstacles *no)
{
	const struct source_context *context = kernel->context;
	const struct recording_config *config = context->config;
	no->perf = probe_perf();
	no->bpf = kernel_programs_start(config, targets_launched_pid(context->targets),
					&kernel->programs);
	watches_use(context->watches, kernel->programs);
	TRY(start_stage(kernel, no));
	kernel_programs_forget_types(kernel->programs);
	if (!no->bpf && kernel_wants_scheduling(config)) {
		TRY(sched_bpf_start(context, kernel->programs, &kernel->sched_bpf));
		*kernel->programs->hand_over_switches = stack_stage_takes_switches(kernel->stage);
	}
	TRY(lifecycle_start(context, kernel->programs, kernel->stage, &no->mappings,
			    &kernel->lifecycle));
	if (no->bpf && !no->perf && kernel_wants_scheduling(config))
		no->sched_perf = sched_perf_start(context, kernel->lifecycle, &kernel->sched_perf);
	if (config->perf_events.count)
		TRY(tracepoints_start(context, kernel->lifecycle, kernel->stage,
				      &kernel->tracepoints));
	if (recording_config_has_stacks(config))
		no->mapped_files = probe_mapped_files();
	tell_what_is_missing(kernel, no);
	return NULL;
}

struct error *kernel_source_check(const struct recording_config *config)
{
	return tracepoints_check(config);
}

struct error *kernel_source_start(const struct source_context *context, struct source **out)
{
	struct kernel_source *kernel = must_make(struct kernel_source, .source.stop = stop,
						 .source.finish = finish, .context = context);
	struct obstacles no = { 0 };
	struct error *err = start_parts(kernel, &no);
	error_free(
		error_first(error_first(no.bpf, no.perf), error_first(no.mappings, no.sched_perf)));
	error_free(no.mapped_files);
	if (err) {
		stop(&kernel->source, 0);
		return error_first(err, finish(&kernel->source));
	}
	*out = &kernel->source;
	return NULL;
}

void kernel_source_look_at_threads(struct source *source, uint64_t patience_ns)
{
	stack_stage_look(kernel_of(source)->stage, patience_ns);
}

void kernel_source_flush_stacks(struct source *source)
{
	stack_stage_flush(kernel_of(source)->stage);
}

enum scheduling_detail kernel_source_scheduling(struct source *source)
{
	const struct kernel_source *kernel = kernel_of(source);
	if (kernel->sched_bpf)
		return SCHEDULING_FULL;
	return kernel->sched_perf ? SCHEDULING_SWITCHES : SCHEDULING_NONE;
}

uint64_t kernel_source_sample_period_ns(struct source *source)
{
	return stack_stage_sample_period_ns(kernel_of(source)->stage);
}
