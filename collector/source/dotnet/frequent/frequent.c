#include "collector/source/dotnet/frequent/frequent.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/frequent/take_out.h"
#include "collector/source/dotnet/frequent/turn.h"
#include "collector/source/dotnet/requests.h"
#include "collector/source/dotnet/sessions.h"

// A runtime takes 100 ms to end a session, and no other command meanwhile.
#define FIRST_TURN_NS (130 * NS_PER_MS)
#define SHORTEST_WAIT_NS (200 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)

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

static struct error *change_level(struct runtime *runtime, const struct wish *wish)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	uint64_t claim = 0;
	bool stacks = wish->level == DETAIL_FULL && !runtime->source->config->no_runtime_stacks;
	if (wish->providers.count && wish->level != DETAIL_SAMPLED)
		TRY(turn_start_session(runtime, wish, stacks, (struct claim){ 0 }, &claim));
	struct error *err = take_out(runtime, frequent_keywords[wish->subject]);
	struct merger_input *input = turn_hold_merge(runtime);
	uint64_t now_ns = turn_release(runtime, err ? claim : kind->claim);
	if (!err) {
		kind->level = wish->level;
		kind->level_since_ns = now_ns;
		kind->claim = claim;
		kind->taken_out = true;
		turns_begin(runtime, wish->subject, now_ns);
		turn_declare(runtime, input, now_ns, wish->subject, claim ? DETAIL_ONE : 0);
	}
	merger_close_input(input);
	return err;
}

static bool must_change(const struct frequent_kind *kind, const struct wish *wish)
{
	bool lasting = wish->providers.count && wish->level != DETAIL_SAMPLED;
	return wish->level != kind->level || (kind->taken_out && lasting != !!kind->claim);
}

// A turn stands for half of the wait after it, although the storm may end at any time in that. So
// the waits grow with the storm, and that error stays a small share of the whole.
static uint64_t next_wait_ns(const struct frequent_kind *kind, uint64_t period_ns)
{
	uint64_t now_ns = clock_now_ns(), age_ns = now_ns - kind->level_since_ns;
	if (kind->level == DETAIL_SAMPLED)
		period_ns = min_u64(period_ns, max_u64(age_ns / 2, SHORTEST_WAIT_NS));
	// Irregular, so as to keep step with nothing in the program.
	return period_ns * 3 / 4 + now_ns * 7919 % (period_ns / 2);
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
		wait_ns = kind->level ? FIRST_TURN_NS : 0;
	} else if (kind->level && wish.due) {
		wait_ns = next_wait_ns(kind, wish.period_ns);
		err = turn_take(runtime, &wish, wait_ns);
	} else if (kind->taken_out) { // A rule may have brought the kind back.
		err = take_out(runtime, frequent_keywords[subject]);
	}
	kind->failed = err;
	if (err)
		log_debug("thinning the events of pid %" PRIu32 ": %s", runtime->pid, err->message);
	error_free(err);
	SCOPED_LOCK(&runtime->source->lock);
	if (!kind->due_ns && (wait_ns || kind->failed))
		kind->due_ns = clock_now_ns() + (kind->failed ? RETRY_NS : wait_ns);
}

// When a session ends while others go on, a runtime keeps making its events, for nobody, until the
// next session starts or ends. So one follows that asks for nothing.
static void clear_keywords(struct runtime *runtime)
{
	char name[] = PROVIDER_CLR;
	struct provider_list nothing = { &(struct provider){ name, .level = LEVEL_CRITICAL }, 1,
					 1 };
	runtime->has_stale_keywords = false;
	if ((!runtime->streams.count && !runtime->user_events) ||
	    runtime->info.major_version < FIRST_VERSION_TO_THIN)
		return;
	uint64_t claim = claims_add(runtime, &(struct provider_list){ 0 }, (struct claim){ 0 });
	error_free(sessions_start_side(
		runtime, claim, (struct session_options){ &nothing, .use = BUFFER_COUNTERS }));
	turn_release(runtime, claim);
}

void frequent_tend(struct runtime *runtime)
{
	if (runtime->has_stale_keywords && !process_is_halted(runtime->endpoint->pid))
		clear_keywords(runtime);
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
	struct merger_input *input = turn_hold_merge(runtime);
	for (enum detail_subject subject = 0; subject < FREQUENT_KINDS; subject++) {
		struct frequent_kind *kind = &runtime->frequent[subject];
		bool was_thinned = kind->level;
		kind->level = DETAIL_FULL;
		kind->claim = 0;
		if (was_thinned)
			turn_declare(runtime, input, clock_now_ns(), subject, DETAIL_ONE);
	}
	merger_close_input(input);
}
