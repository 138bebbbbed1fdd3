#include "collector/agent/artifacts/output_watch.h"

#include "collector/base/log.h"
#include "collector/platform/worker.h"

#define PATIENCE_NS NS_PER_S
#define PATIENCE_AT_THE_STOP_NS (5 * NS_PER_S)
#define GUARD_INTERVAL_NS (500 * NS_PER_MS)

struct output_watch {
	struct artifacts *artifacts;
	struct worker looker, guard;
	pthread_mutex_t lock;
	pthread_cond_t looked;
	struct output_state state;
	uint64_t state_ns; // When the look that found it began.
	_Atomic uint64_t looking_since_ns; // 0 between looks.
};

static void *look_when_woken(void *context)
{
	struct output_watch *watch = context;
	while (worker_sleep(&watch->looker, 3600 * NS_PER_S)) {
		uint64_t begun_ns = clock_now_ns();
		watch->looking_since_ns = begun_ns;
		struct artifact_list list = artifacts_list(watch->artifacts);
		struct output_state state = { artifacts_trouble(watch->artifacts), list.count, 0 };
		array_for_each(artifact, &list)
			state.size += artifact->size + artifact->summary_size;
		array_deinit(&list);
		watch->looking_since_ns = 0;
		SCOPED_LOCK(&watch->lock);
		watch->state = state;
		watch->state_ns = begun_ns;
		pthread_cond_broadcast(&watch->looked);
	}
	return NULL;
}

struct error *output_watch_start(struct artifacts *artifacts, struct output_watch **out)
{
	scoped_free struct output_watch *watch =
		must_make(struct output_watch, .artifacts = artifacts);
	TRY(worker_start(&watch->looker, "braid-output", look_when_woken, watch));
	*out = take_ptr(&watch);
	return NULL;
}

static bool has_hung_for(const struct output_watch *watch, uint64_t duration_ns)
{
	uint64_t since_ns = watch->looking_since_ns;
	return since_ns && clock_now_ns() >= since_ns + duration_ns;
}

struct output_state output_watch_look(struct output_watch *watch)
{
	uint64_t asked_ns = clock_now_ns();
	worker_wake(&watch->looker);
	SCOPED_LOCK(&watch->lock);
	while (watch->state_ns < asked_ns && !has_hung_for(watch, PATIENCE_NS) &&
	       lock_wait_until(&watch->looked, &watch->lock, asked_ns + PATIENCE_NS))
		continue;
	struct output_state state = watch->state;
	if (watch->state_ns < asked_ns && has_hung_for(watch, PATIENCE_NS))
		state.trouble = ETIMEDOUT;
	return state;
}

static void *guard(void *context)
{
	struct output_watch *watch = context;
	// Rounds are counted, since the clock also runs while the whole agent is stopped.
	for (uint64_t hung_ns = 0; worker_sleep(&watch->guard, GUARD_INTERVAL_NS);) {
		hung_ns = has_hung_for(watch, GUARD_INTERVAL_NS) ? hung_ns + GUARD_INTERVAL_NS : 0;
		if (hung_ns >= PATIENCE_AT_THE_STOP_NS) {
			log_warning("the output directory does not answer; leaving without saving "
				    "what is under way");
			_exit(1);
		}
		worker_wake(&watch->looker);
	}
	return NULL;
}

void output_watch_guard_stop(struct output_watch *watch)
{
	log_error_as_warning(worker_start(&watch->guard, "braid-guard", guard, watch));
}

void output_watch_stop(struct output_watch *watch)
{
	if (!watch)
		return;
	worker_stop(&watch->looker);
	worker_stop(&watch->guard);
	free(watch);
}
