// The finding `context_switches`: threads hand work to each other in such small pieces that the
// hand-offs are the work. A busy server switches as often, but for its framework or its sockets.
#include "collector/analysis/cpu/internal.h"

#define LEAST_PER_SECOND 20000
#define MOST_CPU_NS_EACH (20 * NS_PER_US)
#define LEAST_PERCENT 20

void judge_hand_offs(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	struct selection waits = selection_of(profile_find_measure(profile, "off_cpu"), process);
	struct selection running = selection_of_running(profile, process);
	uint64_t switches = selection_total(profile, &waits).count;
	uint64_t running_ns = selection_total(profile, &running).value;
	if (per_second(profile, process, switches) < LEAST_PER_SECOND ||
	    running_ns > switches * MOST_CPU_NS_EACH)
		return;
	running.activities = BIT(ACTIVITY_KERNEL);
	running.least_site = ROLE_APPLICATION;
	running.not_through = "System.Net.Sockets.";
	uint64_t kernel_ns = selection_total(profile, &running).value;
	if (percent_of(kernel_ns, running_ns) < LEAST_PERCENT)
		return;

	struct draft draft;
	draft_begin(&draft, context, &cpu_findings[FINDING_HAND_OFFS], process,
		    share_of(kernel_ns, running_ns));
	draft.finding.severity = SEVERITY_WARNING;
	json_put_number(&draft.evidence, "switches", switches);
	json_put_number(&draft.evidence, "cpu_ns", kernel_ns);
	buffer_printf(
		&draft.sentence,
		"Its threads were switched in %s times a second, each time for %s; %u%% of its "
		"CPU time went to the kernel",
		text_count((uint64_t)per_second(profile, process, switches)).text,
		text_duration(running_ns / switches).text, percent_of(kernel_ns, running_ns));
	draft_say_site(&draft, ", mostly from", draft_blame(&draft, &running).index);
	buffer_puts(&draft.advice,
		    "Hand work over in batches, or do it on the thread that has it.");
	draft_yield(&draft);
}
