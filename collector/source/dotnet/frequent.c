#include "collector/source/dotnet/frequent.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/requests.h"
#include "collector/source/dotnet/sessions.h"

// A runtime takes 100 ms to end a session, and no other command meanwhile.
#define BETWEEN_WINDOWS_NS (130 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)

// What one kind is to be like, as of one look under the lock.
struct wish {
	enum detail_subject subject;
	enum detail_level level;
	uint64_t period_ns;
	struct provider_list providers; // Empty if nobody asks for the kind.
	bool due;
};

static void wish_deinit(struct wish *wish)
{
	providers_deinit(&wish->providers);
}

static const struct provider *asks_for(const struct provider_list *providers, uint64_t keyword)
{
	const struct provider *clr = providers_find(providers, PROVIDER_CLR);
	return clr && clr->keywords & keyword ? clr : NULL;
}

static void read_wish(struct runtime *runtime, enum detail_subject subject, struct wish *wish)
{
	SCOPED_LOCK(&runtime->source->lock);
	struct frequent_kind *kind = &runtime->frequent[subject];
	uint64_t keyword = frequent_keywords[subject];
	*wish = (struct wish){ subject, kind->wanted, kind->period_ns,
			       .due = kind->due_ns && kind->due_ns <= clock_now_ns() };
	kind->due_ns = wish->due ? 0 : kind->due_ns;
	if (!kind->taken_out && !kind->wanted)
		return;
	const struct provider *standing = asks_for(&runtime->source->config->providers, keyword);
	if (standing && !runtime->paused)
		providers_join(&wish->providers, standing);
	array_for_each(item, &runtime->requests) {
		const struct request *request = *item;
		const struct provider *clr =
			request->withdrawn ? NULL : asks_for(&request->providers, keyword);
		if (clr && request->kind == REQUEST_EVENTS)
			providers_join(&wish->providers, clr);
		// Someone has asked for every one of them, and they would be counted twice.
		if (clr && request->kind == REQUEST_ADDED)
			wish->level = DETAIL_FULL;
	}
	if (wish->providers.count)
		wish->providers.items->keywords = keyword;
	else
		wish->level = DETAIL_FULL;
}

static struct merger_input *hold_merge(struct runtime *runtime)
{
	return merger_add_input(runtime->source->context->merger, "session", runtime->pid,
				INPUT_ESSENTIAL, 0);
}

static void declare(struct runtime *runtime, struct merger_input *input, uint64_t time_ns,
		    enum detail_subject subject, uint64_t weight)
{
	struct detail detail = { subject, runtime->frequent[subject].level, weight };
	merger_push_builtin(input, RECORD_DETAIL, time_ns, runtime->pid, runtime->pid, &detail);
}

static bool has_stacks(const struct runtime *runtime)
{
	return !runtime->source->config->no_runtime_stacks;
}

static struct error *start(struct runtime *runtime, const struct wish *wish, bool stacks,
			   bool window, uint64_t *claim)
{
	scoped(providers_deinit) struct provider_list asked = { 0 };
	plan_frequent_session(&asked, wish->providers.items,
			      runtime->info.major_version >= FIRST_VERSION_WITH_FILTERS,
			      wish->level == DETAIL_SAMPLED && !stacks);
	uint64_t serial = claims_add(runtime, &wish->providers,
				     (struct claim){ .standing = true,
						     .frequent = true,
						     .window = window,
						     .from_ns = window ? NEVER : 0 });
	TRY(sessions_start_side(
		runtime, serial,
		(struct session_options){ &asked, .use = BUFFER_EVENTS, .stacks = stacks }));
	sessions_await_providers(runtime);
	*claim = serial;
	return NULL;
}

// Returns when it ended.
static uint64_t release(struct runtime *runtime, uint64_t claim)
{
	SCOPED_LOCK(&runtime->source->lock);
	claims_release(runtime, claim);
	const struct claim *released = claims_find(runtime, claim);
	return released ? released->until_ns : clock_now_ns();
}

static struct error *change_level(struct runtime *runtime, const struct wish *wish)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	uint64_t claim = 0;
	if (wish->providers.count && wish->level != DETAIL_SAMPLED)
		TRY(start(runtime, wish, wish->level == DETAIL_FULL && has_stacks(runtime), false,
			  &claim));
	struct error *err = sessions_take_out(runtime, frequent_keywords[wish->subject]);
	struct merger_input *input = hold_merge(runtime);
	uint64_t now_ns = release(runtime, err ? claim : kind->claim);
	if (!err) {
		kind->level = wish->level;
		kind->claim = claim;
		kind->taken_out = kind->stacks_next = true;
		kind->uncounted_ns = 0;
		kind->counted_until_ns = now_ns;
		declare(runtime, input, now_ns, wish->subject, claim ? DETAIL_ONE : 0);
	}
	merger_close_input(input);
	return err;
}

// Its events are the recording's from when the session has warmed up until the claim's release.
static struct error *open_window(struct runtime *runtime, const struct wish *wish, bool stacks,
				 bool stands_for_gap)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	uint64_t claim = 0;
	TRY(start(runtime, wish, stacks, true, &claim));
	clock_sleep_ns(WARM_UP_NS);
	struct merger_input *input = hold_merge(runtime);
	uint64_t from_ns = claims_open_window(runtime, claim);
	clock_sleep_ns(stacks && !stands_for_gap ? STACKS_WINDOW_NS : COUNTING_WINDOW_NS);
	uint64_t until_ns = release(runtime, claim), weight = DETAIL_ONE;
	kind->uncounted_ns += from_ns - kind->counted_until_ns;
	kind->counted_until_ns = until_ns;
	if (stands_for_gap) {
		weight += DETAIL_ONE * kind->uncounted_ns / (until_ns - from_ns);
		kind->uncounted_ns = 0;
	}
	if (kind->level == DETAIL_SAMPLED) {
		declare(runtime, input, from_ns, wish->subject, weight);
		declare(runtime, input, until_ns, wish->subject, 0);
	}
	merger_close_input(input);
	return NULL;
}

// Sets the time until the next.
static struct error *take_turn(struct runtime *runtime, const struct wish *wish, uint64_t *wait_ns)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	// Irregular, so as to keep step with nothing in the program.
	*wait_ns = wish->period_ns * 3 / 4 + clock_now_ns() * 7919 % (wish->period_ns / 2);
	if (process_is_halted(runtime->endpoint->pid)) {
		kind->counted_until_ns = clock_now_ns();
		return NULL;
	}
	if (kind->level == DETAIL_FEW_STACKS)
		return open_window(runtime, wish, true, false);
	if (runtime->info.major_version < FIRST_VERSION_WITHOUT_STACKS || !has_stacks(runtime))
		return open_window(runtime, wish, has_stacks(runtime), true);
	bool stacks = kind->stacks_next;
	kind->stacks_next = !stacks;
	*wait_ns = stacks ? BETWEEN_WINDOWS_NS : sub_or_zero(*wait_ns, BETWEEN_WINDOWS_NS);
	return open_window(runtime, wish, stacks, !stacks);
}

static bool must_change(const struct frequent_kind *kind, const struct wish *wish)
{
	bool lasting = wish->providers.count && wish->level != DETAIL_SAMPLED;
	return wish->level != kind->level || (kind->taken_out && lasting != !!kind->claim);
}

static void tend(struct runtime *runtime, enum detail_subject subject)
{
	struct frequent_kind *kind = &runtime->frequent[subject];
	scoped(wish_deinit) struct wish wish;
	read_wish(runtime, subject, &wish);
	uint64_t wait_ns = 0;
	struct error *err = NULL;
	if (kind->failed && !wish.due)
		return;
	if (must_change(kind, &wish)) {
		err = change_level(runtime, &wish);
		wait_ns = kind->level ? BETWEEN_WINDOWS_NS : 0;
	} else if (kind->level && wish.due) {
		err = take_turn(runtime, &wish, &wait_ns);
	} else if (kind->taken_out) { // A rule may have brought the kind back.
		err = sessions_take_out(runtime, frequent_keywords[subject]);
	}
	kind->failed = err;
	if (err)
		log_debug("thinning the events of pid %" PRIu32 ": %s", runtime->pid, err->message);
	error_free(err);
	SCOPED_LOCK(&runtime->source->lock);
	if (!kind->due_ns && (wait_ns || kind->failed))
		kind->due_ns = clock_now_ns() + (kind->failed ? RETRY_NS : wait_ns);
}

void frequent_tend(struct runtime *runtime)
{
	for (enum detail_subject subject = 0; subject < FREQUENT_KINDS; subject++)
		tend(runtime, subject);
}

uint64_t frequent_due_ns(const struct runtime *runtime)
{
	uint64_t due_ns = NEVER;
	for (size_t i = 0; i < FREQUENT_KINDS; i++)
		due_ns = min_u64(due_ns, runtime->frequent[i].due_ns ?: NEVER);
	return due_ns;
}

void frequent_reset(struct runtime *runtime)
{
	struct merger_input *input = hold_merge(runtime);
	for (enum detail_subject subject = 0; subject < FREQUENT_KINDS; subject++) {
		struct frequent_kind *kind = &runtime->frequent[subject];
		bool was_thinned = kind->level;
		kind->level = DETAIL_FULL;
		kind->claim = 0;
		if (was_thinned)
			declare(runtime, input, clock_now_ns(), subject, DETAIL_ONE);
	}
	merger_close_input(input);
}
