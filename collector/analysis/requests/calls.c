// The outgoing calls and queries of a request.
#include "collector/analysis/requests/internal.h"
#include "collector/clr/sql.h"
#include "collector/record/value.h"
#include "nettrace/base/utf.h"

#define MAX_CALLS 4096 // Only those that are open at once can be so many.
#define MAX_NAME_SIZE 512
#define LONGEST_QUEUE_MS 1e9

static struct call *open_call_at(struct request *request, const struct activity_path *path)
{
	for (size_t i = request->calls.count; path->depth && i--;) {
		struct call *call = &request->calls.items[i];
		for (unsigned k = path->depth; call->when.end_ns == OPEN_END && k--;)
			if (call->key == path->keys[k])
				return call;
	}
	return NULL;
}

void calls_note_activity(struct worker *worker, const struct activity_path *path)
{
	struct request *request = worker->request;
	const struct call *call =
		activity_key(path) == request->key ? NULL : open_call_at(request, path);
	struct run *run = &request->runs.items[worker->run];
	if (!call)
		return;
	run->last_call = call->key;
	if (!run->first_call && call->run != worker->run)
		run->first_call = call->key;
}

static void add_call(struct worker *worker, struct request *request, enum cause cause,
		     struct buffer *name, struct call call)
{
	name->size = min_u64(name->size, MAX_NAME_SIZE);
	struct callee *callee = callees_find_or_add(&request->callees, cause, buffer_text(name));
	callee->count++;
	call.callee = (uint32_t)(callee - request->callees.items);
	call.run = worker->request == request ? worker->run : NO_RUN;
	if (call.run != NO_RUN && call.key)
		request->runs.items[call.run].last_call = call.key;
	if (request->calls.count < MAX_CALLS)
		*array_add(&request->calls) = call;
}

// The event has no method.
static struct buffer *name_http_call(struct tracker *tracker, struct span payload)
{
	struct http_call call = http_call_read(payload);
	struct buffer *name = &tracker->text, *path = &tracker->more_text;
	name->size = path->size = 0;
	utf16_to_utf8(name, call.host);
	buffer_u8(name, ':');
	append_unsigned(name, call.port);
	utf16_to_utf8(path, call.path);
	const char *text = buffer_text(path);
	path_append_folded(name, (struct span){ (const uint8_t *)text, strcspn(text, "?") });
	return name;
}

// Literals go even if the trace has them, so that repeats have one name.
static struct buffer *name_query(struct tracker *tracker, struct span utf16_sql)
{
	tracker->text.size = tracker->more_text.size = 0;
	utf16_to_utf8(&tracker->more_text, utf16_sql);
	sql_append_redacted(&tracker->text, must_be_whole(&tracker->more_text));
	if (!tracker->text.size)
		buffer_puts(&tracker->text, "[no text]"); // As of a batch.
	return &tracker->text;
}

static bool is_query(const struct request *request, const struct call *call)
{
	return request->callees.items[call->callee].cause == CAUSE_DATABASE;
}

// Npgsql ends a command outside its activity. Then it is the one that led here, or the oldest.
static struct call *query_that_ends(const struct worker *worker, struct request *request)
{
	uint64_t key = worker->request == request ? request->runs.items[worker->run].last_call : 0;
	struct call *oldest = NULL;
	array_for_each(call, &request->calls) {
		if (call->when.end_ns != OPEN_END || !is_query(request, call))
			continue;
		if (call->key == key)
			return call;
		oldest = oldest ?: call;
	}
	return oldest;
}

static void add_diagnostic(struct worker *worker, struct request *request,
			   const struct record *record)
{
	struct tracker *tracker = worker->server->tracker;
	struct diagnostic_event event = diagnostic_event_read(record->payload);
	struct interval when = { sub_or_zero(record->time_ns, event.duration_ns), record->time_ns };
	if (event.status)
		request->told.status = event.status;
	tracker->text.size = 0;
	utf16_to_utf8(&tracker->text, event.trace_id);
	if (tracker->text.size == sizeof(request->told.trace_id) - 1)
		memcpy(request->told.trace_id, tracker->text.data, tracker->text.size);
	// A driver that has told of the command knows better.
	if (event.sql.size &&
	    !array_find(call, &request->calls,
			call->key && is_query(request, call) && call->when.end_ns > when.start_ns))
		add_call(worker, request, CAUSE_DATABASE, name_query(tracker, event.sql),
			 (struct call){ .when = when });
}

static void add_phase(struct call *call, enum request_event event, const struct record *record)
{
	uint64_t now_ns = record->time_ns;
	if (event == HTTP_LEFT_QUEUE) {
		struct cursor payload = record_cursor(record);
		double ms = value_read(&payload, NETTRACE_DOUBLE).real;
		if (ms > 0 && ms < LONGEST_QUEUE_MS)
			call->phases[CALL_CONNECTION_WAIT] =
				(struct interval){ sub_or_zero(now_ns, (uint64_t)(ms * NS_PER_MS)),
						   now_ns };
		return;
	}
	struct interval *phase =
		&call->phases[event == DNS_START || event == DNS_STOP	? CALL_DNS
			      : event == TLS_START || event == TLS_STOP ? CALL_TLS
									: CALL_CONNECT];
	if (event == DNS_START || event == TLS_START || event == CONNECT_START)
		*phase = (struct interval){ phase->start_ns ?: now_ns, OPEN_END };
	else if (phase->start_ns)
		phase->end_ns = now_ns;
}

void calls_write(struct worker *worker, enum request_event event, const struct record *record,
		 struct request *request, const struct activity_path *path)
{
	struct tracker *tracker = worker->server->tracker;
	struct call begun = { .when = { record->time_ns, OPEN_END }, .key = activity_key(path) };
	if (event == HTTP_START)
		return add_call(worker, request, CAUSE_HTTP,
				name_http_call(tracker, record->payload), begun);
	if (event == NPGSQL_START || event == SQL_CLIENT_START)
		return add_call(worker, request, CAUSE_DATABASE,
				name_query(tracker, query_read(event, record->payload)), begun);
	if (event == DIAGNOSTIC_EVENT)
		return add_diagnostic(worker, request, record);
	struct call *call = open_call_at(request, path);
	if (event == QUERY_STOP && (!call || !is_query(request, call)))
		call = query_that_ends(worker, request);
	if (call && (event == HTTP_STOP || event == QUERY_STOP))
		call->when.end_ns = record->time_ns;
	else if (call)
		add_phase(call, event, record);
}
