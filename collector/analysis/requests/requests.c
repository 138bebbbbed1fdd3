// Routes records to the parts of the analysis.
#include <strings.h>

#include "collector/analysis/profile/profile.h"
#include "collector/analysis/requests/internal.h"
#include "collector/base/log.h"
#include "collector/clr/events.h"
#include "nettrace/base/utf.h"

#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define REMEMBER_LOSSES_NS (60 * NS_PER_S)
#define MAX_METHOD_SIZE 32
#define MAX_PATH_SIZE 512
#define KERNEL_KINDS                                                                   \
	(BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_OTHER_SWITCH) | BIT(RECORD_THROTTLE) | \
	 BIT(RECORD_STALL) | BIT(RECORD_CPU_SAMPLE) | BIT(RECORD_THREAD_STACK))

static void *create(const struct analysis_context *context)
{
	struct tracker *tracker = must_make(struct tracker, context, context->trace->model,
					    .losses.model = context->trace->model);
	if (context->options && context->only == &requests_analysis)
		tracker->options = *(const struct requests_options *)context->options;
	tracker->explains = context->on_episode || context->on_finding;
	tracker->keeps_figures = tracker->options.on_route || context->on_finding;
	return tracker;
}

static void warn_once(struct server *server, const char *what)
{
	if (!server->warned && server->tracker->explains)
		log_warning("pid %u %s", server->process.pid, what);
	server->warned = true;
}

static void start(struct worker *worker, const struct record *record, const char *method,
		  struct buffer *path)
{
	struct activity_path activity;
	struct server *server = worker->server;
	activity_path_of(&activity, record);
	uint64_t key = activity_key(&activity);
	// Providers are turned on one by one, so the first few may lack what the others have.
	server->doubtful_starts = key && key == worker->activity ? 0 : server->doubtful_starts + 1;
	if (server->doubtful_starts == 20)
		warn_once(server,
			  key ? "does not say which thread works for which request, so only "
				"calls and GC pauses are told apart; record with --profile requests"
			      : "gives its requests no activity ids, so they cannot be "
				"followed; record with --profile requests");
	path->size = min_u64(path->size, MAX_PATH_SIZE);
	if (key)
		flight_start(worker, record, key, method, buffer_text(path));
}

static void stop(struct worker *worker, const struct record *record)
{
	struct activity_path activity;
	activity_path_of(&activity, record);
	flight_stop(worker, activity_key(&activity), record->time_ns);
}

static void start_http(struct worker *worker, const struct record *record)
{
	struct tracker *tracker = worker->server->tracker;
	struct cursor payload = record_cursor(record);
	struct buffer *method = &tracker->method, *path = &tracker->path;
	method->size = path->size = 0;
	utf16_to_utf8(method, cursor_utf16z(&payload));
	utf16_to_utf8(path, cursor_utf16z(&payload));
	method->size = min_u64(method->size, MAX_METHOD_SIZE);
	start(worker, record, buffer_text(method), path);
}

// Its first field stands for the path.
static void write_pair(struct tracker *tracker, const struct record *record)
{
	const struct nettrace_type *type = &record->schema->type;
	array_for_each(pair, tracker->options.pairs) {
		size_t size = strlen(pair->name);
		if (strcasecmp(pair->provider, type->provider) != 0 ||
		    strncasecmp(pair->name, type->name, size) != 0)
			continue;
		const char *ending = type->name + size + (type->name[size] == '/');
		struct worker *worker = worker_of(server_of(tracker, record->pid), record->tid);
		if (strcmp(ending, "Stop") == 0)
			return stop(worker, record);
		if (strcmp(ending, "Start") != 0)
			continue;
		tracker->path.size = 0;
		if (type->field_count)
			fields_find_text(type, record->payload, type->fields[0].name,
					 &tracker->path);
		return start(worker, record, pair->name, &tracker->path);
	}
}

static struct worker *write_event(struct tracker *tracker, const struct record *record)
{
	enum request_event event = request_event_of(&record->schema->type);
	if (!event) {
		if (tracker->options.pairs)
			write_pair(tracker, record);
		return NULL;
	}
	struct worker *worker = worker_of(server_of(tracker, record->pid), record->tid);
	struct activity_path activity;
	if (event == SERVER_START) {
		start_http(worker, record);
	} else if (event == SERVER_STOP) {
		stop(worker, record);
	} else if (event >= ACTIVITY_CHANGE && event <= TIMER_FIRED) {
		runs_write(worker, event, record);
	} else {
		activity_path_of(&activity, record);
		struct request *request = request_at(worker->server, &activity);
		if (request && event == SERVER_FAILURE)
			request->told.failed = true;
		else if (request)
			calls_write(worker, event, record, request, &activity);
		if (request)
			flight_bound(request, record->time_ns);
	}
	return worker;
}

static void write_runtime_event(struct server *server, const struct record *record)
{
	uint32_t id = record->schema->type.id;
	if (id == CLR_GC_SUSPEND_BEGIN || id == CLR_GC_RESTART_END)
		return server_see_suspension(server, record);
	if (id != CLR_CONTENTION_START && id != CLR_CONTENTION_STOP)
		return;
	struct worker *worker = worker_of(server, record->tid);
	worker_catch_up(worker, record->time_ns);
	if (worker->lock)
		lock_charge_wait(worker, record->time_ns);
	if (id == CLR_CONTENTION_START)
		lock_begin_wait(worker, record);
	else
		lock_end_wait(worker, record->time_ns);
}

// The end of a wait for a lock may not come now.
static void write_detail(struct server *server, const struct record *record)
{
	struct detail detail;
	if (!builtin_decode(record, &detail) || detail.subject != DETAIL_CONTENTION ||
	    detail.weight)
		return;
	map_for_each_value(struct worker, worker, &server->workers) {
		if (worker->lock)
			lock_charge_wait(worker, max_u64(worker->known_ns, worker->lock_ns));
		lock_end_wait(worker, 0);
	}
}

static void write_loss(struct tracker *tracker, const struct record *record)
{
	struct loss loss;
	// Lost stacks cost a request no more than a culprit.
	if (!builtin_decode(record, &loss) || span_equals(loss.source, "samples"))
		return;
	struct interval lost = { loss.from_ns, loss.to_ns };
	sched_history_write(&tracker->losses, record);
	flights_flag(tracker, record->pid, lost);
	tracker->late_losses += tracker->released_ns > loss.from_ns;
	map_for_each_value(struct server, server, &tracker->servers)
		if (record->pid ? record->pid == server->process.pid
				: !span_equals(loss.source, "sched"))
			server_forget_what_was_under_way(server, lost, record->time_ns);
}

static void advance(void *state, uint64_t time_ns)
{
	struct tracker *tracker = state;
	if (tracker->held.count)
		flights_release(tracker, time_ns);
	if (likely(time_ns < tracker->next_sweep_ns))
		return;
	tracker->next_sweep_ns = time_ns + SWEEP_INTERVAL_NS;
	sched_history_forget(&tracker->losses, sub_or_zero(time_ns, REMEMBER_LOSSES_NS));
	array_for_each(server, &tracker->all_servers) {
		const struct process *process =
			model_find_process(tracker->model, (*server)->process.pid);
		if (!(*server)->gone && (!process || process->serial != (*server)->process.serial))
			server_end(*server, time_ns);
	}
	if (tracker->keeps_figures)
		return;
	array_take_each(server, &tracker->all_servers, (*server)->gone && !(*server)->held)
		server_destroy(*server);
}

static struct error *write_record(void *state, const struct record *record)
{
	struct tracker *tracker = state;
	enum record_kind kind = record_kind(record);
	if (likely(!tracker->all_servers.count) && kind != RECORD_OTHER && kind != RECORD_LOSS)
		return NULL;
	struct worker *worker = NULL;
	struct worker *resumed = tracker->resuming;
	workers_settle(tracker, record);
	if (resumed && !tracker->resuming && resumed->request)
		flight_bound(resumed->request, resumed->resumed_ns);
	struct server *server =
		kind == RECORD_OTHER ? NULL : map_get(&tracker->servers, record->pid);
	if (kind == RECORD_OTHER) {
		worker = write_event(tracker, record);
	} else if (BIT(kind) & KERNEL_KINDS) {
		if (tracker->explains)
			worker = workers_write(tracker, server, record);
	} else if (kind == RECORD_LOSS) {
		write_loss(tracker, record);
	} else if (server && kind == RECORD_CLR) {
		write_runtime_event(server, record);
	} else if (server && kind == RECORD_DETAIL) {
		write_detail(server, record);
	} else if (server && kind == RECORD_THREAD_EXIT) {
		server_forget_worker(worker_of(server, record->tid), record->time_ns);
	} else if (server && kind == RECORD_PROCESS_EXIT) {
		server_end(server, record->time_ns);
	} else if (server) {
		server_refresh(server);
	}
	if (worker && worker->request && !tracker->resuming)
		flight_bound(worker->request, record->time_ns);
	advance(tracker, record->time_ns);
	return NULL;
}

static void see_episode(void *state, const struct episode *episode)
{
	struct server *server = map_get(&((struct tracker *)state)->servers, episode->process->pid);
	if (server)
		server_see_pause(server, episode);
}

void requests_cut(struct tracker *tracker, const struct episode *last)
{
	tracker->cut_ns = last->start_ns + last->duration_ns;
}

static void finish(void *state, uint64_t end_ns)
{
	struct tracker *tracker = state;
	workers_settle(tracker, NULL);
	flights_release(tracker, OPEN_END);
	if (!tracker->cut_ns)
		flights_list_unfinished(tracker, NULL, end_ns);
	array_for_each(server, &tracker->all_servers)
		server_yield_routes(*server);
	if (tracker->context->endless)
		return;
	if (tracker->given_up)
		log_warning(
			"so many requests were in flight that the oldest %s were not followed to "
			"their ends",
			text_count(tracker->given_up).text);
	if (tracker->late_losses && tracker->context->only)
		log_warning("news of %s came late, so some requests that overlap one may not be "
			    "marked as incomplete",
			    text_counted(tracker->late_losses, "gap").text);
}

static void conclude(void *state)
{
	array_for_each(server, &((struct tracker *)state)->all_servers)
		server_judge(*server);
}

static void inherit(void *state, void *earlier_state)
{
	struct tracker *tracker = state, *earlier = earlier_state, fresh = *tracker;
	*tracker = *earlier;
	tracker->context = fresh.context;
	*earlier = fresh;
	array_for_each(each, &tracker->all_servers) {
		struct server *server = *each;
		server->tracker = tracker;
		map_for_each_value(struct route, route, &server->routes)
			route_forget_figures(route);
		struct record now = { tracker->context->trace->start_ns +
					      tracker->context->profile->filter->from_ns,
				      .pid = server->process.pid, .tid = server->process.pid };
		server->profile_index =
			server->gone ? PROFILE_NONE
				     : profile_process_of(tracker->context->profile, &now);
	}
	array_take_each(server, &tracker->all_servers, (*server)->gone)
		server_destroy(*server);
}

static void destroy(void *state)
{
	struct tracker *tracker = state;
	tracker->cut_ns = 1; // Nothing more is yielded.
	tracker->context = &(struct analysis_context){ .trace = tracker->context->trace };
	flights_release(tracker, OPEN_END);
	array_for_each(server, &tracker->all_servers)
		server_destroy(*server);
	array_deinit(&tracker->all_servers);
	array_for_each(cpu, &tracker->cpus)
		array_deinit(&cpu->holders);
	array_deinit(&tracker->cpus);
	array_deinit(&tracker->weights);
	map_deinit(&tracker->servers);
	map_deinit(&tracker->workers);
	map_deinit_freeing(&tracker->frames);
	sched_history_deinit(&tracker->losses);
	struct buffer *buffers[] = { &tracker->text, &tracker->more_text, &tracker->method,
				     &tracker->path };
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffer_deinit(buffers[i]);
	free_all(tracker->spare_item, tracker);
}

const struct analysis requests_analysis = {
	.name = "requests",
	.presets = "requests",
	.kinds = KERNEL_KINDS | BIT(RECORD_DETAIL) | BIT(RECORD_OTHER) | BIT(RECORD_CLR) |
		 BIT(RECORD_LOSS) | BIT(RECORD_THREAD_EXIT) | BIT(RECORD_PROCESS_EXIT) |
		 BIT(RECORD_PROCESS) | BIT(RECORD_POD),
	.episodes = &request_type,
	.findings = request_findings,
	.gives_routes = true,
	.watches = "gc",
	.create = create,
	.write = write_record,
	.see_episode = see_episode,
	.advance = advance,
	.finish = finish,
	.conclude = conclude,
	.inherit = inherit,
	.destroy = destroy,
};
