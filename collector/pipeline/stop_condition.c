#include "collector/pipeline/stop_condition.h"

#include <strings.h>

#include "collector/base/log.h"
#include "collector/clr/events.h"
#include "collector/record/fields.h"

struct error *stop_condition_check(const struct stop_condition *condition)
{
	if (condition->event && !condition->provider)
		return error_usage(
			"--stopping-event-event-name needs --stopping-event-provider-name");
	if (!condition->payload_filter)
		return NULL;
	if (!condition->event)
		return error_usage(
			"--stopping-event-payload-filter needs --stopping-event-event-name");
	scoped_free char *copy = must_strdup(condition->payload_filter);
	for (char *rest = copy; rest;) {
		const char *pair = strsep(&rest, ",");
		if (*pair == ':' || !strchr(pair, ':'))
			return error_usage(
				"--stopping-event-payload-filter: '%s' is not of the form "
				"field:value",
				pair);
	}
	return NULL;
}

void stop_condition_deinit(struct stop_condition *condition)
{
	map_deinit(&condition->suspended);
}

static bool payload_matches(struct stop_condition *condition, const struct nettrace_type *type,
			    struct span payload)
{
	scoped_free char *copy = must_strdup(condition->payload_filter);
	scoped_buffer struct buffer found = { 0 };
	for (char *rest = copy; rest;) {
		char *wanted = strsep(&rest, ",");
		const char *field = strsep(&wanted, ":");
		found.size = 0;
		if (!fields_find_text(type, payload, field, &found)) {
			if (!condition->warned)
				log_warning("the stopping event %s has no field '%s'", type->name,
					    field);
			condition->warned = true;
			return false;
		}
		// .NET prints True and False where we print true and false.
		const char *text = buffer_text(&found);
		bool boolean = strcmp(text, "true") == 0 || strcmp(text, "false") == 0;
		if ((boolean ? strcasecmp : strcmp)(text, wanted) != 0)
			return false;
	}
	return true;
}

static bool is_stopping_event(struct stop_condition *condition, const struct trace *trace,
			      const struct record *record)
{
	if (strcasecmp(record->schema->type.provider, condition->provider) != 0)
		return false;
	if (!condition->event)
		return true;
	const struct nettrace_type *type = event_type_of(record, trace->pointer_size);
	return event_name_matches(type->name, condition->event) &&
	       (!condition->payload_filter || payload_matches(condition, type, record->payload));
}

// The last GC counts once its pause is over too, or a reader would find it cut short. One that
// ends outside a pause, in the background, is followed by its heap statistics.
static bool ends_last_gc(struct stop_condition *condition, const struct record *record)
{
	uint32_t id = record->schema->type.id;
	if (id == CLR_GC_SUSPEND_BEGIN)
		must_put(&condition->suspended, record->pid, MAP_VALUE(1));
	else if (id == CLR_GC_RESTART_END)
		map_remove(&condition->suspended, record->pid);
	else if (id == CLR_GC_END && ++condition->gcs_ended == condition->gc_count)
		condition->last_gc_pid = record->pid;
	return record->pid == condition->last_gc_pid &&
	       (id == CLR_GC_RESTART_END || id == CLR_GC_HEAP_STATS) &&
	       !map_get(&condition->suspended, record->pid);
}

bool stop_condition_met(struct stop_condition *condition, const struct trace *trace,
			const struct record *record)
{
	if (condition->gc_count && record_kind(record) == RECORD_CLR &&
	    ends_last_gc(condition, record))
		return true;
	return condition->provider && is_stopping_event(condition, trace, record);
}
