// Which request each thread works for, and what made it take that up.
#include "collector/analysis/profile/profile.h"
#include "collector/analysis/requests/internal.h"

#define RECENT_TIMERS 8
#define MAX_TIMERS 512
// Continuations that follow one another lay a request down and take it up again.
#define SAME_RUN_NS (100 * NS_PER_US)

struct request *request_at(const struct server *server, const struct activity_path *path)
{
	struct request *request = NULL;
	for (unsigned i = path->depth; i-- && !request;)
		request = map_get(&server->requests, path->keys[i]);
	return request;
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
	worker->run = (uint32_t)request->runs.count;
	struct run *run = array_add(&request->runs);
	*run = (struct run){ { now_ns, OPEN_END }, now_ns, .tid = worker->tid, .parent = NO_RUN };
	run->lead_ns = dispatch_due_ns(worker, request, now_ns);
	find_parent(dispatch, request, run);
	if (run->parent != NO_RUN)
		run->last_call = request->runs.items[run->parent].last_call;
	run->lead_ns = min_u64(
		max_u64(run->lead_ns, max_u64(run->timer_due_ns, request->settled_ns)), now_ns);
	dispatch_add_lead(worker, run->lead_ns, now_ns);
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
		dispatch_enqueue(worker, cursor_le64(&payload), now_ns);
	} else if (event == POOL_DEQUEUE) {
		// Between items a thread has no activity, though it may not say so.
		run_end(worker, now_ns);
		lock_end_wait(worker, 0);
		worker->activity = worker->last_serial = 0;
		dispatch_dequeue(worker, cursor_le64(&payload), now_ns);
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
