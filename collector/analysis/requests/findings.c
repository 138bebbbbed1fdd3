// What is wrong with a process's requests.
#include "collector/analysis/profile/draft.h"
#include "collector/analysis/requests/internal.h"

#define LEAST_REQUESTS 3
#define SLOW_CALL_NS (100 * NS_PER_MS)
#define SLOW_CALL_PERCENT 50
#define LEAST_REPEATS 10
#define MOST_OF_A_TYPE 5 // In a process.
#define STUCK_NS (2 * NS_PER_S)
#define STUCK_TIMES_THE_LONGEST 3

enum {
	SLOW_DEPENDENCY,
	REPEATED_CALLS,
	STUCK_REQUESTS,
	NO_FINDING,
};

const struct finding_type request_findings[] = {
	[SLOW_DEPENDENCY] = { "slow_dependency", "outgoing calls", RECORDED_REQUESTS, "requests",
			      "stuck_requests ", .costly = true },
	[REPEATED_CALLS] = { "repeated_calls", "repeated queries", RECORDED_REQUESTS, "requests",
			     .costly = true },
	[STUCK_REQUESTS] = { "stuck_requests", "stuck requests", RECORDED_REQUESTS, "requests",
			     .costly = true },
	{ 0 },
};

void route_note_unfinished(struct route *route, const struct request *request)
{
	const struct episode *episode = &request->told.episode;
	struct route_figures *figures = &route->figures;
	figures->unfinished++;
	if (episode->incomplete || (request->last_site && request->last_site->streams) ||
	    episode->duration_ns < max_u64(STUCK_NS, STUCK_TIMES_THE_LONGEST * figures->max_ns))
		return;
	figures->stuck++;
	if (episode->duration_ns <= figures->oldest_ns)
		return;
	scoped_buffer struct buffer json = { 0 };
	request_type.put_json(&(struct json){ .out = &json }, NULL, episode, false);
	free_all(figures->stuck_where, figures->stuck_json);
	figures->oldest_ns = episode->duration_ns;
	figures->stuck_where = must_strdup(request->told.where);
	figures->stuck_json = must_strdup(buffer_text(&json));
}

struct suspect {
	unsigned type;
	uint64_t weight;
	const struct route *route;
	const struct callee *callee;
	uint64_t route_ns;
};

// They rank after what the process does to itself, which is often their cause.
static void begin(struct draft *draft, struct server *server, unsigned type,
		  const struct route *route, double share)
{
	draft_begin(draft, server->tracker->context, &request_findings[type], server->profile_index,
		    share / 10);
	json_put_text(&draft->evidence, "http_method", route->method);
	json_put_text(&draft->evidence, "route", route->name);
}

static void begin_on_call(struct draft *draft, struct server *server, unsigned type,
			  const struct suspect *suspect)
{
	const struct callee *callee = suspect->callee;
	begin(draft, server, type, suspect->route, share_of(callee->ns, suspect->route_ns));
	json_put_text(&draft->evidence, "call", callee->name);
	json_put_text(&draft->evidence, "cause", causes[callee->cause].name);
	json_put_number(&draft->evidence, "requests", callee->requests);
	json_put_number(&draft->evidence, "calls", callee->count);
	json_put_number(&draft->evidence, "total_ns", callee->ns);
	json_put_number(&draft->evidence, "percent", percent_of(callee->ns, suspect->route_ns));
	buffer_printf(&draft->sentence, "%s %s ", suspect->route->method, suspect->route->name);
}

static void judge_slow(struct server *server, const struct suspect *suspect)
{
	const struct callee *callee = suspect->callee;
	bool queues = callee->phases_ns[CALL_CONNECTION_WAIT] > callee->ns / 2;
	struct draft draft;
	begin_on_call(&draft, server, SLOW_DEPENDENCY, suspect);
	buffer_printf(&draft.sentence, "spends %u%% of its time, %s a request, waiting for ",
		      percent_of(callee->ns, suspect->route_ns),
		      text_duration(callee->ns / callee->requests).text);
	if (strcmp(callee->name, DRIVER_POOL) == 0) {
		buffer_puts(&draft.sentence, DRIVER_POOL);
	} else {
		say_callee(&draft.sentence, callee->cause, callee->name, 1);
		if (queues)
			buffer_printf(&draft.sentence, ", %s of it for a connection",
				      text_duration(callee->phases_ns[CALL_CONNECTION_WAIT] /
						    callee->requests)
					      .text);
	}
	buffer_puts(
		&draft.advice,
		queues ? "The pool of connections is used up. Hold each for less time, or allow "
			 "more: MaxConnectionsPerServer, or Maximum Pool Size for a database."
		: callee->cause == CAUSE_DATABASE
			? "The time goes in the database or on the way to it. Look at the "
			  "query's plan, and at the locks that it waits for."
			: "The time goes in that service or on the way to it. Look there; or "
			  "cache its answer, or make the call beside other work.");
	draft_yield(&draft);
}

static void judge_repeats(struct server *server, const struct suspect *suspect)
{
	const struct callee *callee = suspect->callee;
	struct draft draft;
	begin_on_call(&draft, server, REPEATED_CALLS, suspect);
	json_put_number(&draft.evidence, "calls_per_request", callee->count / callee->requests);
	buffer_puts(&draft.sentence, "makes ");
	say_callee(&draft.sentence, callee->cause, callee->name, callee->count / callee->requests);
	buffer_printf(&draft.sentence, " in each request, which take %u%% of its time",
		      percent_of(callee->ns, suspect->route_ns));
	buffer_puts(&draft.advice,
		    callee->cause == CAUSE_DATABASE
			    ? "Fetch the rows in one query: with a join or a list of "
			      "keys, or in EF Core with Include."
			    : "Ask for all the items in one call, or cache them.");
	draft_yield(&draft);
}

static void judge_stuck(struct server *server, const struct route *route)
{
	const struct route_figures *figures = &route->figures;
	struct draft draft;
	begin(&draft, server, STUCK_REQUESTS, route, 1);
	json_put_number(&draft.evidence, "count", figures->stuck);
	json_put_number(&draft.evidence, "oldest_ns", figures->oldest_ns);
	json_put_text(&draft.evidence, "where", figures->stuck_where);
	json_put_raw(&draft.evidence, "oldest", figures->stuck_json);
	buffer_printf(&draft.sentence, "%s of %s %s did not end; after %s the oldest was %s",
		      text_counted(figures->stuck, "request").text, route->method, route->name,
		      text_duration(figures->oldest_ns).text, figures->stuck_where);
	buffer_puts(&draft.advice,
		    "Unless the route is meant to stay open, find out what should have "
		    "ended that wait, and give it a timeout.");
	draft_yield(&draft);
}

ORDER(compare_suspects, struct suspect,
      COMPARE(a->type, b->type) ?: COMPARE(b->weight, a->weight) ?: strcmp(a->route->name, b->route->name));

static unsigned type_of(const struct callee *callee, uint64_t route_ns)
{
	if (strcmp(callee->name, "[other]") == 0)
		return NO_FINDING;
	if (callee->count >= LEAST_REPEATS * callee->requests)
		return REPEATED_CALLS;
	return callee->requests >= LEAST_REQUESTS &&
			       callee->ns >= SLOW_CALL_NS * callee->requests &&
			       percent_of(callee->ns, route_ns) >= SLOW_CALL_PERCENT
		       ? SLOW_DEPENDENCY
		       : NO_FINDING;
}

void server_judge(struct server *server)
{
	ARRAY(struct suspect) suspects = { 0 };
	unsigned counts[NO_FINDING] = { 0 };
	if (server->profile_index == PROFILE_NONE)
		return;
	map_for_each_value(struct route, route, &server->routes) {
		struct route_summary summary;
		route_summarize(server, route, &summary);
		array_for_each(callee, &route->figures.callees) {
			unsigned type = type_of(callee, summary.all.total_ns);
			if (type != NO_FINDING)
				*array_add(&suspects) =
					(struct suspect){ type, callee->ns, route, callee,
							  summary.all.total_ns };
		}
		if (route->figures.stuck)
			*array_add(&suspects) =
				(struct suspect){ STUCK_REQUESTS, route->figures.stuck,
						  .route = route };
	}
	array_sort(&suspects, compare_suspects);
	array_for_each(suspect, &suspects) {
		if (counts[suspect->type]++ >= MOST_OF_A_TYPE)
			continue;
		if (suspect->type == SLOW_DEPENDENCY)
			judge_slow(server, suspect);
		else if (suspect->type == REPEATED_CALLS)
			judge_repeats(server, suspect);
		else
			judge_stuck(server, suspect->route);
	}
	array_deinit(&suspects);
}
