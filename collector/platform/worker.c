#include "collector/platform/worker.h"

#include "collector/platform/thread.h"

struct error *worker_start(struct worker *worker, const char *name, void *(*run)(void *),
			   void *context)
{
	TRY(thread_start(&worker->thread, name, run, context));
	worker->started = true;
	return NULL;
}

void worker_wake(struct worker *worker)
{
	SCOPED_LOCK(&worker->lock);
	worker->woken = true;
	pthread_cond_signal(&worker->changed);
}

bool worker_sleep(struct worker *worker, uint64_t duration_ns)
{
	uint64_t deadline_ns = clock_now_ns() + duration_ns;
	SCOPED_LOCK(&worker->lock);
	while (!worker->woken && !worker->stopping &&
	       lock_wait_until(&worker->changed, &worker->lock, deadline_ns))
		continue;
	worker->woken = false;
	return !worker->stopping;
}

void worker_stop(struct worker *worker)
{
	worker->stopping = true;
	worker_wake(worker);
	if (worker->started)
		pthread_join(worker->thread, NULL);
	worker->started = false;
}

uint64_t retry_delay_ns(unsigned failures, uint64_t max_ns)
{
	uint64_t delay_ns = min_u64(NS_PER_S << min_u64(sub_or_zero(failures, 1), 16), max_ns);
	return delay_ns / 4 * 3 + (uint64_t)arc4random_uniform(1000) * (delay_ns / 2000);
}
