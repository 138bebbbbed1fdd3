#include "collector/agent/rules/urgency.h"

#include "collector/base/lock.h"
#include "collector/clr/events.h"

// A pause is explained a little after its end.
#define LEAD_NS (500 * NS_PER_MS)
#define NO_PAUSE UINT64_MAX
#define REMEMBERED_SUSPENSIONS 251

struct urgency {
	_Atomic uint64_t shortest_pause_ns;
	_Atomic bool wants_events, wants_counters;
	pthread_mutex_t lock;
	struct suspension_begin {
		uint32_t pid;
		uint64_t time_ns;
	} begins[REMEMBERED_SUSPENSIONS];
};

struct urgency *urgency_create(void)
{
	struct urgency *urgency = must_new(struct urgency);
	urgency->shortest_pause_ns = NO_PAUSE;
	pthread_mutex_init(&urgency->lock, NULL);
	return urgency;
}

void urgency_destroy(struct urgency *urgency)
{
	free(urgency);
}

void urgency_configure(struct urgency *urgency, const struct rule_list *rules)
{
	uint64_t shortest_ns = NO_PAUSE;
	bool events = false, counters = false;
	array_for_each(rule, rules) {
		enum condition_kind kind = rule->when.kind;
		if (kind == WHEN_GC_PAUSE)
			shortest_ns = min_u64(shortest_ns, rule->when.longer_than_ns);
		else if (kind == WHEN_GEN2_GCS || kind == WHEN_GC_COUNT)
			shortest_ns = 0;
		events |= kind == WHEN_EVENT;
		counters |= kind == WHEN_COUNTER;
	}
	urgency->shortest_pause_ns = shortest_ns;
	urgency->wants_events = events;
	urgency->wants_counters = counters;
}

// Events come out of order, and processes share slots. A pause of unknown length counts as long.
static bool ends_a_long_pause(struct urgency *urgency, const struct record *record)
{
	uint32_t id = record->schema->type.id;
	if (id != CLR_GC_SUSPEND_BEGIN && id != CLR_GC_RESTART_END)
		return false;
	SCOPED_LOCK(&urgency->lock);
	struct suspension_begin *begin = &urgency->begins[record->pid % REMEMBERED_SUSPENSIONS];
	if (id == CLR_GC_SUSPEND_BEGIN) {
		*begin = (struct suspension_begin){ record->pid, record->time_ns };
		return false;
	}
	return urgency->shortest_pause_ns != NO_PAUSE &&
	       (begin->pid != record->pid || begin->time_ns > record->time_ns ||
		record->time_ns - begin->time_ns >= urgency->shortest_pause_ns);
}

uint64_t urgency_of(void *context, const struct record *record)
{
	struct urgency *urgency = context;
	bool urgent = true; // A new session: rules apply to a process from then on.
	if (record_kind(record) == RECORD_CLR)
		urgent = ends_a_long_pause(urgency, record) || urgency->wants_events;
	else if (record_kind(record) == RECORD_OTHER)
		urgent = urgency->wants_events || urgency->wants_counters;
	return urgent ? record->time_ns + LEAD_NS : 0;
}
