#include "collector/output/events_sink.h"

#include <fnmatch.h>

#include "collector/clr/events.h"
#include "collector/output/printer.h"

enum {
	UNDECIDED,
	WANTED,
	UNWANTED
};

static bool admits(const struct event_filter *filter, const struct nettrace_type *type, uint32_t id)
{
	if (filter->providers.count &&
	    !array_find(pattern, &filter->providers,
			!fnmatch(*pattern, type->provider, FNM_CASEFOLD)))
		return false;
	array_for_each(pattern, &filter->events)
		if (strcmp(*pattern, text_format("%u", id).text) == 0 ||
		    event_name_matches(type->name, *pattern) ||
		    fnmatch(*pattern, type->name, FNM_CASEFOLD) == 0)
			return true;
	return !filter->events.count;
}

static bool admits_type(struct events_sink *events, const struct record *record)
{
	uint8_t *wanted = &events->wanted[record->schema->index];
	if (*wanted == UNDECIDED) {
		const struct nettrace_type *type =
			event_type_of(record, events->style.trace->pointer_size);
		*wanted = admits(events->filter, type, record->schema->type.id) ? WANTED : UNWANTED;
	}
	return *wanted == WANTED;
}

static bool is_past_the_end(const struct events_sink *events, uint64_t time_ns)
{
	uint64_t to_ns = events->filter->to_ns;
	return to_ns && sub_or_zero(time_ns, events->style.trace->start_ns) >= to_ns;
}

static struct error *write_event(struct sink *sink, const struct record *record)
{
	struct events_sink *events = CONTAINER_OF(sink, struct events_sink, sink);
	const struct event_filter *filter = events->filter;
	if (sink->done || !admits_type(events, record) || !ids_allow(&filter->pids, record->pid) ||
	    !ids_allow(&filter->tids, record->tid) || is_past_the_end(events, record->time_ns) ||
	    sub_or_zero(record->time_ns, events->style.trace->start_ns) < filter->from_ns)
		return NULL;
	(events->json ? event_append_json : event_append_text)(&events->line, &events->style,
							       record);
	sink->done = ++events->printed == filter->limit;
	return printer_write(sink, &events->line);
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct events_sink *events = CONTAINER_OF(sink, struct events_sink, sink);
	sink->done |= events->style.trace->live && is_past_the_end(events, time_ns);
	return printer_flush(sink);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	return printer_flush(sink);
}

static void destroy(struct sink *sink)
{
	struct events_sink *events = CONTAINER_OF(sink, struct events_sink, sink);
	buffer_deinit(&events->line);
	free(events);
}

struct events_sink *events_sink_create(const struct event_style *style,
				       const struct event_filter *filter, bool json)
{
	struct events_sink *events = must_new(struct events_sink);
	events->sink = (struct sink){
		.write = write_event, .advance = advance, .finish = finish, .destroy = destroy
	};
	events->style = *style;
	events->filter = filter;
	events->json = json;
	return events;
}
