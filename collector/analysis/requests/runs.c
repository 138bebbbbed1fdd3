// Which request each thread works for, and what made it take that up.
#include "collector/analysis/profile/profile.h"
#include "collector/analysis/requests/internal.h"

#define MAX_QUEUED 32768 // Of all processes.
#define RECENT_TIMERS 8
#define MAX_TIMERS 512
// Continuations that follow one another lay a request down and take it up again.
#define SAME_RUN_NS (100 * NS_PER_US)
// A thread that has run for longer was not woken for what it does now.
#define FRESHLY_WOKEN_NS NS_PER_MS

struct request *request_at(const struct server *server, const struct activity_path *path)
{
	struct request *request = NULL;
	for (unsigned i = path->depth; i-- && !request;)
		request = map_get(&server->requests, path->keys[i]);
	return request;
}

// The thread that waits on sockets queues one item for all their events. Ours may have come after
// that, but not after this thread last ran.
static uint64_t certainly_due(const struct worker *worker, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	const struct worker *source = map_get(&worker->server->workers, dispatch->source_tid);
	if (!source || !source->off_cpu || !dispatch->hop_count)
		return now_ns;
	return min_u64(max_u64(source->left_ns, dispatch->hops[dispatch->hop_count - 1].from_ns),
		       now_ns);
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

static void add_lead(struct worker *worker, uint64_t from_ns, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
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

static void find_parent(const struct dispatch *dispatch, const struct request *request,
			struct run *run)
{
	if (dispatch->request == request->serial) {
		run->parent = dispatch->run;
		return;
	}
	for (size_t i = request->timers.count; dispatch->timer && i--;) {
		const struct timer *timer = &request->timers.items[i];
		if (timer->id + 1 == dispatch->timer) {
			run->parent = timer->run;
			run->timer_set_ns = timer->set_ns;
			run->timer_due_ns = min_u64(timer->due_ns, run->when.start_ns);
			return;
		}
	}
}

static void take_up(struct worker *worker, struct request *request)
{
	worker->request = request;
	request->workers++;
	profile_set_route(worker->server->tracker->context->profile, worker->tid,
			  request->route->method, request->route->name);
}

bool run_resume(struct worker *worker, struct request *request, uint64_t since_ns)
{
	struct run *run =
		worker->last_serial == request->serial ? &request->runs.items[worker->run] : NULL;
	if (!run || run->when.end_ns < since_ns)
		return false;
	take_up(worker, request);
	run_add_history(worker, (struct interval){ run->when.end_ns, OPEN_END });
	run->when.end_ns = OPEN_END;
	return true;
}

uint64_t run_begin(struct worker *worker, struct request *request, uint64_t now_ns)
{
	const struct dispatch *dispatch = &worker->dispatch;
	worker_catch_up(worker, now_ns);
	take_up(worker, request);
	bool is_new = !request->settled_ns;
	worker->run = (uint32_t)request->runs.count;
	struct run *run = array_add(&request->runs);
	*run = (struct run){ { now_ns, OPEN_END }, now_ns, .tid = worker->tid, .parent = NO_RUN };
	if (dispatch->hop_count && !is_new)
		run->lead_ns = dispatch->hops[0].from_ns;
	else if (dispatch->hop_count && !dispatch->spent && !dispatch->timer)
		run->lead_ns =
			dispatch->source_tid ? certainly_due(worker, now_ns) : dispatch->certain_ns;
	find_parent(dispatch, request, run);
	if (run->parent != NO_RUN)
		run->last_call = request->runs.items[run->parent].last_call;
	run->lead_ns = min_u64(
		max_u64(run->lead_ns, max_u64(run->timer_due_ns, request->settled_ns)), now_ns);
	add_lead(worker, run->lead_ns, now_ns);
	return run->lead_ns;
}

void run_end(struct worker *worker, uint64_t now_ns)
{
	struct request *request = worker->request;
	if (!request)
		return;
	worker_charge_open(worker, now_ns);
	request->runs.items[worker->run].when.end_ns = now_ns;
	request->workers--;
	worker->request = NULL;
	worker->last_serial = request->serial;
	worker->dispatch.spent = true;
	worker->dispatch.timer = 0;
	profile_set_route(worker->server->tracker->context->profile, worker->tid, NULL, NULL);
}

static void change_activity(struct worker *worker, const struct record *record)
{
	struct activity_path path;
	activity_path_read(&path, record->payload);
	if (activity_key(&path) == worker->activity)
		return;
	worker->activity = activity_key(&path);
	struct request *request = request_at(worker->server, &path);
	if (request != worker->request) {
		run_end(worker, record->time_ns);
		if (request &&
		    !run_resume(worker, request, sub_or_zero(record->time_ns, SAME_RUN_NS)))
			run_begin(worker, request, record->time_ns);
	}
	if (request)
		calls_note_activity(worker, &path);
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

static struct dispatch dispatch_of_new_item(struct worker *worker, uint64_t work_id,
					    uint64_t now_ns)
{
	struct dispatch dispatch = { .certain_ns = now_ns };
	if (worker->request) {
		dispatch.request = worker->request->serial;
		dispatch.run = worker->run;
	} else if (!worker->in_pool) {
		dispatch.source_tid = worker->tid;
		if (worker->resumed_ns && now_ns < worker->resumed_ns + FRESHLY_WOKEN_NS)
			add_hop_to(&dispatch, (struct hop){ worker->ready_ns, 0, worker->tid });
	} else if (work_id == worker->dispatch.work_id) {
		dispatch.source_tid =
			worker->dispatch.source_tid; // It calls for help with the same work.
	} else if (!worker->dispatch.spent || worker->dispatch.source_tid) {
		dispatch = worker->dispatch;
		dispatch.certain_ns = certainly_due(worker, now_ns);
		dispatch.source_tid = 0;
		dispatch.spent = false;
	}
	dispatch.work_id = work_id;
	add_hop_to(&dispatch, (struct hop){ .from_ns = now_ns });
	return dispatch;
}

static void enqueue(struct worker *worker, uint64_t work_id, uint64_t now_ns)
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

static void dequeue(struct worker *worker, uint64_t work_id, uint64_t now_ns)
{
	struct tracker *tracker = worker->server->tracker;
	struct dispatch *item = map_remove(&worker->server->queued, work_id);
	// Between items a thread has no activity, though it does not say so if that one had ended.
	run_end(worker, now_ns);
	lock_end_wait(worker, 0);
	worker->activity = worker->last_serial = 0;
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

static void set_timer(struct worker *worker, uint64_t id, struct cursor *rest, uint64_t now_ns)
{
	struct request *request = worker->request;
	cursor_le32(rest); // Its kind.
	cursor_utf16z(rest);
	cursor_le32(rest); // Whether it fires more than once.
	uint64_t delay_ms = cursor_le32(rest);
	if (!request || rest->failed)
		return;
	if (request->timers.count == MAX_TIMERS)
		array_remove(&request->timers, 0, MAX_TIMERS / 2);
	struct timer *timer = NULL;
	for (size_t i = sub_or_zero(request->timers.count, RECENT_TIMERS);
	     i < request->timers.count; i++)
		timer = request->timers.items[i].id == id ? &request->timers.items[i] : timer;
	*(timer ?: array_add(&request->timers)) =
		(struct timer){ id, now_ns, now_ns + delay_ms * NS_PER_MS, worker->run };
}

static void begin_operation(struct worker *worker, struct cursor *payload, uint64_t now_ns)
{
	uint32_t task = cursor_le32(payload);
	const struct site *site = site_of_operation(worker->server, cursor_utf16z(payload));
	if (site)
		*array_add(&worker->request->operations) =
			(struct operation){ { now_ns, OPEN_END }, site, task };
}

static void end_operation(struct request *request, uint32_t task, uint64_t now_ns)
{
	for (size_t i = request->operations.count; i--;) {
		if (request->operations.items[i].task == task) {
			request->operations.items[i].when.end_ns = now_ns;
			return;
		}
	}
}

void runs_write(struct worker *worker, enum request_event event, const struct record *record)
{
	struct cursor payload = record_cursor(record);
	uint64_t now_ns = record->time_ns;
	if (event == ACTIVITY_CHANGE) {
		change_activity(worker, record);
	} else if (event == POOL_ENQUEUE) {
		enqueue(worker, cursor_le64(&payload), now_ns);
	} else if (event == POOL_DEQUEUE) {
		dequeue(worker, cursor_le64(&payload), now_ns);
	} else if (event == TIMER_SET) {
		uint64_t id = cursor_le64(&payload);
		set_timer(worker, id, &payload, now_ns);
	} else if (event == TIMER_FIRED) {
		worker->dispatch.timer = cursor_le64(&payload) + 1;
		worker->dispatch.request = worker->last_serial = 0;
	} else if (event == OPERATION_BEGIN && worker->request) {
		begin_operation(worker, &payload, now_ns);
	} else if (event == OPERATION_END && worker->request) {
		end_operation(worker->request, cursor_le32(&payload), now_ns);
	}
}
