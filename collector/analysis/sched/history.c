#include "collector/analysis/sched/history.h"

// Either list may grow to so many, however much the other has taken.
#define ASSURED_EVENTS 4096
#define FIELDS_OF_OUR_SWITCHES 5

struct switching {
	struct interval when;
	struct interval thinned, unwatched; // The latest of each. The second is in pauses too.
	uint64_t serial;
	bool exited;
};

void sched_history_deinit(struct sched_history *history)
{
	array_deinit(&history->steps);
	array_deinit(&history->notes);
	array_deinit(&history->gaps);
	map_deinit_freeing(&history->switching);
}

size_t sched_events_find(const struct sched_events *events, uint64_t time_ns)
{
	return bisect(i, events->count, events->items[i].time_ns >= time_ns);
}

static bool may_double(const struct sched_history *history, const struct sched_events *events)
{
	size_t capacity = history->steps.capacity + history->notes.capacity + events->capacity;
	return events->capacity < ASSURED_EVENTS ||
	       capacity * sizeof(struct sched_event) <= history->max_bytes;
}

// Drops what is not needed if that frees half the room; else leaves the array to grow.
static void make_room(struct sched_history *history, struct sched_events *events)
{
	size_t half = events->count / 2;
	size_t dropped =
		history->needed_from ? sched_events_find(events, history->needed_from(history)) : 0;
	if (!half || (dropped < half && may_double(history, events)))
		return;
	uint64_t kept_from_ns = dropped < half ? events->items[half].time_ns + 1
					       : events->items[dropped - 1].time_ns;
	history->whole_from_ns = max_u64(history->whole_from_ns, kept_from_ns);
	dropped = max_u64(dropped, half);
	array_remove(events, 0, dropped);
}

static struct sched_event *add(struct sched_history *history, enum sched_event_kind kind,
			       const struct record *record)
{
	bool looks_back = kind == EVENT_THROTTLE || kind == EVENT_STALL || kind == EVENT_STEAL;
	struct sched_events *events = looks_back ? &history->notes : &history->steps;
	if (unlikely(events->count == events->capacity))
		make_room(history, events);
	struct sched_event *event = array_add(events);
	event->time_ns = record->time_ns;
	event->thread = (struct holder){ record->pid, record->tid };
	event->cpu = record->cpu;
	event->kind = (uint8_t)kind;
	return event;
}

static void add_switch(struct sched_history *history, const struct record *record,
		       enum sched_event_kind kind)
{
	struct context_switch fields;
	if (!builtin_decode(record, &fields))
		return;
	const struct thread *previous =
		model_find_thread(history->model, (uint32_t)fields.previous_tid);
	struct sched_event *event = add(history, kind, record);
	event->previous.pid = previous && fields.previous_tid ? previous->process->pid : 0;
	event->previous.tid = (uint32_t)fields.previous_tid;
	event->previous_state = (uint8_t)fields.previous_state;
	event->waker_tid = (uint32_t)fields.waker_tid;
	event->off_ns = fields.off_ns;
	event->ready_ns = fields.ready_ns;
}

static struct sched_event *add_note(struct sched_history *history, const struct record *record,
				    enum sched_event_kind kind, uint64_t to_ns, uint64_t length_ns,
				    uint64_t amount)
{
	struct sched_event *event = add(history, kind, record);
	event->to_ns = to_ns;
	event->from_ns = sub_or_zero(to_ns, length_ns);
	event->amount = amount;
	return event;
}

static void add_throttle(struct sched_history *history, const struct record *record)
{
	struct throttle throttle;
	if (!builtin_decode(record, &throttle))
		return;
	const struct cgroup *cgroup = model_find_cgroup(history->model, throttle.cgroup_id);
	struct sched_event *event = add_note(history, record, EVENT_THROTTLE,
					     sub_or_zero(record->time_ns, throttle.ended_ago_ns),
					     throttle.duration_ns, throttle.cgroup_id);
	event->quota_us = cgroup ? (uint32_t)min_u64(cgroup->quota_us, UINT32_MAX) : 0;
	event->period_us = cgroup ? (uint32_t)min_u64(cgroup->period_us, UINT32_MAX) : 0;
}

void sched_history_mark(struct sched_history *history, const struct record *record,
			struct sched_mark mark)
{
	if (history->holds)
		add(history, EVENT_MARK, record)->mark = mark;
}

static struct switching *note_switching(struct sched_history *history, const struct record *record)
{
	struct switching *known = map_get(&history->switching, record->pid);
	if (unlikely(!known || known->exited)) {
		uint64_t serial = model_process(history->model, record->pid)->serial;
		if (!known)
			must_put(&history->switching, record->pid,
				 known = must_new(struct switching));
		if (known->serial != serial)
			*known = (struct switching){ .when.start_ns = record->time_ns,
						     .serial = serial };
	}
	known->when.end_ns = record->time_ns;
	return known;
}

static void set_lasting(struct interval *interval, bool lasts, const struct record *record)
{
	uint64_t time_ns = record->flags & RECORD_RESTATED ? 0 : record->time_ns;
	if (lasts && interval->end_ns != UINT64_MAX)
		*interval = (struct interval){ time_ns, UINT64_MAX };
	else if (!lasts && interval->end_ns == UINT64_MAX)
		interval->end_ns = record->time_ns;
}

static void note_detail(struct sched_history *history, const struct record *record)
{
	struct detail detail;
	if (!builtin_decode(record, &detail) || detail.subject != DETAIL_SWITCHES)
		return;
	struct switching *known = note_switching(history, record);
	set_lasting(&known->thinned, detail.level != DETAIL_FULL, record);
	set_lasting(&known->unwatched, detail.level == DETAIL_LONG_WAITS, record);
}

static void keep(struct sched_history *history, const struct record *record)
{
	struct stall stall;
	struct steal steal;
	enum record_kind kind = record_kind(record);
	if (!history->holds)
		history->whole_from_ns = record->time_ns; // It is not kept.
	else if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH)
		add_switch(history, record,
			   kind == RECORD_OTHER_SWITCH ? EVENT_OTHER_SWITCH : EVENT_TARGET_SWITCH);
	else if (kind == RECORD_CPU_SAMPLE)
		add(history, EVENT_SAMPLE, record);
	else if (kind == RECORD_THROTTLE)
		add_throttle(history, record);
	else if (kind == RECORD_STALL && builtin_decode(record, &stall))
		add_note(history, record, EVENT_STALL, record->time_ns,
			 max_u64(stall.span_ns, stall.duration_ns), stall.duration_ns)
			->stall_kind = (uint8_t)stall.kind;
	else if (kind == RECORD_STEAL && builtin_decode(record, &steal))
		add_note(history, record, EVENT_STEAL, record->time_ns,
			 max_u64(steal.span_ns, steal.duration_ns), steal.duration_ns);
}

void sched_history_write(struct sched_history *history, const struct record *record)
{
	struct switching *known;
	struct loss loss;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH) {
		// Other writers' switches say neither who left nor when the thread was woken.
		if (record->schema->type.field_count < FIELDS_OF_OUR_SWITCHES)
			return;
		note_switching(history, record);
	} else if (kind == RECORD_DETAIL) {
		note_detail(history, record);
	} else if (kind == RECORD_PROCESS && (known = map_get(&history->switching, record->pid)) &&
		   !(record->flags & RECORD_RESTATED) &&
		   !model_detail(history->model, record->pid, DETAIL_SWITCHES)) { // After an exec.
		set_lasting(&known->thinned, false, record);
		set_lasting(&known->unwatched, false, record);
	} else if (kind == RECORD_PROCESS_EXIT &&
		   (known = map_get(&history->switching, record->pid))) {
		known->exited = true;
	} else if (kind == RECORD_LOSS && builtin_decode(record, &loss)) {
		*array_add(&history->gaps) = (struct sched_gap){
			{ loss.from_ns, loss.to_ns }, record->pid, span_equals(loss.source, "sched")
		};
	}
	keep(history, record);
}

void sched_history_forget(struct sched_history *history, uint64_t before_ns)
{
	array_keep(gap, &history->gaps, gap->when.end_ns >= before_ns);

	struct map living = { 0 };
	map_for_each(slot, &history->switching) {
		const struct switching *known = slot->value;
		const struct process *process =
			model_find_process(history->model, (uint32_t)slot->key);
		if (known->when.end_ns >= before_ns ||
		    (process && process->serial == known->serial))
			must_put(&living, slot->key, slot->value);
		else
			free(slot->value);
	}
	map_deinit(&history->switching);
	history->switching = living;
}

// The absence of switches means that a thread ran only if switches were being recorded. Events
// from another tool's file may reach beyond the kernel recording that they were merged with.
enum scheduling_detail sched_history_covers(const struct sched_history *history, uint32_t pid,
					    struct interval when, bool native, bool *forgotten)
{
	const struct switching *known = map_get(&history->switching, pid);
	enum scheduling_detail stated = model_config(history->model)->scheduling;
	bool recorded = known && ((native && stated) || (known->when.start_ns <= when.start_ns &&
							 known->when.end_ns >= when.end_ns));
	recorded = recorded && !interval_length(interval_common(known->unwatched, when));
	*forgotten = recorded && when.start_ns < history->whole_from_ns;
	if (!recorded)
		return SCHEDULING_NONE;
	return stated == SCHEDULING_FULL ? SCHEDULING_FULL : SCHEDULING_SWITCHES;
}

bool sched_history_is_thinned(const struct sched_history *history, uint32_t pid,
			      struct interval when)
{
	const struct switching *known = map_get(&history->switching, pid);
	return known && interval_length(interval_common(known->thinned, when));
}

bool sched_history_lost_within(const struct sched_history *history, uint32_t pid,
			       struct interval when)
{
	array_for_each(gap, &history->gaps)
		if (gap->pid == pid && !gap->of_switches && gap->when.start_ns >= when.start_ns &&
		    gap->when.end_ns <= when.end_ns)
			return true;
	return false;
}

ORDER(compare_starts, struct interval, COMPARE(a->start_ns, b->start_ns));

bool sched_history_has_gap(const struct sched_history *history, uint32_t pid, struct interval when,
			   uint64_t *unwatched_ns)
{
	bool found = false;
	ARRAY(struct interval) unwatched = { 0 };
	array_for_each(gap, &history->gaps) {
		struct interval lost = interval_common(gap->when, when);
		if ((gap->pid && gap->pid != pid) || lost.start_ns > lost.end_ns)
			continue;
		found = true;
		if (gap->of_switches)
			*array_add(&unwatched) = lost;
	}
	// Each CPU and each reason has its own losses, so they overlap.
	array_sort(&unwatched, compare_starts);
	uint64_t counted_ns = 0;
	*unwatched_ns = 0;
	array_for_each(lost, &unwatched) {
		*unwatched_ns += sub_or_zero(lost->end_ns, max_u64(lost->start_ns, counted_ns));
		counted_ns = max_u64(counted_ns, lost->end_ns);
	}
	array_deinit(&unwatched);
	return found;
}
