// What each thread did lately, for the requests that it held up.
#include "collector/analysis/requests/internal.h"

#define ASSURED_STRETCHES 32
#define MAX_STRETCHES 8192
#define MAX_HISTORY_BYTES (8 * MIB)
#define LONGEST_HISTORY_NS (30 * NS_PER_S)

struct worker *worker_of(struct server *server, uint32_t tid)
{
	struct worker *worker = map_get(&server->workers, tid);
	if (likely(worker))
		return worker;
	worker = must_make(struct worker, server, tid, .cpu = CPU_UNKNOWN);
	must_put(&server->tracker->workers, tid, worker);
	return must_put(&server->workers, tid, worker);
}

static bool may_grow(const struct worker *worker)
{
	size_t count = worker->history.count;
	if (count < ASSURED_STRETCHES)
		return true;
	return count < MAX_STRETCHES &&
	       worker->server->tracker->history_bytes < MAX_HISTORY_BYTES &&
	       worker->history.items[count / 2].when.end_ns + LONGEST_HISTORY_NS > worker->known_ns;
}

void history_add(struct worker *worker, struct stretch stretch)
{
	__auto_type history = &worker->history;
	worker->known_ns = stretch.when.end_ns;
	if (history->count && stretch_extend(&history->items[history->count - 1], &stretch))
		return;
	size_t half = history->count / 2, bytes = array_memory(history);
	if (history->count == history->capacity && !may_grow(worker))
		array_remove(history, 0, half);
	*array_add(history) = stretch;
	worker->server->tracker->history_bytes += array_memory(history) - bytes;
}

bool history_open_stretch(const struct worker *worker, uint64_t now_ns, struct stretch *stretch)
{
	const struct site *site = worker->seen_site;
	*stretch = (struct stretch){ { max_u64(worker->left_ns, worker->known_ns), now_ns },
				     .site = site,
				     .cause = CAUSE_BLOCKED };
	if (worker->left_as == THREAD_RUNNABLE)
		*stretch = (struct stretch){ stretch->when, .cause = CAUSE_RUN_QUEUE };
	else if (worker->lock || (site && site->activity == WAIT_FOR_LOCK))
		stretch->cause = CAUSE_LOCK;
	else if (worker->left_as == THREAD_IO_WAIT || (site && site->activity == WAIT_FOR_DISK))
		stretch->cause = CAUSE_DISK;
	return worker->off_cpu && interval_length(stretch->when);
}

static void weigh(const struct worker *worker, const struct stretch *stretch, struct interval when,
		  uint64_t id)
{
	struct tracker *tracker = worker->server->tracker;
	uint64_t ns = interval_length(interval_common(stretch->when, when));
	if (stretch->cause == CAUSE_THROTTLED || !stretch->site)
		return;
	if (stretch->cause == CAUSE_CPU)
		ns = scaled(stretch->samples * model_sample_period_ns(tracker->model,
								      worker->server->process.pid),
			    ns, interval_length(stretch->when));
	share_add(&tracker->weights, (struct share){ .site = stretch->site, .id = id, ns });
}

void history_weigh(const struct worker *worker, struct interval when, uint64_t id)
{
	struct stretch open;
	timeline_for_each(stretch, &worker->history, when)
		weigh(worker, stretch, when, id);
	if (history_open_stretch(worker, when.end_ns, &open))
		weigh(worker, &open, when, id);
}

static bool occupies(const struct stretch *stretch)
{
	return stretch->cause != CAUSE_THROTTLED && stretch->site && stretch->site->in_work_item;
}

// A wait has a stack only once it ends. Until then the last one on the same route stands in.
static void weigh_open_wait(const struct worker *worker, struct interval when)
{
	struct stretch open;
	if (!history_open_stretch(worker, when.end_ns, &open) || open.cause == CAUSE_RUN_QUEUE)
		return;
	const struct route *route = worker->request ? worker->request->route : NULL;
	if (!open.site && route)
		open.site = route->blocker ?: site_of_route(worker->server, route);
	if (route || occupies(&open))
		weigh(worker, &open, when, 0);
}

void history_weigh_pool(struct server *server, struct interval when)
{
	map_for_each_value(const struct worker, worker, &server->workers) {
		if (!worker->in_pool)
			continue;
		timeline_for_each(stretch, &worker->history, when)
			if (occupies(stretch))
				weigh(worker, stretch, when, 0);
		weigh_open_wait(worker, when);
	}
}
