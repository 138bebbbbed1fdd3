// The findings `throttled` and `cpu_starved`.
#include "collector/analysis/cpu/internal.h"

#define LEAST_THROTTLED 0.05
#define CRITICAL_THROTTLED 0.25
#define LEAST_TAKEN_CPUS 0.2
#define LEAST_TAKEN_SHARE 0.45 // Of what it had and what was taken. One rival as strong takes half.
#define NAMED_RIVALS 3
#define LEAST_PERCENT_TO_NAME 10

const struct finding_type cpu_findings[] = {
	[FINDING_THROTTLED] = { "throttled", "CPU quotas", RECORDED_QUOTAS, .preset = "sched",
				.symptoms = "gc_paused lock_contention cpu_hot " },
	[FINDING_STARVED] = { "cpu_starved", "competition for CPUs", RECORDED_SWITCHES,
			      .preset = "sched", .symptoms = "gc_paused lock_contention cpu_hot " },
	[FINDING_HOT] = { "cpu_hot", "hot code", RECORDED_CPU | RECORDED_RUNTIME_SAMPLES,
			  .preset = "cpu-sampling" },
	[FINDING_HAND_OFFS] = { "context_switches", "hand-offs between threads", RECORDED_SWITCHES,
				.preset = "sched", .symptoms = "cpu_hot " },
	{ 0 },
};

static void say_own_use(struct draft *draft, uint32_t process)
{
	const struct profile *profile = draft->context->profile;
	struct selection running = selection_of_running(profile, process);
	uint64_t running_ns = selection_total(profile, &running).value;
	running.least_site = ROLE_APPLICATION;
	struct ranked site = draft_blame(draft, &running);
	if (percent_of(site.total, running_ns) < LEAST_PERCENT_TO_NAME)
		return;
	draft_say_site(draft,
		       text_format("; %u%% of its own CPU time went to",
				   percent_of(site.total, running_ns))
			       .text,
		       site.index);
}

static void judge_quota(const struct analysis_context *context, uint32_t process,
			const struct shortage *shortage)
{
	const struct profile_process *entry = &context->profile->processes.items[process];
	double share = threads_of(context->profile, process, shortage->throttled_ns);
	if (share < LEAST_THROTTLED)
		return;
	struct draft draft;
	draft_begin(&draft, context, &cpu_findings[FINDING_THROTTLED], process, share);
	draft.finding.severity = share >= CRITICAL_THROTTLED ? SEVERITY_CRITICAL : SEVERITY_WARNING;
	json_put_number(&draft.evidence, "throttled_ns", shortage->throttled_ns);
	json_put_text(&draft.evidence, "cgroup", shortage->cgroup);
	json_put_known(&draft.evidence, "quota_us", shortage->quota_us, shortage->quota_us);
	json_put_known(&draft.evidence, "period_us", shortage->quota_us, shortage->period_us);
	buffer_printf(&draft.sentence, "For %u%% of the time it was throttled by ",
		      percent_of(shortage->throttled_ns, entry->observed_ns));
	say_cpu_limit(&draft.sentence, shortage->cgroup, shortage->quota_us, shortage->period_us);
	say_own_use(&draft, process);

	buffer_puts(&draft.advice, "Use less CPU in that cgroup, or ");
	struct confinement where = process_confinement(entry);
	where.cgroup = shortage->cgroup ?: where.cgroup;
	// What it takes while it may run is what it would take all the time.
	double limit = share_of(shortage->quota_us, shortage->period_us);
	double wanted = limit / (1 - (share < 0.9 ? share : 0.9));
	if (shortage->quota_us && shortage->period_us)
		say_raise_cpu_limit(&draft.advice, where, (uint64_t)wanted + 1,
				    shortage->period_us);
	else
		buffer_puts(&draft.advice, "raise the limit");
	buffer_puts(&draft.advice, "; the process may then take that much CPU at any time.");
	draft_yield(&draft);
}

ORDER(most_taken_first, struct taker, COMPARE(b->ns, a->ns));

static void judge_rivals(const struct analysis_context *context, uint32_t process,
			 const struct shortage *shortage)
{
	const struct profile *profile = context->profile;
	const struct profile_process *entry = &profile->processes.items[process];
	uint64_t had_ns = entry->values[selection_of_running(profile, process).measure];
	// Without samples, one CPU is as good a guess as any.
	had_ns = profile->recorded & RECORDED_CPU ? had_ns : entry->observed_ns;
	double share = share_of(shortage->taken_ns, shortage->taken_ns + had_ns);
	double cpus = threads_of(profile, process, shortage->taken_ns);
	if (cpus < LEAST_TAKEN_CPUS || share < LEAST_TAKEN_SHARE)
		return;
	struct taker rivals[RIVAL_COUNT];
	qsort(memcpy(rivals, shortage->rivals, sizeof(rivals)), RIVAL_COUNT, sizeof(*rivals),
	      most_taken_first);

	struct draft draft;
	draft_begin(&draft, context, &cpu_findings[FINDING_STARVED], process,
		    share < cpus ? share : cpus);
	json_put_number(&draft.evidence, "taken_ns", shortage->taken_ns);
	buffer_printf(&draft.sentence, "Its threads %swaited for %.1f CPUs that others held:",
		      profile->recorded & RECORDED_QUOTAS ? "" : "were throttled, or ", cpus);
	json_open(&draft.evidence, "rivals", '[');
	for (size_t i = 0; i < NAMED_RIVALS && rivals[i].ns > shortage->taken_ns / 20; i++) {
		json_open(&draft.evidence, NULL, '{');
		json_put_text(&draft.evidence, "name", rivals[i].name);
		json_put_number(&draft.evidence, "ns", rivals[i].ns);
		json_close(&draft.evidence, "}");
		buffer_printf(&draft.sentence, "%s %s %u%%", i ? "," : "", rivals[i].name,
			      percent_of(rivals[i].ns, shortage->taken_ns));
	}
	json_close(&draft.evidence, "]");
	say_own_use(&draft, process);
	buffer_puts(&draft.advice, "Move or limit the others. Or, for this process to go first, ");
	say_raise_cpu_weight(&draft.advice, process_confinement(entry));
	buffer_puts(&draft.advice, "; the others then get less.");
	draft_yield(&draft);
}

void judge_shortage(const struct analysis_context *context, uint32_t process,
		    const struct shortage *shortage)
{
	judge_quota(context, process, shortage);
	judge_rivals(context, process, shortage);
}
