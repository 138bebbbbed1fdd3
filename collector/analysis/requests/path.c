// Walks back from a request's end along what it finished with, and charges each stretch on the way.
#include "collector/analysis/requests/internal.h"

// A wait that ends this soon after a pause is taken to have been held up by it.
#define RESTART_NS (2 * NS_PER_MS)
// A thread may wake another just after it has laid the request down, and queue it just before.
#define HANDOVER_NS NS_PER_MS
#define LEAST_POOL_WAIT_NS NS_PER_MS
#define MAX_AWAIT_DEPTH 8
#define MAX_SPANS 512

struct walk {
	struct request *request;
	bool ended; // So calls and methods that have not are no part of it.
	uint64_t cursor_ns; // All after this has been charged.
	uint32_t tid; // Of the run that it is in, or 0.
	const struct stretch
		*sleeper; // A thread of the request that waits for what is being charged.
	struct interval pool_wait; // The longest.
	uint64_t pool_ns;
	size_t first_span;
	bool has_last;
};

// What the time is to be charged to.
struct debt {
	enum cause cause;
	const struct site *site;
	uint64_t id;
	const struct call *call;
	uint64_t waits_from_ns,
		waits_until_ns; // If it is a wait: when it could have ended, and did.
};

static void note_span(struct walk *walk, struct interval when, const struct debt *debt)
{
	struct request *request = walk->request;
	struct path_span span = { when.start_ns, when.end_ns, walk->tid, debt->cause };
	if (!walk->has_last) {
		request->last = span;
		request->last_site = debt->site;
		request->last_callee = debt->call ? debt->call->callee + 1 : 0;
		walk->has_last = true;
	}
	__auto_type spans = &request->told.episode.critical_path;
	struct path_span *later =
		spans->count > walk->first_span ? &spans->items[spans->count - 1] : NULL;
	if (spans->count > walk->first_span && later->cause == span.cause && later->tid == span.tid)
		later->start_ns = span.start_ns;
	else if (request->server->tracker->context->paths && spans->count < MAX_SPANS)
		*array_add(spans) = span;
}

static void charge_call(struct request *request, const struct call *call, struct interval when)
{
	struct callee *callee = &request->callees.items[call->callee];
	uint64_t ns[CALL_PHASE_COUNT];
	for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
		ns[phase] = interval_length(interval_common(call->phases[phase], when));
	// Connecting includes looking the name up, and the wait for a connection includes all.
	ns[CALL_CONNECT] -= interval_length(interval_common(
		interval_common(call->phases[CALL_CONNECT], call->phases[CALL_DNS]), when));
	ns[CALL_CONNECTION_WAIT] = sub_or_zero(ns[CALL_CONNECTION_WAIT],
					       ns[CALL_DNS] + ns[CALL_CONNECT] + ns[CALL_TLS]);
	for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
		callee->phases_ns[phase] += ns[phase];
	callee->ns += interval_length(when);
}

static void charge_plainly(struct walk *walk, uint64_t from_ns, const struct debt *debt)
{
	struct request *request = walk->request;
	struct interval when = { max_u64(from_ns, request->settled_ns), walk->cursor_ns };
	uint64_t ns = interval_length(when);
	if (!ns)
		return;
	walk->cursor_ns = when.start_ns;
	request->told.episode.causes_ns[debt->cause] += ns;
	note_span(walk, when, debt);
	if (debt->call)
		charge_call(request, debt->call, when);
	else if (debt->cause != CAUSE_CPU && (debt->site || debt->id))
		share_add(&request->shares,
			  (struct share){ debt->cause, debt->site, debt->id, ns });
	if (debt->cause == CAUSE_THREAD_POOL) {
		walk->pool_ns += ns;
		if (ns > interval_length(walk->pool_wait))
			walk->pool_wait = when;
	}
}

// A pause stops whatever was under way, but a wait only if that was over before the pause was.
static void charge(struct walk *walk, uint64_t from_ns, const struct debt *debt)
{
	const __auto_type pauses = &walk->request->server->pauses;
	size_t i = bisect(at, pauses->count, pauses->items[at].when.start_ns >= walk->cursor_ns);
	while (i-- && pauses->items[i].when.end_ns > from_ns) {
		struct interval pause = pauses->items[i].when;
		if (sub_or_zero(debt->waits_until_ns, pause.end_ns) > RESTART_NS)
			break;
		charge_plainly(walk, pause.end_ns, debt);
		charge_plainly(walk, max_u64(max_u64(from_ns, pause.start_ns), debt->waits_from_ns),
			       &(struct debt){ CAUSE_GC_PAUSE, .id = pause.start_ns });
	}
	charge_plainly(walk, from_ns, debt);
}

static struct debt debt_of_call(const struct walk *walk, const struct call *call)
{
	return (struct debt){ walk->request->callees.items[call->callee].cause, .call = call,
			      .waits_until_ns = walk->cursor_ns };
}

// False if it is not known to be one.
static bool charge_unseen_call(struct walk *walk, const struct site *site, uint64_t from_ns)
{
	struct request *request = walk->request;
	struct callees *callees = &request->callees;
	enum unseen_call kind = site ? site->call : UNSEEN_NONE;
	struct call call = { .callee = UINT32_MAX };
	if (kind == UNSEEN_BODY) {
		array_for_each(made, &request->calls)
			if (callees->items[made->callee].cause == CAUSE_HTTP &&
			    made->when.end_ns <= walk->cursor_ns)
				call.callee = made->callee;
		// Its call was settled long ago.
		for (uint32_t i = callees->count;
		     i-- && !request->calls.count && call.callee == UINT32_MAX;)
			call.callee = callees->items[i].cause == CAUSE_HTTP ? i : UINT32_MAX;
	} else if (kind) {
		struct callee *callee = callees_find_or_add(
			callees, CAUSE_DATABASE,
			kind == UNSEEN_CONNECTION ? DRIVER_POOL : DRIVER_COMMAND);
		call.callee = (uint32_t)(callee - callees->items);
		call.phases[CALL_CONNECTION_WAIT].end_ns = kind == UNSEEN_CONNECTION ? OPEN_END : 0;
		callee->count = 1; // Only waits are seen, and one may take several.
	}
	if (call.callee == UINT32_MAX)
		return false;
	struct debt debt = debt_of_call(walk, &call);
	charge(walk, from_ns, &debt);
	return true;
}

static bool counts(const struct walk *walk, struct interval when)
{
	return when.end_ns != OPEN_END || !walk->ended;
}

// Of the methods that were waiting, the innermost is the first to end.
static const struct site *find_awaiter(const struct walk *walk)
{
	const struct operation *waiting[MAX_AWAIT_DEPTH + 1];
	const struct site *methods[MAX_AWAIT_DEPTH];
	size_t count = 0;
	array_for_each(operation, &walk->request->operations) {
		if (operation->when.start_ns >= walk->cursor_ns ||
		    operation->when.end_ns < walk->cursor_ns || !counts(walk, operation->when))
			continue;
		size_t at = count;
		for (; at && waiting[at - 1]->when.end_ns > operation->when.end_ns; at--)
			waiting[at] = waiting[at - 1];
		waiting[at] = operation;
		count += count < MAX_AWAIT_DEPTH;
	}
	for (size_t i = 0; i < count; i++)
		methods[i] = waiting[i]->site;
	return count ? site_of_awaits(walk->request->server, methods, count) : NULL;
}

static void charge_await(struct walk *walk, uint64_t from_ns, uint64_t due_ns)
{
	if (from_ns >= walk->cursor_ns)
		return;
	struct debt debt = { walk->request->followed ? CAUSE_AWAIT : CAUSE_UNKNOWN,
			     find_awaiter(walk),
			     due_ns != 0,
			     NULL,
			     due_ns,
			     walk->cursor_ns };
	if ((!due_ns || (debt.site && debt.site->call == UNSEEN_CONNECTION)) &&
	    charge_unseen_call(walk, debt.site, from_ns))
		return;
	const struct stretch *sleeper = walk->sleeper;
	if (sleeper && sleeper->when.start_ns < walk->cursor_ns)
		charge(walk, max_u64(from_ns, sleeper->when.start_ns),
		       &(struct debt){ CAUSE_BLOCKED, sleeper->site, 0, NULL, due_ns,
				       walk->cursor_ns });
	charge(walk, from_ns, &debt);
}

// The last call within a stretch of a run that the thread was in: one that it made and then slept
// for, or a command of EF Core, whose database may be in the process.
static const struct call *find_call_within(const struct walk *walk, uint32_t run,
					   const struct stretch *stretch)
{
	const struct call *last = NULL;
	bool sleeps = stretch->cause == CAUSE_BLOCKED &&
		      (!stretch->site || stretch->site->activity != WAIT_IN_SLEEP);
	if (!sleeps && stretch->cause != CAUSE_CPU && stretch->cause != CAUSE_DISK)
		return NULL;
	array_for_each(call, &walk->request->calls)
		if (call->run == run && (sleeps || !call->key) && counts(walk, call->when) &&
		    call->when.start_ns < walk->cursor_ns &&
		    call->when.end_ns > stretch->when.start_ns &&
		    (!last || call->when.end_ns > last->when.end_ns))
			last = call;
	return last;
}

static void charge_own_time(struct walk *walk, const struct piece *piece, uint64_t from_ns)
{
	const struct stretch *stretch = &piece->stretch;
	struct debt debt = { .cause = stretch->cause };
	uint64_t ns = sub_or_zero(walk->cursor_ns, from_ns),
		 whole_ns = interval_length(stretch->when);
	if (!ns)
		return;
	if (debt.cause == CAUSE_THROTTLED)
		debt.id = stretch->cgroup_id;
	else
		debt.site = stretch->site;
	if (debt.cause == CAUSE_RUN_QUEUE || debt.cause == CAUSE_LOCK)
		debt.id = stretch->other;
	if (BIT(debt.cause) & (BIT(CAUSE_BLOCKED) | BIT(CAUSE_DISK) | BIT(CAUSE_LOCK)))
		debt.waits_until_ns = stretch->when.end_ns;
	// The kernel ends these two, pause or not; the thread then waits for the GC in another.
	if (debt.cause == CAUSE_DISK || (debt.cause == CAUSE_BLOCKED && !stretch->other))
		debt.waits_from_ns = stretch->when.end_ns;
	if (debt.cause == CAUSE_BLOCKED && charge_unseen_call(walk, debt.site, from_ns))
		return;
	charge(walk, walk->cursor_ns - scaled(ns, piece->fault_ns, whole_ns),
	       &(struct debt){ CAUSE_PAGE_FAULTS, .site = debt.site });
	uint64_t *own_ns = &walk->request->told.episode.causes_ns[debt.cause], before_ns = *own_ns;
	charge(walk, from_ns, &debt);
	if (debt.cause == CAUSE_CPU && debt.site)
		share_add(&walk->request->shares,
			  (struct share){ CAUSE_CPU, debt.site,
					  .weight = scaled(stretch->samples * NS_PER_MS,
							   *own_ns - before_ns, whole_ns) });
}

static void charge_piece(struct walk *walk, uint32_t run, const struct piece *piece,
			 uint64_t from_ns)
{
	for (const struct call *call; walk->cursor_ns > from_ns &&
				      (call = find_call_within(walk, run, &piece->stretch)) &&
				      call->when.end_ns > from_ns;) {
		charge_own_time(walk, piece, min_u64(call->when.end_ns, walk->cursor_ns));
		struct debt debt = debt_of_call(walk, call);
		debt.waits_until_ns =
			piece->stretch.cause == CAUSE_CPU ? 0 : piece->stretch.when.end_ns;
		charge(walk, max_u64(call->when.start_ns, from_ns), &debt);
	}
	charge_own_time(walk, piece, from_ns);
}

static uint32_t find_waker(const struct walk *walk, const struct stretch *sleep)
{
	const struct request *request = walk->request;
	if (sleep->cause != CAUSE_BLOCKED || !sleep->other || sleep == walk->sleeper ||
	    sleep->when.end_ns > walk->cursor_ns || interval_length(sleep->when) < LEAST_BLAMED_NS)
		return NO_RUN;
	for (size_t i = request->runs.count; i--;) {
		const struct run *run = &request->runs.items[i];
		if (run->tid == sleep->other && run->when.start_ns < sleep->when.end_ns &&
		    sub_or_zero(sleep->when.end_ns, run->when.end_ns) < HANDOVER_NS)
			return (uint32_t)i;
	}
	return NO_RUN;
}

// Returns the run that woke this one, if the path goes on there.
static uint32_t charge_run(struct walk *walk, uint32_t index, uint64_t from_ns)
{
	const struct request *request = walk->request;
	const struct run *run = &request->runs.items[index];
	walk->tid = run->tid;
	for (uint32_t at = run->last_piece; at && walk->cursor_ns > from_ns;) {
		const struct piece *piece = &request->pieces.items[at - 1];
		at = piece->previous;
		charge(walk, max_u64(piece->stretch.when.end_ns, from_ns),
		       &(struct debt){ .cause = CAUSE_UNKNOWN });
		uint32_t waker =
			walk->cursor_ns > from_ns ? find_waker(walk, &piece->stretch) : NO_RUN;
		if (waker != NO_RUN) {
			walk->sleeper = &piece->stretch;
			charge(walk,
			       max_u64(min_u64(request->runs.items[waker].when.end_ns,
					       walk->cursor_ns),
				       piece->stretch.when.start_ns),
			       &(struct debt){ CAUSE_BLOCKED, .site = piece->stretch.site });
			return waker;
		}
		charge_piece(walk, index, piece, max_u64(piece->stretch.when.start_ns, from_ns));
	}
	charge(walk, from_ns, &(struct debt){ .cause = CAUSE_UNKNOWN });
	return NO_RUN;
}

// The call whose progress made a run begin. Npgsql reads rows outside its command's activity.
static const struct call *find_call_before(const struct walk *walk, const struct run *run)
{
	const struct request *request = walk->request;
	const struct call *best = NULL;
	array_for_each(call, &request->calls) {
		if (call->when.start_ns >= run->when.start_ns ||
		    call->when.end_ns < run->when.start_ns || !counts(walk, call->when))
			continue;
		if (call->key && call->key == run->first_call)
			return call;
		bool is_query = request->callees.items[call->callee].cause == CAUSE_DATABASE;
		if ((is_query ? !run->timer_set_ns : call->when.end_ns <= run->when.end_ns) &&
		    (!best || call->when.end_ns < best->when.end_ns))
			best = call;
	}
	return best;
}

// The last run to end before another began; with a key, among those that worked for that call.
static uint32_t find_run_before(const struct request *request, uint32_t index, uint64_t start_ns,
				uint64_t key)
{
	uint32_t best = NO_RUN;
	for (uint32_t i = index; i--;) {
		const struct run *run = &request->runs.items[i];
		if ((!key || run->first_call == key) &&
		    sub_or_zero(run->when.end_ns, start_ns) < HANDOVER_NS &&
		    (best == NO_RUN || run->when.end_ns > request->runs.items[best].when.end_ns))
			best = i;
	}
	return best;
}

// What a run waited for.
struct edge {
	uint32_t run; // Where the path goes on, or NO_RUN.
	uint64_t time_ns;
	const struct call *call;
	uint64_t due_ns; // Of a timer.
};

static struct edge find_edge(const struct walk *walk, const struct run *run, uint32_t index)
{
	const struct request *request = walk->request;
	if (run->parent != NO_RUN && !run->timer_set_ns)
		return (struct edge){ run->parent, .time_ns = run->lead_ns };
	const struct call *call = find_call_before(walk, run);
	if (!call && run->timer_set_ns)
		return (struct edge){ run->parent, run->timer_set_ns, .due_ns = run->timer_due_ns };
	uint64_t key = call && call->key == run->first_call ? call->key : 0;
	uint32_t before = find_run_before(request, index, run->when.start_ns, key);
	uint64_t end_ns = before == NO_RUN ? 0 : request->runs.items[before].when.end_ns;
	if (call && end_ns <= call->when.start_ns)
		return (struct edge){ call->run, call->when.start_ns, .call = call };
	// Without the pool's events, a run that goes on may have been the one to queue it.
	if (before == NO_RUN && index)
		return (struct edge){ 0, .time_ns = run->lead_ns };
	return (struct edge){ before, min_u64(end_ns, run->when.start_ns), .call = call };
}

static uint32_t cross_edge(struct walk *walk, struct edge edge)
{
	walk->tid = 0;
	if (edge.call) {
		struct debt debt = debt_of_call(walk, edge.call);
		charge(walk, edge.time_ns, &debt);
	} else {
		charge_await(walk, edge.time_ns, edge.due_ns);
	}
	return edge.run;
}

// The run that a request in flight is in, or else the one that it last was in.
static uint32_t find_present(struct walk *walk)
{
	const struct request *request = walk->request;
	struct run next = { { walk->cursor_ns, OPEN_END }, walk->cursor_ns, .parent = NO_RUN };
	for (uint32_t i = 0; i < request->runs.count; i++)
		if (request->runs.items[i].when.end_ns == OPEN_END)
			return i;
	return cross_edge(walk, find_edge(walk, &next, (uint32_t)request->runs.count));
}

// Where no run tells, the calls still do.
static void charge_rest(struct walk *walk)
{
	const struct request *request = walk->request;
	walk->tid = 0;
	for (size_t i = request->calls.count; i--;) {
		const struct call *call = &request->calls.items[i];
		if (!counts(walk, call->when))
			continue;
		charge_await(walk, call->when.end_ns, 0);
		struct debt debt = debt_of_call(walk, call);
		charge(walk, call->when.start_ns, &debt);
	}
	charge_await(walk, 0, 0);
}

static void blame_pool(struct walk *walk)
{
	struct server *server = walk->request->server;
	struct share_list *weights = &server->tracker->weights;
	uint64_t total = 0;
	history_weigh_pool(server, walk->pool_wait);
	array_for_each(share, weights)
		total += share->weight;
	array_for_each(share, weights)
		share_add(&walk->request->shares,
			  (struct share){ CAUSE_THREAD_POOL, share->site,
					  .weight = scaled(walk->pool_ns, share->weight, total) });
	weights->count = 0;
}

ORDER(compare_spans, struct path_span, COMPARE(a->start_ns, b->start_ns));

void request_settle(struct request *request, uint32_t index, uint64_t now_ns, bool ended)
{
	struct walk walk = { request, ended, now_ns,
			     .first_span = request->told.episode.critical_path.count };
	if (index == NO_RUN && request->followed)
		index = find_present(&walk);
	// Only a damaged trace could lead in a circle.
	for (size_t steps = 2 * (request->runs.count + request->pieces.count);
	     steps && index != NO_RUN && walk.cursor_ns > request->settled_ns; steps--) {
		const struct run *run = &request->runs.items[index];
		struct edge edge = run->lead_ns > request->settled_ns
					   ? find_edge(&walk, run, index)
					   : (struct edge){ .run = NO_RUN };
		uint32_t waker = charge_run(&walk, index, max_u64(run->lead_ns, edge.time_ns));
		index = waker != NO_RUN ? waker : cross_edge(&walk, edge);
	}
	if (walk.cursor_ns > request->settled_ns)
		charge_rest(&walk);
	if (interval_length(walk.pool_wait) >= LEAST_POOL_WAIT_NS)
		blame_pool(&walk);
	array_sort(&request->told.episode.critical_path, compare_spans);
	request->settled_ns = max_u64(request->settled_ns, now_ns);
}
