// When a process was stopped for a GC, and why that took so long.
#include "collector/analysis/requests/internal.h"
#include "collector/clr/events.h"

#define MAX_PAUSES 4096

void server_see_suspension(struct server *server, const struct record *record)
{
	__auto_type pauses = &server->pauses;
	struct seen_pause *last = pauses->count ? &pauses->items[pauses->count - 1] : NULL;
	bool open = pauses->count && last->when.end_ns == OPEN_END;
	if (record->schema->type.id == CLR_GC_RESTART_END) {
		if (open)
			last->when.end_ns = record->time_ns;
		return;
	}
	uint64_t reason =
		clr_suspension_reason(record, server->tracker->context->trace->pointer_size);
	if (open || !CLR_SUSPENDS_FOR_GC(reason))
		return;
	if (pauses->count == MAX_PAUSES) {
		for (size_t i = 0; i < MAX_PAUSES / 2; i++)
			free(pauses->items[i].sentence);
		array_remove(pauses, 0, MAX_PAUSES / 2);
	}
	array_add(pauses)->when = (struct interval){ record->time_ns, OPEN_END };
}

void server_see_pause(struct server *server, const struct episode *episode)
{
	struct interval when = { episode->start_ns, episode->start_ns + episode->duration_ns };
	timeline_for_each(pause, &server->pauses, when)
		if (!pause->sentence && interval_length(interval_common(pause->when, when)) >
						interval_length(pause->when) / 2)
			pause->sentence = must_strdup(episode->sentence);
}
