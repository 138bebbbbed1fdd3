// The state of a process that serves requests, from its first event until it is forgotten.
#include "collector/analysis/requests/internal.h"

#define ROUTES_IN_REMARKS 5

struct server *server_of(struct tracker *tracker, uint32_t pid)
{
	struct server *server = map_get(&tracker->servers, pid);
	if (likely(server))
		return server;
	server = must_make(struct server, tracker, .profile_index = UINT32_MAX);
	episode_process_init(&server->process, model_process(tracker->model, pid));
	*array_add(&tracker->all_servers) = server;
	return must_put(&tracker->servers, pid, server);
}

void server_refresh(struct server *server)
{
	const struct process *process =
		model_find_process(server->tracker->model, server->process.pid);
	if (!process || process->serial != server->process.serial)
		return;
	episode_process_deinit(&server->process);
	episode_process_init(&server->process, process);
}

static void worker_destroy(struct worker *worker)
{
	struct tracker *tracker = worker->server->tracker;
	lock_end_wait(worker, 0);
	if (tracker->resuming == worker)
		tracker->resuming = NULL;
	if (map_get(&tracker->workers, worker->tid) == worker)
		map_remove(&tracker->workers, worker->tid);
	tracker->history_bytes -= array_memory(&worker->history) + array_memory(&worker->wakings);
	array_deinit(&worker->wakings);
	array_deinit(&worker->history);
	array_deinit(&worker->throttles);
	free(worker);
}

void server_forget_worker(struct worker *worker, uint64_t now_ns)
{
	run_end(worker, now_ns);
	worker_destroy(map_remove(&worker->server->workers, worker->tid));
}

static void forget_queue(struct server *server)
{
	server->tracker->queued_count -= server->queued.count;
	map_deinit_freeing(&server->queued);
}

void server_forget_what_was_under_way(struct server *server, struct interval lost, uint64_t now_ns)
{
	forget_queue(server);
	map_for_each_value(struct worker, worker, &server->workers) {
		if (!worker->lock || worker->lock_ns > lost.end_ns)
			continue;
		worker_charge_open(worker, now_ns);
		lock_end_wait(worker, 0);
	}
	struct seen_pause *last =
		server->pauses.count ? &server->pauses.items[server->pauses.count - 1] : NULL;
	if (last && last->when.end_ns == OPEN_END && last->when.start_ns <= lost.end_ns)
		last->when.end_ns = max_u64(last->when.start_ns, lost.start_ns);
}

static void forget_threads(struct server *server)
{
	flights_drop(server->tracker, server);
	map_for_each_value(struct worker, worker, &server->workers)
		worker_destroy(worker);
	map_deinit(&server->workers);
	forget_queue(server);
}

void server_end(struct server *server, uint64_t now_ns)
{
	flights_list_unfinished(server->tracker, server, now_ns);
	forget_threads(server);
	map_remove(&server->tracker->servers, server->process.pid);
	server->gone = true;
}

static void remark_on(const struct analysis_context *context, const struct route_summary *summary)
{
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "%s %s: %s, p50 %s (", summary->method, summary->route,
		      text_counted(summary->all.count, "request").text,
		      text_duration(summary->p50_ns).text);
	route_part_say(&text, &summary->typical);
	buffer_printf(&text, "), p99 %s (", text_duration(summary->p99_ns).text);
	route_part_say(&text, &summary->slowest);
	buffer_puts(&text, ")");
	context->on_remark(context->taker, &request_type, summary->process, buffer_text(&text));
}

ORDER(compare_routes, struct route_summary,
      COMPARE(b->all.total_ns, a->all.total_ns) ?: strcmp(a->route, b->route) ?: strcmp(a->method, b->method));

void server_yield_routes(struct server *server)
{
	const struct tracker *tracker = server->tracker;
	const struct analysis_context *context = tracker->context;
	ARRAY(struct route_summary) summaries = { 0 };
	map_for_each_value(struct route, route, &server->routes)
		if (route->figures.durations.count || route->figures.unfinished)
			route_summarize(server, route, array_add(&summaries));
	array_sort(&summaries, compare_routes);
	array_for_each(summary, &summaries) {
		if (tracker->options.on_route)
			tracker->options.on_route(context->taker, summary);
		if (context->on_remark && summary->all.count &&
		    summary < summaries.items + ROUTES_IN_REMARKS)
			remark_on(context, summary);
	}
	array_deinit(&summaries);
}

void server_destroy(struct server *server)
{
	forget_threads(server);
	map_for_each_value(struct route, route, &server->routes) {
		route_forget_figures(route);
		free_all(route->method, route->name);
	}
	map_deinit_freeing(&server->routes);
	map_deinit(&server->prefixes);
	map_deinit(&server->requests);
	map_deinit(&server->locks);
	array_deinit_freeing_member(&server->pauses, sentence);
	sites_deinit(server);
	episode_process_deinit(&server->process);
	free(server);
}
