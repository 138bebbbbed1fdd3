// Where the time of threads went: CPU samples, waits, and the runtime's own samples.
#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/profile.h"
#include "collector/analysis/time/sampler.h"
#include "collector/clr/events.h"

enum {
	CPU,
	OFF_CPU, // Blocked or runnable.
	// The runtime's own sampler visits every thread, and cannot tell waiting from native code.
	MANAGED,
	EXTERNAL,
};

static const struct measure measures[] = {
	[CPU] = { "cpu", &unit_ns, "CPU time", "CPU", "CPU time", "sample", .sampled = true,
		  .running = true, .always_shown = true, .preset = "cpu-sampling",
		  .recorded = RECORDED_CPU },
	[OFF_CPU] = { "off_cpu", &unit_ns, "Off-CPU time", "off CPU", "Off-CPU time", "wait",
		      .waits = true, .always_shown = true, .alias = "wait", .preset = "thread-time",
		      .subjects = BIT(DETAIL_SWITCHES) },
	[MANAGED] = { "managed", &unit_ns, "Time in managed code", "managed", "In managed code",
		      "sample", .sampled = true, .running = true, .stands_in = true,
		      .always_shown = true, .preset = "dotnet-sampled-thread-time",
		      .shown_with = "cpu" },
	[EXTERNAL] = { "external", &unit_ns, "Time waiting or in native code", "external",
		       "Waiting or native", "sample", .sampled = true, .stands_in = true,
		       .always_shown = true, .preset = "dotnet-sampled-thread-time",
		       .shown_with = "off_cpu" },
	{ 0 },
};

// Another writer's file has no configuration, and only the sample's own weight.
static uint64_t sample_period_ns(const struct trace *trace, const struct record *record)
{
	struct cpu_sample sample;
	return model_sample_period_ns(trace->model, record->pid)
		       ?: (builtin_decode(record, &sample) ? sample.weight ?: 1 : 1) * NS_PER_MS;
}

struct timing {
	const struct analysis_context *context;
	struct samplers samplers;
};

static void *create(const struct analysis_context *context)
{
	return must_make(struct timing, .context = context);
}

static void destroy(void *state)
{
	struct timing *timing = state;
	samplers_deinit(&timing->samplers);
	free(timing);
}

static void add_managed_sample(struct timing *timing, const struct record *record)
{
	const struct analysis_context *context = timing->context;
	struct cursor type = record_cursor(record); // Its only field.
	bool managed = cursor_le32(&type) == SAMPLE_IN_MANAGED_CODE;
	uint64_t weight_ns =
		samplers_weigh(&timing->samplers, record->pid, record->tid, record->time_ns,
			       context->trace->managed_sample_period_ns ?: NS_PER_MS);
	profile_add_stretch(context->profile, record, &measures[managed ? MANAGED : EXTERNAL],
			    (struct profile_stretch){ .length_ns = weight_ns });
}

static void note_loss(struct timing *timing, const struct record *record)
{
	struct loss loss;
	// Of the losses that name no process, only these can hold a runtime's events.
	if (builtin_decode(record, &loss) && (record->pid || span_equals(loss.source, "file") ||
					      span_equals(loss.source, "user_events")))
		samplers_note_break(&timing->samplers, record->pid, loss.to_ns);
}

static struct error *write_record(void *state, const struct record *record)
{
	struct timing *timing = state;
	const struct analysis_context *context = timing->context;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_CPU_SAMPLE)
		profile_add(context->profile, record, &measures[CPU],
			    sample_period_ns(context->trace, record), NULL);
	else if (kind == RECORD_TARGET_SWITCH)
		profile_add_wait(context->profile, record, &measures[OFF_CPU]);
	else if (kind == RECORD_TOTALS)
		profile_add_totals(context->profile, record, &measures[OFF_CPU]);
	else if (kind == RECORD_THREAD_STACK)
		profile_add_open_wait(context->profile, record, &measures[OFF_CPU]);
	else if (kind == RECORD_MANAGED_SAMPLE)
		add_managed_sample(timing, record);
	else if (kind == RECORD_LOSS)
		note_loss(timing, record);
	else if (record->flags & RECORD_RESTATED)
		return NULL;
	else if (kind == RECORD_CONFIG) // Each part of a merged trace begins with one.
		samplers_note_break(&timing->samplers, 0, record->time_ns);
	else // Its process has ended, or a session has begun.
		samplers_forget(&timing->samplers, record->pid);
	return NULL;
}

const struct analysis time_analysis = {
	.name = "time",
	.presets = "cpu-sampling,thread-time",
	.kinds = BIT(RECORD_CPU_SAMPLE) | BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_MANAGED_SAMPLE) |
		 BIT(RECORD_LOSS) | BIT(RECORD_CONFIG) | BIT(RECORD_SESSION) |
		 BIT(RECORD_PROCESS_EXIT) | BIT(RECORD_THREAD_STACK) | BIT(RECORD_TOTALS),
	.measures = measures,
	.create = create,
	.write = write_record,
	.destroy = destroy,
};
