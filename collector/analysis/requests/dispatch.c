// Follows work through the thread pool's queue, to tell how long a run had been due.
//
// The thread that watches sockets is a source. Before .NET 11 it queues one item for all their
// events, and does not say which socket woke it. So for a request that it brings, only a range of
// arrivals is certain.
#include "collector/analysis/requests/internal.h"

#define MAX_QUEUED 32768 // Of all processes.
#define MAX_WAKINGS 4096
// A thread that has run for longer was not woken for what it does now.
#define FRESHLY_WOKEN_NS NS_PER_MS
// An item that has worked for longer was not queued for what it starts now.
#define FRESHLY_TAKEN_NS (2 * NS_PER_MS)
// From a wait this long on, events pile up behind a source's item; and they are worked off so soon.
#define BACKLOG_NS (20 * NS_PER_MS)

void dispatch_note_waking(struct worker *worker, uint64_t woken_ns)
{
	size_t bytes = array_memory(&worker->wakings);
	if (worker->wakings.count == MAX_WAKINGS)
		array_remove(&worker->wakings, 0, MAX_WAKINGS / 2);
	*array_add(&worker->wakings) = woken_ns;
	worker->server->tracker->history_bytes += array_memory(&worker->wakings) - bytes;
}

// What the source brought had come by the time that it last ran.
static uint64_t certainly_due(const struct worker *worker, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	const struct worker *source = map_get(&worker->server->workers, dispatch->source_tid);
	if (!dispatch->shared)
		return dispatch->certain_ns;
	if (!source || !source->off_cpu)
		return now_ns;
	return min_u64(max_u64(source->left_ns, dispatch->hops[dispatch->hop_count - 1].from_ns),
		       now_ns);
}

// Events are handled in the order in which they woke the source, so each takes the oldest waking
// that is left. Returns `latest_ns` if the wait was short, or there is none.
static uint64_t take_waking(struct worker *worker, uint64_t latest_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	struct worker *source = map_get(&worker->server->workers, dispatch->source_tid);
	if (!source || dispatch->timer || sub_or_zero(latest_ns, dispatch->root_ns) < BACKLOG_NS)
		return latest_ns;
	__auto_type wakings = &source->wakings;
	size_t at = bisect(i, wakings->count, wakings->items[i] >= dispatch->root_ns);
	if (at == wakings->count || wakings->items[at] >= latest_ns)
		return latest_ns;
	uint64_t woken_ns = wakings->items[at];
	array_remove(wakings, at, 1);
	return woken_ns;
}

// Forgets how a thread came by its item, if what it starts now is that item's own doing.
static void drop_if_stale(struct worker *worker, uint64_t now_ns)
{
	struct dispatch *dispatch = &worker->dispatch;
	if (!dispatch->hop_count || dispatch->direct || (dispatch->timer && !dispatch->spent))
		return;
	struct interval since = { dispatch->hops[dispatch->hop_count - 1].taken_ns, now_ns };
	uint64_t own_ns = interval_length(since);
	if (own_ns > FRESHLY_TAKEN_NS) {
		timeline_for_each(stretch, &worker->history, since)
			if (stretch->cause == CAUSE_RUN_QUEUE || stretch->cause == CAUSE_THROTTLED)
				own_ns -= interval_length(interval_common(stretch->when, since));
	}
	if (own_ns > FRESHLY_TAKEN_NS || dispatch->spent)
		*dispatch = (struct dispatch){ .work_id = dispatch->work_id };
}

uint64_t dispatch_due_ns(struct worker *worker, struct request *request, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	drop_if_stale(worker, now_ns);
	bool is_new = !request->settled_ns;
	if (!dispatch->hop_count || (is_new && (dispatch->spent || dispatch->timer)))
		return now_ns;
	uint64_t certain_ns = certainly_due(worker, now_ns),
		 likely_ns = take_waking(worker, certain_ns);
	if (!is_new)
		return min_u64(dispatch->root_ns, dispatch->hops[0].from_ns);
	request->told.estimated_ns = certain_ns - likely_ns;
	return likely_ns;
}

// Until a thread takes an item, whatever keeps it from a CPU delays the item, and whatever else it
// does is the pool's wait.
static void add_hop(struct worker *worker, const struct hop *hop, struct interval when)
{
	struct request *request = worker->request;
	const struct worker *taker = map_get(&worker->server->workers, hop->tid);
	struct interval queued = { when.start_ns, min_u64(hop->taken_ns, when.end_ns) };
	uint64_t told_ns = when.start_ns;
	if (taker && interval_length(when) >= LEAST_BLAMED_NS) {
		timeline_for_each(stretch, &taker->history, when) {
			struct stretch part = *stretch;
			part.when = interval_common(part.when, when);
			if (part.cause != CAUSE_RUN_QUEUE && part.cause != CAUSE_THROTTLED) {
				part.when.start_ns = max_u64(part.when.start_ns, queued.end_ns);
				if (part.cause != CAUSE_CPU || !interval_length(part.when))
					continue;
			}
			run_add_piece(request, worker->run,
				      (struct stretch){ { told_ns, part.when.start_ns },
							.cause = CAUSE_THREAD_POOL });
			run_add_piece(request, worker->run, part);
			told_ns = part.when.end_ns;
		}
	}
	run_add_piece(request, worker->run,
		      (struct stretch){ { told_ns, when.end_ns }, .cause = CAUSE_THREAD_POOL });
}

void dispatch_add_lead(struct worker *worker, uint64_t from_ns, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	if (dispatch->hop_count)
		run_add_piece(
			worker->request, worker->run,
			(struct stretch){ { from_ns, min_u64(dispatch->hops[0].from_ns, now_ns) },
					  .cause = CAUSE_THREAD_POOL });
	for (unsigned i = 0; i < dispatch->hop_count; i++) {
		struct hop hop = dispatch->hops[i];
		bool last = i + 1 == dispatch->hop_count;
		struct interval when = { max_u64(hop.from_ns, from_ns),
					 last ? now_ns : dispatch->hops[i + 1].from_ns };
		hop.taken_ns = last && dispatch->spent ? now_ns : hop.taken_ns;
		if (interval_length(when))
			add_hop(worker, &hop, when);
	}
}

static void add_hop_to(struct dispatch *dispatch, struct hop hop)
{
	if (dispatch->hop_count == MAX_HOPS) {
		memmove(dispatch->hops, dispatch->hops + 1, sizeof(dispatch->hops) - sizeof(hop));
		dispatch->hop_count--;
		dispatch->request = 0;
	}
	dispatch->hops[dispatch->hop_count++] = hop;
}

// A source's item queues itself again for help, which finds the events that piled up behind it.
static struct dispatch dispatch_of_help(const struct dispatch *first, uint64_t now_ns)
{
	const struct hop *hop = &first->hops[first->hop_count - 1];
	uint64_t until_ns = hop->taken_ns >= hop->from_ns + BACKLOG_NS ? hop->taken_ns + BACKLOG_NS
								       : first->backlog_until_ns;
	return (struct dispatch){ .root_ns = now_ns < until_ns ? first->root_ns : now_ns,
				  .backlog_until_ns = until_ns,
				  .source_tid = first->source_tid,
				  .direct = true,
				  .shared = true };
}

static struct dispatch dispatch_of_new_item(struct worker *worker, uint64_t work_id,
					    uint64_t now_ns)
{
	struct dispatch dispatch = { .root_ns = now_ns, .certain_ns = now_ns };
	if (worker->request) {
		dispatch.request = worker->request->serial;
		dispatch.run = worker->run;
	} else if (!worker->in_pool) {
		bool fresh = worker->resumed_ns && now_ns < worker->resumed_ns + FRESHLY_WOKEN_NS;
		if (fresh && !worker->is_source)
			dispatch_note_waking(worker, worker->ready_ns);
		worker->is_source = true;
		dispatch =
			(struct dispatch){ .root_ns = fresh ? worker->ready_ns : now_ns,
					   .certain_ns = now_ns,
					   .source_tid = worker->tid,
					   .direct = true,
					   .shared = work_id == (worker->last_work_id ?: work_id) };
		worker->last_work_id = work_id;
		if (fresh)
			add_hop_to(&dispatch, (struct hop){ worker->ready_ns, 0, worker->tid });
	} else if (work_id == worker->dispatch.work_id && worker->dispatch.shared) {
		dispatch = dispatch_of_help(&worker->dispatch, now_ns);
	} else {
		drop_if_stale(worker, now_ns);
		if (worker->dispatch.hop_count) {
			dispatch = worker->dispatch;
			dispatch.certain_ns =
				dispatch.direct ? certainly_due(worker, now_ns) : now_ns;
			dispatch.direct = dispatch.shared = dispatch.spent = false;
		}
	}
	dispatch.work_id = work_id;
	add_hop_to(&dispatch, (struct hop){ .from_ns = now_ns });
	return dispatch;
}

void dispatch_enqueue(struct worker *worker, uint64_t work_id, uint64_t now_ns)
{
	struct server *server = worker->server;
	struct tracker *tracker = server->tracker;
	struct dispatch *item = map_get(&server->queued, work_id);
	if (!item) {
		// Tasks that are run inline leave the queue without a word, and pile up here.
		if (tracker->queued_count >= MAX_QUEUED) {
			tracker->queued_count -= server->queued.count;
			map_deinit_freeing(&server->queued);
		}
		item = must_put(&server->queued, work_id,
				take_ptr(&tracker->spare_item) ?: must_new(struct dispatch));
		tracker->queued_count++;
	}
	*item = dispatch_of_new_item(worker, work_id, now_ns);
}

void dispatch_dequeue(struct worker *worker, uint64_t work_id, uint64_t now_ns)
{
	struct tracker *tracker = worker->server->tracker;
	struct dispatch *item = map_remove(&worker->server->queued, work_id);
	worker->in_pool = true;
	worker->dispatch = item ? *item : (struct dispatch){ .work_id = work_id };
	if (!item)
		return;
	worker->dispatch.hops[item->hop_count - 1].taken_ns = now_ns;
	worker->dispatch.hops[item->hop_count - 1].tid = worker->tid;
	tracker->queued_count--;
	free(tracker->spare_item);
	tracker->spare_item = item;
}
