// Exceptions by type and by where they were thrown. A rethrow, as by `await`, counts again.
#include "collector/analysis/profile/draft.h"
#include "collector/clr/events.h"

// At some 20 us each, and more for a rethrow or a log line, fewer cost nothing of note.
#define LEAST_PER_SECOND 100
#define USUAL_COST_NS (10 * NS_PER_US)
#define LEAST_CPUS 0.1
#define LEAST_PERCENT 15

static const char advice[] =
	"Test for the case instead of throwing, as with a Try method or a status; or "
	"mend what keeps failing. Each await that an exception passes throws it again.";

static const struct measure measures[] = {
	{ "exceptions", &unit_count, "Exceptions", "exceptions", "Exceptions", .label = "type",
	  .preset = "exceptions", .recorded = RECORDED_EXCEPTIONS,
	  .subjects = BIT(DETAIL_EXCEPTIONS) },
	{ 0 },
};

static const struct metric metrics[] = {
	{ "braid_exceptions_total", "Exceptions thrown, by type, while they are being recorded.",
	  .label = "type" },
	{ 0 },
};

static const struct finding_type findings[] = {
	{ "exceptions", "exceptions", RECORDED_EXCEPTIONS, .preset = "exceptions",
	  .symptoms = "cpu_hot allocation gc_paused " },
	{ 0 },
};

static struct error *write_record(void *state, const struct record *record)
{
	const struct analysis_context *context = state;
	if (record->schema->type.id != CLR_EXCEPTION_THROWN)
		return NULL;
	struct field_reader event = event_fields(record, context->trace->pointer_size);
	scoped_buffer struct buffer text = { 0 };
	const char *type = event_read_name(&event, "ExceptionType", &text);

	uint64_t times = model_stands_for(context->trace->model, record, DETAIL_EXCEPTIONS);
	profile_add_thinned(context->profile, record, measures, 1, type, times);
	const struct process *process = model_find_process(context->trace->model, record->pid);
	if (process)
		yield_metric(context, metrics, process->serial, type, times);
	return NULL;
}

// Each await throws an exception again. Where a library threw it first, that still leads to the
// application.
static void narrow_to_origin(const struct profile *profile, struct selection *thrown)
{
	uint64_t few = selection_total(profile, thrown).value / 20;
	struct selection own = *thrown;
	own.least_site = ROLE_APPLICATION;
	struct selection first = own;
	first.not_through = "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw(";
	if (selection_total(profile, &first).value > few)
		*thrown = first;
	else if (selection_total(profile, &own).value > few)
		*thrown = own;
}

// Without their events, CPU samples still show where much time goes to them.
static void judge_by_samples(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	struct selection running = selection_of_running(profile, process);
	uint64_t running_ns = selection_total(profile, &running).value;
	running.activities = BIT(ACTIVITY_EXCEPTIONS);
	uint64_t throwing_ns = selection_total(profile, &running).value;
	if (threads_of(profile, process, throwing_ns) < LEAST_CPUS ||
	    percent_of(throwing_ns, running_ns) < LEAST_PERCENT)
		return;
	struct draft draft;
	draft_begin(&draft, context, findings, process, share_of(throwing_ns, running_ns));
	json_put_known(&draft.evidence, "count", false, 0);
	json_put_number(&draft.evidence, "cpu_ns", throwing_ns);
	json_put_text(&draft.evidence, "type", NULL);
	buffer_printf(&draft.sentence, "Throwing exceptions took %u%% of the CPU time",
		      percent_of(throwing_ns, running_ns));
	draft_say_site(&draft, ", mostly in", draft_blame(&draft, &running).index);
	buffer_printf(&draft.advice, "%s The profile `exceptions` has their number and types.",
		      advice);
	draft_yield(&draft);
}

static void judge(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	struct selection thrown =
		selection_of(profile_find_measure(profile, "exceptions"), process);
	uint64_t count = selection_total(profile, &thrown).value;
	if (!count)
		return judge_by_samples(context, process);
	if (per_second(profile, process, count) < LEAST_PER_SECOND)
		return;
	struct selection running = selection_of_running(profile, process);
	uint64_t running_ns = selection_total(profile, &running).value;
	// Recording them is no cost of the program's, but it is gone with them.
	running.activities = BIT(ACTIVITY_EXCEPTIONS);
	uint64_t measured_ns = selection_total(profile, &running).value;
	uint64_t whole_ns = max_u64(running_ns, profile->processes.items[process].observed_ns);

	struct draft draft;
	draft_begin(&draft, context, findings, process,
		    share_of(max_u64(measured_ns, count * USUAL_COST_NS), whole_ns));
	json_put_number(&draft.evidence, "count", count);
	json_put_known(&draft.evidence, "cpu_ns", profile->recorded & RECORDED_CPU, measured_ns);
	if (profile->processes.items[process].weighed & BIT(DETAIL_EXCEPTIONS))
		buffer_puts(&draft.sentence, "An estimated ");
	buffer_printf(&draft.sentence, "%s exceptions were thrown, %s a second",
		      text_count(count).text,
		      text_count((uint64_t)per_second(profile, process, count)).text);
	if (profile->recorded & RECORDED_CPU)
		buffer_printf(&draft.sentence, ", and took %u%% of the CPU time",
			      percent_of(measured_ns, running_ns));
	struct ranked type = selection_top(profile, &thrown, BY_LABEL);
	thrown.label = type.index;
	json_put_text(&draft.evidence, "type", profile->frames.items[type.index].name);
	buffer_printf(&draft.sentence, "; %u%% were %s", percent_of(type.total, count),
		      frame_title(profile, type.index).text);
	narrow_to_origin(profile, &thrown);
	draft_say_site(&draft, ", mostly from", draft_blame(&draft, &thrown).index);
	buffer_puts(&draft.advice, advice);
	draft_yield(&draft);
}

static void conclude(void *state)
{
	const struct analysis_context *context = state;
	for_each_suspect(process, context)
		judge(context, process);
}

const struct analysis exceptions_analysis = {
	.name = "exceptions",
	.presets = "exceptions",
	.kinds = BIT(RECORD_CLR),
	.measures = measures,
	.metrics = metrics,
	.findings = findings,
	.write = write_record,
	.conclude = conclude,
};
