#include "collector/clr/request_events.h"

#include "collector/clr/providers.h"
#include "collector/clr/sql.h"
#include "nettrace/base/utf.h"

#define PROVIDER_HTTP "System.Net.Http"
#define PROVIDER_DNS "System.Net.NameResolution"
#define PROVIDER_SOCKETS "System.Net.Sockets"
#define PROVIDER_TLS "System.Net.Security"
#define PROVIDER_NPGSQL "Npgsql.Sql"
#define PROVIDER_SQL_CLIENT "Microsoft.Data.SqlClient.EventSource"

// It names no ActivitySource and no activity, which would make the application start or sample
// traces of its own.
#define DIAGNOSTIC_SPEC                                                                 \
	"FilterAndPayloadSpecs=\"Microsoft.AspNetCore/Microsoft.AspNetCore.Hosting."    \
	"EndRequest:-httpContext.Response.StatusCode;TraceId=*Activity.TraceId\n"       \
	"Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command." \
	"CommandExecuted:-Command.CommandText;Duration.Ticks\""

#define TASKS_FLOW_ACTIVITIES 0x80
#define TASKS_TELL_ACTIVITIES 0x40000
#define TASKS_OPERATIONS 0x8
#define NS_PER_TICK 100

static const struct {
	enum request_detail from;
	uint32_t level;
	const char *name;
	uint64_t keywords;
	const char *arguments;
} sources[] = {
	{ REQUESTS_WATCHED, 4, PROVIDER_TASKS, TASKS_FLOW_ACTIVITIES | TASKS_TELL_ACTIVITIES,
	  NULL },
	{ REQUESTS_WATCHED, 4, PROVIDER_HOSTING, 0, NULL },
	{ REQUESTS_WATCHED, 4, PROVIDER_HTTP, 0x1000,
	  NULL }, // Any keyword but that of stack traces.
	{ REQUESTS_WATCHED, 4, PROVIDER_NPGSQL, 0, NULL },
	{ REQUESTS_WATCHED, 4, PROVIDER_SQL_CLIENT, 0x1, NULL },
	{ REQUESTS_POOLED, 5, PROVIDER_POOL, 0x12, NULL },
	{ REQUESTS_EXPLAINED, 4, PROVIDER_TASKS, TASKS_OPERATIONS, NULL },
	{ REQUESTS_EXPLAINED, 4, PROVIDER_DNS, 0, NULL },
	{ REQUESTS_EXPLAINED, 4, PROVIDER_SOCKETS, 0, NULL },
	{ REQUESTS_EXPLAINED, 4, PROVIDER_TLS, 0, NULL },
	{ REQUESTS_EXPLAINED, 4, PROVIDER_DIAGNOSTIC_SOURCE, 0x802, DIAGNOSTIC_SPEC },
};

// The frequent ones first. Those with a name have no fixed id.
static const struct event_row {
	const char *provider, *name;
	uint32_t id;
	enum request_event event;
} events[] = {
	{ PROVIDER_TASKS, NULL, 25, ACTIVITY_CHANGE },
	{ PROVIDER_POOL, NULL, 30, POOL_ENQUEUE },
	{ PROVIDER_POOL, NULL, 31, POOL_DEQUEUE },
	{ PROVIDER_TASKS, NULL, 14, OPERATION_BEGIN },
	{ PROVIDER_TASKS, NULL, 15, OPERATION_END },
	{ PROVIDER_HOSTING, NULL, 3, SERVER_START },
	{ PROVIDER_HOSTING, NULL, 4, SERVER_STOP },
	{ PROVIDER_HOSTING, NULL, 5, SERVER_FAILURE },
	{ PROVIDER_POOL, NULL, 150, TIMER_SET },
	{ PROVIDER_POOL, NULL, 151, TIMER_FIRED },
	{ PROVIDER_HTTP, NULL, 1, HTTP_START },
	{ PROVIDER_HTTP, NULL, 2, HTTP_STOP },
	{ PROVIDER_HTTP, NULL, 6, HTTP_LEFT_QUEUE },
	{ PROVIDER_DNS, NULL, 1, DNS_START },
	{ PROVIDER_DNS, NULL, 2, DNS_STOP },
	{ PROVIDER_SOCKETS, NULL, 1, CONNECT_START },
	{ PROVIDER_SOCKETS, NULL, 2, CONNECT_STOP },
	{ PROVIDER_TLS, NULL, 1, TLS_START },
	{ PROVIDER_TLS, NULL, 2, TLS_STOP },
	{ PROVIDER_SQL_CLIENT, NULL, 1, SQL_CLIENT_START },
	{ PROVIDER_SQL_CLIENT, NULL, 2, QUERY_STOP },
	{ PROVIDER_NPGSQL, "CommandStart", 0, NPGSQL_START },
	{ PROVIDER_NPGSQL, "CommandStop", 0, QUERY_STOP },
	{ PROVIDER_DIAGNOSTIC_SOURCE, "Event", 0, DIAGNOSTIC_EVENT },
};

static void add_source(struct provider_list *list, struct provider source)
{
	source.for_requests = true;
	for (const struct event_row *row = events; row < events + ARRAY_SIZE(events); row++)
		if (row->id && strcmp(row->provider, source.name) == 0)
			*array_add(&source.ids) = row->id;
	source.allow_listed = source.ids.count;
	providers_join(list, &source);
	array_deinit(&source.ids);
}

void request_providers_add(struct provider_list *list, enum request_detail detail)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		if (sources[i].from <= detail)
			add_source(list,
				   (struct provider){ (char *)sources[i].name,
						      sources[i].keywords ?: UINT64_MAX,
						      sources[i].level,
						      .arguments = (char *)sources[i].arguments });
}

void request_providers_add_source(struct provider_list *list, const char *name)
{
	add_source(list,
		   (struct provider){ (char *)name, UINT64_MAX, .level = PROVIDER_DEFAULT_LEVEL });
}

void request_providers_set_aside(struct provider_list *list, struct provider_list *aside)
{
	array_take_each(provider, list, provider->for_requests)
		*array_add(aside) = *provider;
}

void request_providers_leave_out_spec(struct provider_list *list)
{
	const struct provider *source = providers_find(list, PROVIDER_DIAGNOSTIC_SOURCE);
	if (source && source->for_requests)
		providers_remove(list, PROVIDER_DIAGNOSTIC_SOURCE);
}

enum request_event request_event_of(const struct nettrace_type *type)
{
	for (const struct event_row *row = events; row < events + ARRAY_SIZE(events); row++)
		if ((row->name ? strcmp(row->name, type->name) == 0 : row->id == type->id) &&
		    strcmp(row->provider, type->provider) == 0)
			return row->event;
	return NO_REQUEST_EVENT;
}

struct http_call http_call_read(struct span payload)
{
	struct cursor c = cursor_of(payload.data, payload.size);
	struct http_call call;
	cursor_utf16z(&c);
	call.host = cursor_utf16z(&c);
	call.port = cursor_le32(&c);
	call.path = cursor_utf16z(&c);
	return c.failed ? (struct http_call){ 0 } : call;
}

struct span query_read(enum request_event event, struct span payload)
{
	struct cursor c = cursor_of(payload.data, payload.size);
	if (event == SQL_CLIENT_START) {
		cursor_le32(&c);
		cursor_utf16z(&c); // The server.
		cursor_utf16z(&c); // The database.
	}
	struct span sql = cursor_utf16z(&c);
	return c.failed ? (struct span){ 0 } : sql;
}

static bool utf16_equals(struct span text, const char *ascii)
{
	struct cursor c = cursor_of(text.data, text.size);
	while (*ascii && cursor_le16(&c) == (uint8_t)*ascii)
		ascii++;
	return !*ascii && !cursor_left(&c);
}

static uint64_t utf16_number(struct span text)
{
	uint64_t number = 0;
	for (struct cursor c = cursor_of(text.data, text.size); cursor_left(&c) >= 2;)
		number = number * 10 + (cursor_le16(&c) & 0xf);
	return number;
}

struct diagnostic_event diagnostic_event_read(struct span payload)
{
	struct cursor c = cursor_of(payload.data, payload.size);
	struct diagnostic_event event = { 0 };
	cursor_utf16z(&c); // The listener.
	cursor_utf16z(&c); // The event.
	for (unsigned count = cursor_le16(&c); count-- && !c.failed;) {
		struct span key = cursor_utf16z(&c), value = cursor_utf16z(&c);
		if (utf16_equals(key, "StatusCode"))
			event.status = (uint32_t)utf16_number(value);
		else if (utf16_equals(key, "TraceId"))
			event.trace_id = value;
		else if (utf16_equals(key, "CommandText"))
			event.sql = value;
		else if (utf16_equals(key, "Ticks"))
			event.duration_ns = utf16_number(value) * NS_PER_TICK;
		else
			event.has_more = true;
	}
	return c.failed ? (struct diagnostic_event){ .has_more = true } : event;
}

static void append_redacted(struct buffer *out, enum request_event event, struct span text)
{
	if (event == HTTP_START) {
		struct cursor c = cursor_of(text.data, text.size);
		while (cursor_left(&c) >= 2 && cursor_le16(&c) != '?')
			continue;
		return buffer_append(out, text.data, c.offset);
	}
	scoped_buffer struct buffer sql = { 0 };
	scoped_buffer struct buffer redacted = { 0 };
	utf16_to_utf8(&sql, text);
	sql_append_redacted(&redacted, must_be_whole(&sql));
	utf8_to_utf16(out, must_be_whole(&redacted));
}

struct span request_event_redact(enum request_event event, struct span payload,
				 struct buffer *storage)
{
	struct span text;
	if (event == HTTP_START) {
		text = http_call_read(payload).path;
	} else if (event == NPGSQL_START || event == SQL_CLIENT_START) {
		text = query_read(event, payload);
	} else if (event == DIAGNOSTIC_EVENT) {
		struct diagnostic_event fields = diagnostic_event_read(payload);
		// Another tool's spec may have replaced ours, and its events may hold anything.
		if (fields.has_more)
			return (struct span){ 0 };
		if (!fields.sql.data)
			return payload;
		text = fields.sql;
	} else {
		return payload;
	}
	storage->size = 0;
	if (!text.data) // What cannot be read cannot be vouched for.
		return (struct span){ 0 };
	size_t start = (size_t)(text.data - payload.data), end = start + text.size;
	buffer_append(storage, payload.data, start);
	append_redacted(storage, event, text);
	buffer_append(storage, payload.data + end, payload.size - end);
	return must_be_whole(storage);
}
