// A request from its start until it is yielded, and the bounds on all of them.
#include "collector/analysis/profile/profile.h"
#include "collector/analysis/requests/internal.h"
#include "collector/analysis/sched/blame.h"

#define MAX_IN_FLIGHT_BYTES (16 * MIB)
#define MAX_HELD_BYTES (12 * MIB)
#define MAX_REQUEST_BYTES (256 * KIB)
// Long enough for a busy runtime to tell of a loss; and for a pause to be explained.
#define HOLD_LIVE_NS (100 * NS_PER_MS)
#define HOLD_LIVE_PAUSED_NS (250 * NS_PER_MS)
#define HOLD_NS (30 * NS_PER_S)

static void list_add(struct request_list *list, struct request *request, size_t bytes)
{
	request->older = list->newest;
	request->newer = NULL;
	*(list->newest ? &list->newest->newer : &list->oldest) = request;
	list->newest = request;
	list->count++;
	list->bytes += request->counted_bytes = bytes;
}

static void list_remove(struct request_list *list, struct request *request)
{
	*(request->older ? &request->older->newer : &list->oldest) = request->newer;
	*(request->newer ? &request->newer->older : &list->newest) = request->older;
	list->count--;
	list->bytes -= request->counted_bytes;
}

// Of what settling frees.
static size_t detail_memory(const struct request *request)
{
	return array_memory(&request->runs) + array_memory(&request->pieces) +
	       array_memory(&request->calls) + array_memory(&request->operations) +
	       array_memory(&request->timers);
}

static size_t request_memory(const struct request *request)
{
	size_t bytes = sizeof(*request) + text_memory(request->told.path) + detail_memory(request) +
		       array_memory(&request->shares) + array_memory(&request->callees) +
		       episode_memory(&request->told.episode);
	array_for_each(callee, &request->callees)
		bytes += text_memory(callee->name);
	return bytes;
}

static void drop_details(struct request *request)
{
	array_deinit(&request->runs);
	array_deinit(&request->pieces);
	array_deinit(&request->calls);
	array_deinit(&request->operations);
	array_deinit(&request->timers);
	array_deinit(&request->shares);
}

static void request_destroy(struct request *request)
{
	drop_details(request);
	callees_deinit(&request->callees);
	episode_deinit(&request->told.episode);
	free_all(request->told.path, request->told.where, request);
}

static void lay_down(struct request *request, uint64_t now_ns)
{
	for (size_t i = 0; request->workers && i < request->runs.count; i++) {
		struct worker *worker =
			map_get(&request->server->workers, request->runs.items[i].tid);
		if (worker && worker->request == request)
			run_end(worker, now_ns ?: worker->known_ns);
	}
}

static void take_out_of_flight(struct request *request, uint64_t now_ns)
{
	lay_down(request, now_ns);
	map_remove(&request->server->requests, request->key);
	list_remove(&request->server->tracker->in_flight, request);
}

#define array_shrink(array)                       \
	((array)->capacity = (array)->count ?: 1, \
	 (array)->items =                         \
		 must(realloc((array)->items, (array)->capacity * sizeof(*(array)->items))))

// Charges its time so far as if it ended now, and keeps only what is still under way.
static void settle_so_far(struct request *request, uint64_t now_ns)
{
	struct server *server = request->server;
	struct id_list tids = { 0 };
	array_for_each(run, &request->runs) {
		if (run->when.end_ns != OPEN_END)
			continue;
		*array_add(&tids) = run->tid;
		worker_charge_open(worker_of(server, run->tid), now_ns);
	}
	request_settle(request, NO_RUN, now_ns, false);
	request->serial = ++server->tracker->next_serial;
	array_keep(call, &request->calls, call->when.end_ns == OPEN_END);
	array_keep(operation, &request->operations, operation->when.end_ns == OPEN_END);
	array_keep(timer, &request->timers, timer->due_ns + NS_PER_S > now_ns);
	// Methods that never end would else make it settle at every event.
	request->operations.count = min_u64(request->operations.count,
					    MAX_REQUEST_BYTES / 8 / sizeof(struct operation));
	array_for_each(timer, &request->timers)
		timer->run = NO_RUN;
	array_for_each(call, &request->calls) {
		uint32_t tid = call->run == NO_RUN ? 0 : request->runs.items[call->run].tid;
		const uint32_t *going_on = array_find(each, &tids, *each == tid);
		call->run = going_on ? (uint32_t)(going_on - tids.items) : NO_RUN;
	}
	array_deinit(&request->runs);
	array_deinit(&request->pieces);
	array_shrink(&request->calls);
	array_shrink(&request->operations);
	array_shrink(&request->timers);
	array_for_each(tid, &tids) {
		worker_of(server, *tid)->run = (uint32_t)request->runs.count;
		*array_add(&request->runs) =
			(struct run){ { now_ns, OPEN_END }, now_ns, .tid = *tid, .parent = NO_RUN };
	}
	array_deinit(&tids);
}

static void recount(struct request *request)
{
	size_t bytes = request_memory(request);
	request->server->tracker->in_flight.bytes += bytes - request->counted_bytes;
	request->counted_bytes = bytes;
}

void flight_bound(struct request *request, uint64_t now_ns)
{
	size_t bytes = detail_memory(request);
	if (likely(bytes == request->detail_bytes))
		return;
	bool crowded = request->server->tracker->in_flight.bytes > MAX_IN_FLIGHT_BYTES / 2;
	if (bytes > max_u64(crowded ? MAX_REQUEST_BYTES / 64 : MAX_REQUEST_BYTES,
			    4 * request->settled_bytes)) {
		settle_so_far(request, now_ns);
		request->settled_bytes = bytes = detail_memory(request);
	}
	request->detail_bytes = bytes;
	recount(request);
}

static void conclude(struct request *request)
{
	struct episode *episode = &request->told.episode;
	uint64_t unwatched_ns;
	struct interval when = { episode->start_ns, episode->start_ns + episode->duration_ns };
	episode->incomplete |= sched_history_has_gap(&request->server->tracker->losses,
						     episode->process->pid, when, &unwatched_ns);
	if (unwatched_ns)
		blame_doubt(episode, unwatched_ns);
	episode_choose_verdict(episode);
	request_name_pauses(request);
	episode->sentence = request_sentence(request);
}

static void list_unfinished(struct request *request, uint64_t now_ns)
{
	const struct tracker *tracker = request->server->tracker;
	settle_so_far(request, now_ns);
	struct request copy = *request; // It may go on in a later run.
	struct episode *episode = &copy.told.episode;
	episode->duration_ns = request->settled_ns - episode->start_ns;
	copy.told.where = request_whereabouts(request);
	request_name_culprits(&copy);
	conclude(&copy);
	if (request->counted)
		route_note_unfinished(request->route, &copy);
	if (tracker->options.on_unfinished)
		tracker->options.on_unfinished(tracker->context->taker, episode);
	memset(&episode->critical_path, 0, sizeof(episode->critical_path));
	episode_deinit(episode);
	free(copy.told.where);
}

void flights_list_unfinished(struct tracker *tracker, const struct server *only, uint64_t now_ns)
{
	for (struct request *request = tracker->in_flight.oldest; request; request = request->newer)
		if (tracker->explains && (!only || request->server == only))
			list_unfinished(request, now_ns);
}

void flights_drop(struct tracker *tracker, const struct server *only)
{
	for (struct request *request = tracker->in_flight.oldest, *newer; request;
	     request = newer) {
		newer = request->newer;
		if (only && request->server != only)
			continue;
		take_out_of_flight(request, 0);
		request_destroy(request);
	}
}

// The oldest is the likeliest to have lost its end, or to be a connection that stays open.
static void give_up(struct request *request, uint64_t now_ns)
{
	struct tracker *tracker = request->server->tracker;
	request->told.episode.incomplete = true;
	if (tracker->explains)
		list_unfinished(request, now_ns);
	take_out_of_flight(request, now_ns);
	request_destroy(request);
}

void flight_start(struct worker *worker, const struct record *record, uint64_t key,
		  const char *method, const char *path)
{
	struct server *server = worker->server;
	struct tracker *tracker = server->tracker;
	const struct analysis_context *context = tracker->context;
	uint64_t now_ns = record->time_ns;
	struct request *request = map_get(&server->requests, key);
	if (request)
		give_up(request, now_ns);
	for (; tracker->in_flight.bytes > MAX_IN_FLIGHT_BYTES; tracker->given_up++)
		give_up(tracker->in_flight.oldest, now_ns);

	request = must_put(&server->requests, key, must_new(struct request));
	request->server = server;
	request->route = route_of(server, method, path);
	request->key = key;
	request->serial = ++tracker->next_serial;
	request->followed = worker->activity == key;
	request->told.path = must_strdup(path);
	run_end(worker, now_ns);
	uint64_t start_ns = request->followed ? run_begin(worker, request, now_ns) : now_ns;
	request->settled_ns = max_u64(start_ns, 1);
	request->told.before_start_ns = now_ns - start_ns;
	struct episode *episode = &request->told.episode;
	episode->type = &request_type;
	episode->process = &server->process;
	episode->start_ns = request->settled_ns;
	episode->offset_ns = sub_or_zero(start_ns, context->trace->start_ns);
	episode->scheduling = (enum scheduling_detail)model_config(tracker->model)->scheduling;
	episode->kind = "request";
	episode->method = request->route->method;
	episode->route = request->route->name;
	uint32_t index = context->profile ? profile_process_of(context->profile, record) : 0;
	request->counted = index != PROFILE_NONE;
	server->profile_index = request->counted ? index : server->profile_index;
	list_add(&tracker->in_flight, request, request_memory(request));
}

void flight_stop(struct worker *worker, uint64_t key, uint64_t now_ns)
{
	struct server *server = worker->server;
	struct tracker *tracker = server->tracker;
	struct request *request = map_get(&server->requests, key);
	if (!request)
		return;
	// The thread has just laid it down.
	if (request->followed && worker->request != request) {
		run_end(worker, now_ns);
		if (!run_resume(worker, request, 0))
			run_begin(worker, request, now_ns);
	}
	uint32_t last_run = worker->request == request ? worker->run : NO_RUN;
	take_out_of_flight(request, now_ns);
	if (!tracker->explains)
		return request_destroy(request);
	request_settle(request, last_run, now_ns, true);
	request->told.episode.duration_ns = request->settled_ns - request->told.episode.start_ns;
	request_name_culprits(request);
	drop_details(request);
	server->held++;
	list_add(&tracker->held, request, request_memory(request));
}

static uint64_t due_ns(const struct tracker *tracker, const struct request *request)
{
	if (!tracker->context->prompt)
		return request->settled_ns + HOLD_NS;
	bool paused = request->told.episode.causes_ns[CAUSE_GC_PAUSE];
	return request->settled_ns + (paused ? HOLD_LIVE_PAUSED_NS : HOLD_LIVE_NS);
}

void flights_release(struct tracker *tracker, uint64_t now_ns)
{
	const struct analysis_context *context = tracker->context;
	for (struct request *request; (request = tracker->held.oldest) &&
				      (now_ns == OPEN_END || due_ns(tracker, request) <= now_ns ||
				       tracker->held.bytes > MAX_HELD_BYTES);) {
		list_remove(&tracker->held, request);
		tracker->released_ns = request->settled_ns;
		conclude(request);
		if (request->counted && !tracker->cut_ns && tracker->keeps_figures)
			route_count(request->route, request);
		if (context->on_episode && !tracker->cut_ns)
			context->on_episode(context->taker, &request->told.episode);
		request->server->held--;
		request_destroy(request);
	}
}

void flights_flag(struct tracker *tracker, uint32_t pid, struct interval lost)
{
	for (struct request *request = tracker->in_flight.oldest; request; request = request->newer)
		request->told.episode.incomplete |= (!pid || request->server->process.pid == pid) &&
						    request->told.episode.start_ns <= lost.end_ns;
}
