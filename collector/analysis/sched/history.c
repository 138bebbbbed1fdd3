#include "collector/analysis/sched/history.h"

// Either list may grow to so many, however much the other has taken.
#define ASSURED_MOMENTS 4096

void pause_log_deinit(struct pause_log *log)
{
	array_deinit(&log->steps);
	array_deinit(&log->notes);
}

size_t moments_find(const struct moments *moments, uint64_t time_ns)
{
	size_t low = 0, high = moments->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (moments->items[middle].time_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool may_double(const struct pause_log *log, const struct moments *moments)
{
	size_t capacity = log->steps.capacity + log->notes.capacity + moments->capacity;
	return moments->capacity < ASSURED_MOMENTS ||
	       capacity * sizeof(struct moment) <= log->max_bytes;
}

// Drops what is not needed if that frees half the room; else leaves the array to grow.
static void make_room(struct pause_log *log, struct moments *moments)
{
	size_t half = moments->count / 2;
	size_t dropped = moments_find(moments, log->needed_from(log));
	if (!half || (dropped < half && may_double(log, moments)))
		return;
	if (dropped < half) {
		dropped = half;
		log->whole_from_ns = max_u64(log->whole_from_ns, moments->items[half].time_ns + 1);
	}
	moments->count -= dropped;
	memmove(moments->items, moments->items + dropped, moments->count * sizeof(struct moment));
}

struct moment *pause_log_add(struct pause_log *log, enum moment_kind kind,
			     const struct record *record)
{
	struct moments *moments = kind >= MOMENT_THROTTLE ? &log->notes : &log->steps;
	if (unlikely(moments->count == moments->capacity))
		make_room(log, moments);
	struct moment *moment = array_add(moments);
	moment->time_ns = record->time_ns;
	moment->thread = (struct holder){ record->pid, record->tid };
	moment->cpu = record->cpu;
	moment->kind = (uint8_t)kind;
	return moment;
}

static void add_switch(struct pause_log *log, const struct model *model,
		       const struct record *record, enum moment_kind kind)
{
	struct context_switch fields;
	if (!builtin_decode(record, &fields))
		return;
	const struct thread *previous = model_find_thread(model, (uint32_t)fields.previous_tid);
	struct moment *moment = pause_log_add(log, kind, record);
	moment->previous.pid = previous && fields.previous_tid ? previous->process->pid : 0;
	moment->previous.tid = (uint32_t)fields.previous_tid;
	moment->previous_state = (uint8_t)fields.previous_state;
	moment->waker_tid = (uint32_t)fields.waker_tid;
	moment->off_ns = fields.off_ns;
	moment->ready_ns = fields.ready_ns;
}

static struct moment *add_note(struct pause_log *log, const struct record *record,
			       enum moment_kind kind, uint64_t to_ns, uint64_t length_ns,
			       uint64_t amount)
{
	struct moment *moment = pause_log_add(log, kind, record);
	moment->to_ns = to_ns;
	moment->from_ns = sub_or_zero(to_ns, length_ns);
	moment->amount = amount;
	return moment;
}

static void add_throttle(struct pause_log *log, const struct model *model,
			 const struct record *record)
{
	struct throttle throttle;
	if (!builtin_decode(record, &throttle))
		return;
	const struct cgroup *cgroup = model_find_cgroup(model, throttle.cgroup_id);
	struct moment *moment = add_note(log, record, MOMENT_THROTTLE,
					 sub_or_zero(record->time_ns, throttle.ended_ago_ns),
					 throttle.duration_ns, throttle.cgroup_id);
	moment->quota_us = cgroup ? (uint32_t)min_u64(cgroup->quota_us, UINT32_MAX) : 0;
	moment->period_us = cgroup ? (uint32_t)min_u64(cgroup->period_us, UINT32_MAX) : 0;
}

void pause_log_add_scheduling(struct pause_log *log, const struct model *model,
			      const struct record *record)
{
	struct stall stall;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH)
		add_switch(log, model, record, MOMENT_TARGET_SWITCH);
	else if (kind == RECORD_OTHER_SWITCH)
		add_switch(log, model, record, MOMENT_OTHER_SWITCH);
	else if (kind == RECORD_THROTTLE)
		add_throttle(log, model, record);
	else if (kind == RECORD_STALL && builtin_decode(record, &stall))
		add_note(log, record, MOMENT_STALL, record->time_ns,
			 max_u64(stall.span_ns, stall.duration_ns), stall.duration_ns);
}
