#include "collector/pipeline/budget/governor.h"

#include <math.h>

#include "collector/base/lock.h"
#include "collector/clr/frequent_events.h"
#include "collector/pipeline/budget/meter.h"
#include "collector/platform/files/proxy.h"
#include "collector/source/dotnet/source.h"
#include "collector/source/kernel/watches.h"

#define ROUND_NS (100 * NS_PER_MS)
#define STORM_A_CPU_SECOND 150000 // Of switches.

struct governor {
	const struct source_context *context;
	const struct model *model;
	struct meter meter;
	ARRAY(struct spender *) spenders;
	uint64_t decided_ns, measured_ns;

	pthread_mutex_t lock;
	struct dotnet_source *dotnet; // NULL once it has stopped.
	struct policy policy;
	struct spending spending;
};

static uint64_t measure(const struct governor *governor)
{
	return cpu_ns_with_file_proxies() + watches_bpf_ns(governor->context->watches);
}

struct governor *governor_create(const struct source_context *context, const struct model *model,
				 struct dotnet_source *dotnet)
{
	struct governor *governor =
		must_make(struct governor, context, model,
			  .meter = { model, .position_ns = context->start_ns },
			  .decided_ns = clock_now_ns(), .lock = PTHREAD_MUTEX_INITIALIZER,
			  .dotnet = dotnet, .policy.budget = context->config->budget);
	governor->measured_ns = measure(governor);
	policy_start(&governor->policy, governor->decided_ns);
	return governor;
}

void governor_destroy(struct governor *governor)
{
	if (!governor)
		return;
	meter_deinit(&governor->meter);
	array_deinit(&governor->spenders);
	free(governor);
}

void governor_write(struct governor *governor, const struct record *record)
{
	meter_write(&governor->meter, record);
}

static unsigned steps_of_events(const struct governor *governor, unsigned version,
				enum detail_subject subject)
{
	const struct recording_config *config = governor->context->config;
	// Each of these was asked for, and ending a session early would undo it.
	if (config->block_when_full || config->rundown == RUNDOWN_END ||
	    config->session == SESSION_USER_EVENTS ||
	    governor->policy.budget.kept_keywords & frequent_keywords[subject] ||
	    version < FIRST_VERSION_TO_THIN)
		return 0;
	bool drops_stacks = version >= FIRST_VERSION_WITHOUT_STACKS && !config->no_runtime_stacks;
	return BIT(DETAIL_SAMPLED) | (drops_stacks ? BIT(DETAIL_FEW_STACKS) : 0);
}

static void prepare(struct governor *governor, struct metered *metered, uint64_t now_ns)
{
	struct watches *watches = governor->context->watches;
	struct account *accounts = metered->spender.accounts;
	for (enum detail_subject subject = 0; subject < FREQUENT_KINDS; subject++)
		accounts[subject].demand.steps =
			steps_of_events(governor, metered->reading.major_version, subject);
	bool pauses_unseen =
		metered->reading.major_version && !watches_have_flag(watches, metered->pid);
	unsigned both = watches_can_thin(watches) ? BIT(1) | BIT(2) : 0;
	accounts[DETAIL_SWITCHES].demand.steps = pauses_unseen ? both & BIT(2) : both;
	accounts[DETAIL_SAMPLES].demand.steps = watches_can_thin_samples(watches) ? both : 0;

	uint64_t cpu_ns = policy_suspects_storm(&governor->policy, &metered->spender)
				  ? clock_process_cpu_ns(metered->pid)
				  : 0;
	metered->spender.cpus = cpu_ns && metered->cpu_ns
					? (double)sub_or_zero(cpu_ns, metered->cpu_ns) /
						  (double)(now_ns - governor->decided_ns)
					: 0;
	metered->cpu_ns = cpu_ns;
}

static void tell_kernel(struct governor *governor, struct metered *metered)
{
	struct watches *watches = governor->context->watches;
	struct account *accounts = metered->spender.accounts;
	unsigned step = accounts[DETAIL_SWITCHES].demand.step;
	enum detail_level switches = !step ? DETAIL_FULL
				     : step == 1 && watches_have_flag(watches, metered->pid)
					     ? DETAIL_IN_PAUSES
					     : DETAIL_LONG_WAITS;
	uint32_t stride = sample_stride_at(accounts[DETAIL_SAMPLES].demand.step);
	if (switches == metered->switch_level && stride == metered->sample_stride)
		return;
	struct merger_input *input =
		merger_add_input(governor->context->merger, "collector", 0, INPUT_ESSENTIAL, 0);
	// The trace must never promise more than was recorded.
	uint64_t before_ns = clock_now_ns();
	bool done = watches_set(watches, metered->pid, switches, stride);
	uint64_t after_ns = clock_now_ns();
	if (done && switches != metered->switch_level)
		merger_push_builtin(input, RECORD_DETAIL,
				    switches > metered->switch_level ? before_ns : after_ns,
				    metered->pid, metered->pid,
				    &(struct detail){ DETAIL_SWITCHES, switches, DETAIL_ONE });
	if (done && stride != metered->sample_stride)
		merger_push_builtin(input, RECORD_DETAIL, after_ns, metered->pid, metered->pid,
				    &(struct detail){ DETAIL_SAMPLES,
						      stride > 1 ? DETAIL_SAMPLED : DETAIL_FULL,
						      stride * DETAIL_ONE });
	merger_close_input(input);
	metered->switch_level = done ? switches : metered->switch_level;
	metered->sample_stride = done ? stride : metered->sample_stride;
}

static void carry_out(struct governor *governor, struct metered *metered, uint64_t elapsed_ns)
{
	uint64_t period_ns = policy_period_ns(&governor->policy);
	for (enum detail_subject subject = 0; subject < DETAIL_SUBJECTS; subject++) {
		const struct demand *demand = &metered->spender.accounts[subject].demand;
		governor->spending.reduced[subject] +=
			model_detail(governor->model, metered->pid, subject) != DETAIL_FULL;
		governor->spending.in_targets_ns +=
			(uint64_t)(cost_in_target(subject, demand, period_ns) * (double)elapsed_ns);
		// Again and again, since a runtime that is attached anew has forgotten it.
		if (subject < FREQUENT_KINDS &&
		    (demand->step || metered->reading.kinds[subject].level))
			dotnet_source_set_detail(governor->dotnet, metered->pid, subject,
						 (enum detail_level)demand->step, period_ns);
	}
	tell_kernel(governor, metered);
	const struct demand *switches = &metered->spender.accounts[DETAIL_SWITCHES].demand;
	bool in_storm = metered->switch_level &&
			switches->rate > STORM_A_CPU_SECOND * fmax(metered->spender.cpus, 1);
	if (in_storm != metered->in_storm)
		watches_set_storm(governor->context->watches, metered->pid,
				  metered->in_storm = in_storm);
}

void governor_advance(struct governor *governor, uint64_t position_ns, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - governor->decided_ns;
	if (elapsed_ns < ROUND_NS)
		return;
	SCOPED_LOCK(&governor->lock);
	if (!governor->dotnet)
		return;
	meter_read(&governor->meter, governor->dotnet, position_ns, elapsed_ns);
	governor->spenders.count = 0;
	map_for_each_value(struct metered, metered, &governor->meter.processes) {
		prepare(governor, metered, now_ns);
		*array_add(&governor->spenders) = &metered->spender;
	}
	uint64_t measured_ns = measure(governor);
	policy_decide(&governor->policy, governor->spenders.items, governor->spenders.count, now_ns,
		      elapsed_ns, sub_or_zero(measured_ns, governor->measured_ns));
	memset(governor->spending.reduced, 0, sizeof(governor->spending.reduced));
	map_for_each_value(struct metered, metered, &governor->meter.processes)
		carry_out(governor, metered, elapsed_ns);
	governor->decided_ns = now_ns;
	governor->measured_ns = measured_ns;
}

void governor_resize(struct governor *governor, struct budget budget)
{
	SCOPED_LOCK(&governor->lock);
	if (budget_is_on(&budget) && budget_is_on(&governor->policy.budget))
		governor->policy.budget = budget;
}

void governor_stop(struct governor *governor)
{
	if (!governor)
		return;
	SCOPED_LOCK(&governor->lock);
	governor->dotnet = NULL;
}

struct spending governor_spending(struct governor *governor)
{
	SCOPED_LOCK(&governor->lock);
	struct spending spending = governor->spending;
	spending.budget = governor->policy.budget.share;
	spending.bpf_ns = watches_bpf_ns(governor->context->watches);
	return spending;
}
