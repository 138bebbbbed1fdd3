// The sentence of a request, and where one is that has not ended.
#include "collector/analysis/requests/internal.h"
#include "collector/clr/sql.h"

#define MOST_CAUSES 4
#define LEAST_PERCENT 10
#define SHOWN_SQL 60

void say_callee(struct buffer *out, enum cause cause, const char *name, uint64_t count)
{
	struct span table = sql_first_table(span_of(name));
	if (cause == CAUSE_DATABASE && strcmp(name, DRIVER_COMMAND) == 0)
		return buffer_puts(out, name);
	if (cause == CAUSE_HTTP && count == 1)
		return buffer_printf(out, "a call of %s", name);
	if (cause == CAUSE_HTTP)
		return buffer_printf(out, "%s calls of %s", text_count(count).text, name);
	buffer_puts(out, count == 1 ? "a query"
				    : text_format("%s queries", text_count(count).text).text);
	if (table.size)
		buffer_printf(out, " of %.*s", (int)table.size, (const char *)table.data);
	else if (*name)
		buffer_printf(out, " (%.*s%s)", SHOWN_SQL, name,
			      strlen(name) > SHOWN_SQL ? "..." : "");
}

static void say_call(struct buffer *out, const struct culprit *call)
{
	static const char *const phases[CALL_PHASE_COUNT] = { "looking up its name", "connecting",
							      "in the TLS handshake",
							      "waiting for a connection" };
	if (call->cause == CAUSE_DATABASE && strcmp(call->name, DRIVER_POOL) == 0)
		return buffer_puts(out, "waiting for " DRIVER_POOL);
	buffer_puts(out, "in ");
	say_callee(out, call->cause, call->name, call->count);
	for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
		if (call->phases_ns[phase] && call->phases_ns[phase] >= call->ns / 4)
			buffer_printf(out, ", %s of it %s",
				      text_duration(call->phases_ns[phase]).text, phases[phase]);
}

// These causes lie in what others did.
#define BLAMED_ON_OTHERS (BIT(CAUSE_LOCK) | BIT(CAUSE_THREAD_POOL) | BIT(CAUSE_GC_PAUSE))

static void say_blame(struct buffer *out, const struct culprit *culprit)
{
	if (culprit->kind == CULPRIT_PAUSE)
		buffer_printf(out, *culprit->name ? "in a pause of %s" : "in one pause%s",
			      culprit->name);
	else if (culprit->cause == CAUSE_THREAD_POOL)
		buffer_printf(out, "while its threads were %s in %s", culprit->doing,
			      culprit->title);
	else if (culprit->title)
		buffer_printf(out, "held by %s, which was %s", culprit->title, culprit->doing);
	else
		buffer_printf(out, "held by thread %u", culprit->tid);
}

static void say_culprit(struct buffer *out, const struct culprit *culprit)
{
	const char *phrase = causes[culprit->cause].phrase;
	if (BIT(culprit->cause) & BLAMED_ON_OTHERS && culprit->kind != CULPRIT_PAUSE)
		buffer_printf(out, "%s ", phrase);
	if (culprit->kind == CULPRIT_CALL)
		say_call(out, culprit);
	else if (culprit->kind == CULPRIT_PAUSE)
		buffer_printf(out, *culprit->name ? "%s (%s)" : "%s%s", phrase, culprit->name);
	else if (BIT(culprit->cause) & BLAMED_ON_OTHERS)
		say_blame(out, culprit);
	else if (!culprit->title)
		buffer_puts(out, culprit->doing);
	else
		buffer_printf(out,
			      span_starts_with(span_of(culprit->doing), "in ") ? "%s, from %s"
									       : "%s in %s",
			      culprit->doing, culprit->title);
}

static void say_cause(struct buffer *out, const struct episode *episode, enum cause cause)
{
	const struct culprit *culprit =
		array_find(first, &episode->culprits, first->cause == cause);
	uint64_t ns = episode->causes_ns[cause];
	if (cause == CAUSE_RUN_QUEUE || cause == CAUSE_THROTTLED)
		return episode_say_cause(out, episode, cause, NULL);
	buffer_printf(out, "%u%% ", percent_of(ns, episode->duration_ns));
	if (!culprit || culprit->ns < ns / 4)
		return buffer_puts(out, causes[cause].phrase);
	// The percentage is the cause's, and must not read as the culprit's.
	if (culprit->ns >= ns - ns / 4)
		return say_culprit(out, culprit);
	buffer_printf(out, "%s, %s of it ", causes[cause].phrase, text_duration(culprit->ns).text);
	if (cause == CAUSE_CPU)
		buffer_printf(out, "in %s", culprit->title);
	else if (BIT(cause) & BLAMED_ON_OTHERS)
		say_blame(out, culprit);
	else
		say_culprit(out, culprit);
}

char *request_sentence(const struct request *request)
{
	const struct episode *episode = &request->told.episode;
	struct buffer *out = &request->server->tracker->text;
	out->size = 0;
	buffer_printf(out, "%s %s  %s%s: ", episode->method, request->told.path,
		      text_duration(episode->duration_ns).text,
		      request->told.where ? " so far" : "");
	uint32_t left = REQUEST_CAUSES;
	enum cause next = episode->verdict;
	for (int i = 0; i < MOST_CAUSES; i++) {
		buffer_puts(out, i ? "; " : "");
		say_cause(out, episode, next);
		left &= ~BIT(next);
		next = (enum cause)__builtin_ctz(left);
		for_each_cause(cause, left)
			next = episode->causes_ns[cause] > episode->causes_ns[next] ? cause : next;
		if (percent_of(episode->causes_ns[next], episode->duration_ns) < LEAST_PERCENT)
			break;
	}
	if (episode->verdict == CAUSE_UNKNOWN && !episode->scheduling)
		buffer_puts(out, " (no scheduler data)");
	if (percent_of(request->told.estimated_ns, episode->duration_ns) >= LEAST_PERCENT)
		buffer_puts(out, " (its arrival is estimated)");
	if (episode->incomplete)
		buffer_puts(out, " (events were lost)");
	return must_strdup(buffer_text(out));
}

char *request_whereabouts(const struct request *request)
{
	scoped_buffer struct buffer out = { 0 };
	const struct site *site = request->last_site;
	struct culprit culprit = site ? site->method : (struct culprit){ 0 };
	culprit.cause = request->last.cause;
	if (request->last_callee)
		culprit = (struct culprit){
			CULPRIT_CALL, culprit.cause, .count = 1,
			.name = request->callees.items[request->last_callee - 1].name
		};
	if (culprit.name)
		say_culprit(&out, &culprit);
	else
		buffer_puts(&out, causes[culprit.cause].phrase);
	if (request->last.tid)
		buffer_printf(&out, ", on thread %u", request->last.tid);
	return must_strdup(buffer_text(&out));
}

void route_part_say(struct buffer *out, const struct route_part *part)
{
	const char *separator = "";
	for (uint32_t left = REQUEST_CAUSES; left; separator = ", ") {
		enum cause next = (enum cause)__builtin_ctz(left);
		for_each_cause(cause, left)
			next = part->causes_ns[cause] > part->causes_ns[next] ? cause : next;
		unsigned percent = percent_of(part->causes_ns[next], part->total_ns);
		if (percent < LEAST_PERCENT)
			break;
		buffer_printf(out, "%s%s %u%%", separator, causes[next].name, percent);
		left &= ~BIT(next);
	}
}
