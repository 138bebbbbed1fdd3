// Where the time of threads went: CPU samples, waits, and the runtime's own samples.
#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/profile.h"

#define SAMPLE_IN_MANAGED_CODE 2

enum {
	CPU,
	OFF_CPU, // Waits that ended within the trace, blocked or runnable.
	// The runtime's own sampler visits every thread, and cannot tell waiting from native code.
	MANAGED,
	EXTERNAL,
};

static const struct measure measures[] = {
	[CPU] = { "cpu", &unit_ns, "CPU time", "CPU", "CPU time", "sample", .sampled = true,
		  .running = true, .always_shown = true },
	[OFF_CPU] = { "off_cpu", &unit_ns, "Off-CPU time", "off CPU", "Off-CPU time", "wait",
		      .waits = true, .always_shown = true },
	[MANAGED] = { "managed", &unit_ns, "Time in managed code", "managed", "In managed code",
		      "sample", .sampled = true, .running = true, .stands_in = true,
		      .always_shown = true },
	[EXTERNAL] = { "external", &unit_ns, "Time waiting or in native code", "external",
		       "Waiting or native", "sample", .sampled = true, .stands_in = true,
		       .always_shown = true },
	{ 0 },
};

// Another writer's file has no configuration, and only the sample's own weight.
static uint64_t sample_period_ns(const struct trace *trace, const struct record *record)
{
	struct cpu_sample sample;
	return model_config(trace->model)->sample_period_ns
		       ?: (builtin_decode(record, &sample) ? sample.weight ?: 1 : 1) * NS_PER_MS;
}

static struct error *write_record(void *state, const struct record *record)
{
	const struct analysis_context *context = state;
	const struct trace *trace = context->trace;
	if (record_kind(record) == RECORD_CPU_SAMPLE) {
		profile_add(context->profile, record, &measures[CPU],
			    sample_period_ns(trace, record), NULL);
	} else if (record_kind(record) == RECORD_TARGET_SWITCH) {
		profile_add_wait(context->profile, record, &measures[OFF_CPU]);
	} else {
		struct cursor type = record_cursor(record); // Its only field.
		bool managed = cursor_le32(&type) == SAMPLE_IN_MANAGED_CODE;
		profile_add(context->profile, record, &measures[managed ? MANAGED : EXTERNAL],
			    trace->managed_sample_period_ns ?: NS_PER_MS, NULL);
	}
	return NULL;
}

const struct analysis time_analysis = {
	.name = "time",
	.presets = "cpu-sampling,thread-time",
	.kinds = BIT(RECORD_CPU_SAMPLE) | BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_MANAGED_SAMPLE),
	.measures = measures,
	.write = write_record,
};
