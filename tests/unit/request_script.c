#include "tests/unit/request_script.h"

#include <stdarg.h>

#include "collector/analysis/requests/requests.h"
#include "collector/clr/events.h"
#include "nettrace/base/utf.h"
#include "nettrace/labels.h"

static const struct nettrace_type types[] = {
	[SERVER_START] = { PROVIDER_HOSTING, "", .id = 3 },
	[SERVER_STOP] = { PROVIDER_HOSTING, "", .id = 4 },
	[SERVER_FAILURE] = { PROVIDER_HOSTING, "", .id = 5 },
	[ACTIVITY_CHANGE] = { PROVIDER_TASKS, "", .id = 25 },
	[OPERATION_BEGIN] = { PROVIDER_TASKS, "", .id = 14 },
	[OPERATION_END] = { PROVIDER_TASKS, "", .id = 15 },
	[POOL_ENQUEUE] = { PROVIDER_POOL, "", .id = 30 },
	[POOL_DEQUEUE] = { PROVIDER_POOL, "", .id = 31 },
	[TIMER_SET] = { PROVIDER_POOL, "", .id = 150 },
	[TIMER_FIRED] = { PROVIDER_POOL, "", .id = 151 },
	[HTTP_START] = { "System.Net.Http", "", .id = 1 },
	[HTTP_STOP] = { "System.Net.Http", "", .id = 2 },
	[HTTP_LEFT_QUEUE] = { "System.Net.Http", "", .id = 6 },
	[DNS_START] = { "System.Net.NameResolution", "", .id = 1 },
	[DNS_STOP] = { "System.Net.NameResolution", "", .id = 2 },
	[CONNECT_START] = { "System.Net.Sockets", "", .id = 1 },
	[CONNECT_STOP] = { "System.Net.Sockets", "", .id = 2 },
	[TLS_START] = { "System.Net.Security", "", .id = 1 },
	[TLS_STOP] = { "System.Net.Security", "", .id = 2 },
	[NPGSQL_START] = { "Npgsql.Sql", "CommandStart", .id = 22 },
	[SQL_CLIENT_START] = { "Microsoft.Data.SqlClient.EventSource", "", .id = 1 },
	[QUERY_STOP] = { "Npgsql.Sql", "CommandStop", .id = 23 },
	[DIAGNOSTIC_EVENT] = { PROVIDER_DIAGNOSTIC_SOURCE, "Event", .id = 24 },
};

static void keep_request(void *script, const struct episode *episode)
{
	struct buffer text = { 0 };
	request_type.put_json(&(struct json){ .out = &text }, NULL, episode, true);
	script_keep(script, &text);
}

static void keep_route(void *script, const struct route_summary *summary)
{
	struct buffer text = { 0 };
	route_summary_put_json(&(struct json){ .out = &text }, summary);
	script_keep(script, &text);
}

static struct sink *create_sink(struct trace *trace)
{
	static const struct requests_options options = { NULL, keep_request, keep_route };
	return analyses_create(
		&(struct analysis_context){ .trace = trace,
					    .only = &requests_analysis,
					    .paths = true,
					    .options = &options,
					    .on_episode = keep_request,
					    .taker = CONTAINER_OF(trace, struct script, trace) });
}

struct script *request_script_create(enum scheduling_detail scheduling, bool live)
{
	return script_create(
		scheduling, (struct script_options){ .endless = live, .create_sink = create_sink });
}

static void make_guid(uint8_t guid[NETTRACE_GUID_SIZE], uint32_t activity)
{
	const uint8_t path[NETTRACE_GUID_SIZE] = { 0x1e, activity >> 8, activity >> 16,
						   activity >> 24, activity << 4 };
	memcpy(guid, activity ? path : (uint8_t[NETTRACE_GUID_SIZE]){ 0 }, sizeof(path));
}

static void write_event(struct script *script, uint64_t us, uint32_t tid, uint32_t activity,
			enum request_event event, struct span payload)
{
	uint8_t guid[NETTRACE_GUID_SIZE], labels[NETTRACE_ACTIVITY_LABELS_SIZE];
	make_guid(guid, activity);
	struct record record = {
		us * NS_PER_US,
		schemas_intern(script->trace.schemas, &types[event], ORIGIN_STREAM),
		SCRIPT_PID,
		tid,
		.payload = payload,
		.labels = nettrace_activity_labels(labels, guid, NULL),
	};
	if (script->sink->write(script->sink, &record))
		abort();
}

void script_request_event(struct script *script, uint64_t us, uint32_t tid, uint32_t activity,
			  enum request_event event, const char *layout, ...)
{
	scoped_buffer struct buffer payload = { 0 };
	va_list values;
	va_start(values, layout);
	for (; *layout; layout++) {
		if (*layout == 's') {
			utf8_to_utf16(&payload, span_of(va_arg(values, const char *)));
			buffer_le16(&payload, 0);
		} else if (*layout == 'd') {
			buffer_append(&payload, &(double){ va_arg(values, double) },
				      sizeof(double));
		} else {
			buffer_append(&payload, &(uint64_t){ va_arg(values, unsigned) },
				      *layout == 'i' ? 4 : 8);
		}
	}
	va_end(values);
	write_event(script, us, tid, activity, event, buffer_span(&payload));
}

void script_take_up(struct script *script, uint64_t us, uint32_t tid, uint32_t activity)
{
	uint8_t guid[NETTRACE_GUID_SIZE];
	make_guid(guid, activity);
	write_event(script, us, tid, 0, ACTIVITY_CHANGE, (struct span){ guid, sizeof(guid) });
}

static void play_other(struct script *s, uint64_t us, uint32_t tid, uint8_t choice, uint8_t value)
{
	static const uint32_t ids[] = { CLR_CONTENTION_START, CLR_CONTENTION_STOP,
					CLR_GC_SUSPEND_BEGIN, CLR_GC_RESTART_END };
	uint64_t ns = value * (20 * NS_PER_US);
	if (choice < 4)
		script_event(s, us, tid, ids[choice], 1, 0, 0, 0, 0, 0, 0);
	else if (choice == 4)
		script_builtin(s, us, RECORD_THROTTLE, tid, &(struct throttle){ ns / 2, ns, 1 });
	else if (choice == 5)
		script_builtin(s, us, RECORD_STALL, tid, &(struct stall){ 0, ns, ns / 2, 1 });
	else if (choice == 6)
		script_sample(s, us, tid, 0x1000 + value);
	else if (choice == 7 && value < 16)
		script_builtin(s, us, value ? RECORD_THREAD_EXIT : RECORD_PROCESS_EXIT, tid, NULL);
	else if (choice == 7 && value < 32)
		script_builtin(s, us, RECORD_LOSS, tid,
			       &(struct loss){ 1, us * NS_PER_US / 2, us * NS_PER_US,
					       .source = span_of(value % 2 ? "sched" : "stream") });
	else
		script_switch(s, us,
			      (struct script_switch){ choice % 2, value % 8 ? tid : 600, value % 5,
						      value & 32 ? sub_or_zero(us, value) : 0,
						      101 + value % 4 });
}

static void play_event(struct script *s, uint64_t us, uint32_t tid, enum request_event event,
		       uint8_t value, struct cursor *rest)
{
	uint32_t activity = value % 4 ? ACTIVITY(value % 4, value / 4 % 3) : 0;
	if (value >= 240) {
		write_event(s, us, tid, activity, event, cursor_span(rest, cursor_u8(rest)));
	} else if (event == SERVER_START || event == SERVER_STOP) {
		if (event == SERVER_START)
			script_take_up(s, us, tid, activity & ~0xffu);
		script_request_event(s, us, tid, activity & ~0xffu, event, "ss", "GET", "/a/7");
	} else if (event == OPERATION_BEGIN || event == OPERATION_END) {
		script_request_event(s, us, tid, activity, event, "is", value % 4,
				     "Async: <A>d__1");
	} else if (event >= POOL_ENQUEUE && event <= TIMER_FIRED) {
		script_request_event(s, us, tid, activity, event, "lisii", value % 4, 1, "", 1,
				     value / 32);
	} else if (event == DIAGNOSTIC_EVENT) {
		uint8_t raw[] = "\0\0\0\0\2\0C\0o\0m\0m\0a\0n\0d\0T\0e\0x\0t\0\0\0a\0\0\0"
				"T\0i\0c\0k\0s\0\0\0009\0009\0009\0009\0\0";
		write_event(s, us, tid, activity, event, (struct span){ raw, sizeof(raw) });
	} else {
		script_request_event(s, us, tid, activity, event, "ssis", "a", "b", 80, "/c?d");
	}
}

size_t request_script_play_soup(struct span bytes)
{
	struct cursor c = cursor_of(bytes.data, bytes.size);
	uint8_t mode = cursor_u8(&c);
	struct script *s = request_script_create(mode % 3, mode & 4);
	script_builtin(
		s, 1, RECORD_CODE, SCRIPT_PID,
		&(struct code_info){ 0, 0x1000, 128, span_of("Shop"), .name = span_of("A.B()") });
	for (uint64_t us = 1; cursor_left(&c);) {
		uint8_t kind = cursor_u8(&c) % 64, when = cursor_u8(&c), value = cursor_u8(&c);
		uint32_t tid = 101 + when % 4;
		us += (uint64_t)(when / 4) * (when / 4);
		if (kind && kind < ARRAY_SIZE(types) && kind != ACTIVITY_CHANGE)
			play_event(s, us, tid, kind, value, &c);
		else if (kind < 44)
			script_take_up(s, us, tid,
				       value % 4 ? ACTIVITY(value % 4, value / 4 % 3) : 0);
		else
			play_other(s, us, tid, kind - 44, value);
	}
	script_finish(s);
	size_t index, count = 0;
	json_t *line, *ns;
	json_array_foreach(s->lines, index, line)
	{
		const char *cause;
		json_int_t left_ns = json_integer_value(json_object_get(line, "duration_ns"));
		if (!json_object_get(line, "path"))
			continue;
		json_object_foreach(json_object_get(line, "causes_ns"), cause, ns)
			left_ns -= json_integer_value(ns);
		if (left_ns)
			abort();
		count++;
	}
	script_destroy(s);
	return count;
}
