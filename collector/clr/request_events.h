// The EventSource events by which requests are followed: which to ask for, what each means, and
// what must not reach a trace.
#pragma once

#include "collector/record/config.h"
#include "collector/record/record.h"

#define PROVIDER_HOSTING "Microsoft.AspNetCore.Hosting"
#define PROVIDER_TASKS "System.Threading.Tasks.TplEventSource"
#define PROVIDER_POOL "System.Diagnostics.Eventing.FrameworkEventSource"
#define PROVIDER_DIAGNOSTIC_SOURCE "Microsoft-Diagnostics-DiagnosticSource"

enum request_event {
	NO_REQUEST_EVENT,
	SERVER_START,
	SERVER_STOP,
	SERVER_FAILURE,
	ACTIVITY_CHANGE,
	OPERATION_BEGIN, // An async method awaits for the first time, or a task is made.
	OPERATION_END,
	POOL_ENQUEUE,
	POOL_DEQUEUE,
	TIMER_SET,
	TIMER_FIRED,
	HTTP_START,
	HTTP_STOP,
	HTTP_LEFT_QUEUE,
	DNS_START,
	DNS_STOP,
	CONNECT_START,
	CONNECT_STOP,
	TLS_START,
	TLS_STOP,
	NPGSQL_START,
	SQL_CLIENT_START,
	QUERY_STOP,
	DIAGNOSTIC_EVENT,
};

enum request_detail {
	REQUESTS_NONE,
	REQUESTS_WATCHED, // Their threads and calls.
	REQUESTS_POOLED, // And the queue of the thread pool.
	REQUESTS_EXPLAINED,
};

void request_providers_add(struct provider_list *list, enum request_detail detail);
// For a source whose start and stop events are to count as requests.
void request_providers_add_source(struct provider_list *list, const char *name);
// Moves the providers that are there only for requests.
void request_providers_set_aside(struct provider_list *list, struct provider_list *aside);
// For a session that cannot make sure that no other tool has a DiagnosticSource spec.
void request_providers_leave_out_spec(struct provider_list *list);

enum request_event request_event_of(const struct nettrace_type *type);

// Texts are UTF-16, and point into the payload. What an event lacks is empty.
struct http_call {
	struct span host, path;
	uint32_t port;
};

struct diagnostic_event {
	uint32_t status; // Of a request that ends.
	struct span trace_id;
	struct span sql; // Of a command that EF Core has run.
	uint64_t duration_ns;
	bool has_more; // Than these.
};

struct http_call http_call_read(struct span payload);
struct span query_read(enum request_event event, struct span payload);
struct diagnostic_event diagnostic_event_read(struct span payload);

// Returns the payload without query string and SQL literals, in `storage` if it had to change.
struct span request_event_redact(enum request_event event, struct span payload,
				 struct buffer *storage);
