#include "collector/agent/rules/urgency.h"

#include "collector/base/lock.h"

// An episode is explained a little after its end.
#define LEAD_NS (500 * NS_PER_MS)
#define NO_RULE UINT64_MAX
#define REMEMBERED_BEGINS 251

struct urgency {
	_Atomic uint64_t shortest_ns[MAX_ANALYSES]; // Of an episode that may fire a rule.
	_Atomic bool wants_events, wants_counters;
	pthread_mutex_t lock;
	struct begin {
		uint32_t pid;
		uint64_t time_ns;
	} begins[MAX_ANALYSES][REMEMBERED_BEGINS];
};

struct urgency *urgency_create(void)
{
	struct urgency *urgency = must_new(struct urgency);
	urgency_configure(urgency, &(struct rule_list){ 0 });
	return urgency;
}

void urgency_destroy(struct urgency *urgency)
{
	free(urgency);
}

void urgency_configure(struct urgency *urgency, const struct rule_list *rules)
{
	unsigned kinds = 0;
	array_for_each(rule, rules)
		kinds |= BIT(rule->when.kind);
	urgency->wants_events = kinds & BIT(WHEN_EVENT);
	urgency->wants_counters = kinds & BIT(WHEN_COUNTER);
	for (size_t i = 0; analysis_table[i]; i++) {
		uint64_t shortest_ns = NO_RULE;
		array_for_each(rule, rules)
			if (rule->when.test && rule->when.episodes == analysis_table[i]->episodes)
				shortest_ns = min_u64(shortest_ns, rule->when.longer_than_ns);
		urgency->shortest_ns[i] = shortest_ns;
	}
}

// Events come out of order, and processes share slots. An episode of unknown length counts as long.
static bool ends_a_long_episode(struct urgency *urgency, size_t index, const struct record *record)
{
	const struct episode_type *type = analysis_table[index]->episodes;
	enum episode_edge edge = type && type->edge ? type->edge(record) : EDGE_NONE;
	if (edge == EDGE_NONE)
		return false;
	SCOPED_LOCK(&urgency->lock);
	struct begin *begin = &urgency->begins[index][record->pid % REMEMBERED_BEGINS];
	if (edge == EDGE_BEGIN) {
		*begin = (struct begin){ record->pid, record->time_ns };
		return false;
	}
	return urgency->shortest_ns[index] != NO_RULE &&
	       (begin->pid != record->pid || begin->time_ns > record->time_ns ||
		record->time_ns - begin->time_ns >= urgency->shortest_ns[index]);
}

uint64_t urgency_of(void *context, const struct record *record)
{
	struct urgency *urgency = context;
	bool urgent = true; // A new session: rules apply to a process from then on.
	if (record_kind(record) == RECORD_CLR)
		urgent = urgency->wants_events;
	else if (record_kind(record) == RECORD_OTHER)
		urgent = urgency->wants_events || urgency->wants_counters;
	for (size_t i = 0; analysis_table[i]; i++)
		urgent |= ends_a_long_episode(urgency, i, record);
	return urgent ? record->time_ns + LEAD_NS : 0;
}
