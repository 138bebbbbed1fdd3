#include "collector/analysis/sched/history.h"

// Either list may grow to so many, however much the other has taken.
#define ASSURED_EVENTS 4096

void sched_history_deinit(struct sched_history *log)
{
	array_deinit(&log->steps);
	array_deinit(&log->notes);
}

size_t sched_events_find(const struct sched_events *events, uint64_t time_ns)
{
	size_t low = 0, high = events->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (events->items[middle].time_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool may_double(const struct sched_history *log, const struct sched_events *events)
{
	size_t capacity = log->steps.capacity + log->notes.capacity + events->capacity;
	return events->capacity < ASSURED_EVENTS ||
	       capacity * sizeof(struct sched_event) <= log->max_bytes;
}

// Drops what is not needed if that frees half the room; else leaves the array to grow.
static void make_room(struct sched_history *log, struct sched_events *events)
{
	size_t half = events->count / 2;
	size_t dropped = sched_events_find(events, log->needed_from(log));
	if (!half || (dropped < half && may_double(log, events)))
		return;
	if (dropped < half) {
		dropped = half;
		log->whole_from_ns = max_u64(log->whole_from_ns, events->items[half].time_ns + 1);
	}
	events->count -= dropped;
	memmove(events->items, events->items + dropped, events->count * sizeof(struct sched_event));
}

struct sched_event *sched_history_add(struct sched_history *log, enum sched_event_kind kind,
				      const struct record *record)
{
	struct sched_events *events = kind >= EVENT_THROTTLE ? &log->notes : &log->steps;
	if (unlikely(events->count == events->capacity))
		make_room(log, events);
	struct sched_event *event = array_add(events);
	event->time_ns = record->time_ns;
	event->thread = (struct holder){ record->pid, record->tid };
	event->cpu = record->cpu;
	event->kind = (uint8_t)kind;
	return event;
}

static void add_switch(struct sched_history *log, const struct model *model,
		       const struct record *record, enum sched_event_kind kind)
{
	struct context_switch fields;
	if (!builtin_decode(record, &fields))
		return;
	const struct thread *previous = model_find_thread(model, (uint32_t)fields.previous_tid);
	struct sched_event *event = sched_history_add(log, kind, record);
	event->previous.pid = previous && fields.previous_tid ? previous->process->pid : 0;
	event->previous.tid = (uint32_t)fields.previous_tid;
	event->previous_state = (uint8_t)fields.previous_state;
	event->waker_tid = (uint32_t)fields.waker_tid;
	event->off_ns = fields.off_ns;
	event->ready_ns = fields.ready_ns;
}

static struct sched_event *add_note(struct sched_history *log, const struct record *record,
				    enum sched_event_kind kind, uint64_t to_ns, uint64_t length_ns,
				    uint64_t amount)
{
	struct sched_event *event = sched_history_add(log, kind, record);
	event->to_ns = to_ns;
	event->from_ns = sub_or_zero(to_ns, length_ns);
	event->amount = amount;
	return event;
}

static void add_throttle(struct sched_history *log, const struct model *model,
			 const struct record *record)
{
	struct throttle throttle;
	if (!builtin_decode(record, &throttle))
		return;
	const struct cgroup *cgroup = model_find_cgroup(model, throttle.cgroup_id);
	struct sched_event *event = add_note(log, record, EVENT_THROTTLE,
					     sub_or_zero(record->time_ns, throttle.ended_ago_ns),
					     throttle.duration_ns, throttle.cgroup_id);
	event->quota_us = cgroup ? (uint32_t)min_u64(cgroup->quota_us, UINT32_MAX) : 0;
	event->period_us = cgroup ? (uint32_t)min_u64(cgroup->period_us, UINT32_MAX) : 0;
}

void sched_history_add_scheduling(struct sched_history *log, const struct model *model,
				  const struct record *record)
{
	struct stall stall;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH)
		add_switch(log, model, record, EVENT_TARGET_SWITCH);
	else if (kind == RECORD_OTHER_SWITCH)
		add_switch(log, model, record, EVENT_OTHER_SWITCH);
	else if (kind == RECORD_THROTTLE)
		add_throttle(log, model, record);
	else if (kind == RECORD_STALL && builtin_decode(record, &stall))
		add_note(log, record, EVENT_STALL, record->time_ns,
			 max_u64(stall.span_ns, stall.duration_ns), stall.duration_ns);
}
