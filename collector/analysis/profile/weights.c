// Adds records to a profile, under their thread and stack.
#include <xxhash.h>

#include "collector/analysis/profile/builder.h"
#include "collector/clr/events.h"

static uint64_t weight_key(const struct profile_weight *weight)
{
	_Static_assert((uint64_t)PROFILE_MAX_THREADS * PROFILE_MAX_MEASURES * ACTIVITY_COUNT * 16 <
			       UINT32_MAX,
		       "a weight's key has room for a thread of each process, too");
	uint32_t owner = weight->thread * PROFILE_MAX_MEASURES + weight->measure;
	uint32_t kind = (owner * ACTIVITY_COUNT + weight->activity) << 2;
	uint64_t key =
		index_pair(kind | weight->in_work_item << 1 | weight->unfinished, weight->stack);
	return weight->route ? XXH3_64bits_withSeed(&key, sizeof(key), weight->route) : key;
}

void add_weight(struct builder *b, struct profile_weight added, uint64_t time_ns, uint64_t span_ns)
{
	struct profile *profile = &b->profile;
	uint32_t index;
	if (!measure_is_chosen(profile->measures.items[added.measure], b->filter.measure))
		return;
	if (profile_is_full(profile) && !map_get(&b->weights, weight_key(&added)))
		added.stack = stack_cut(b, profile->stacks.items[added.stack].frame);
	if (index_find(&b->weights, weight_key(&added), &index)) {
		profile->weights.items[index].value += added.value;
		profile->weights.items[index].count += added.count;
	} else {
		*array_add(&profile->weights) = added;
		index = index_remember(&b->weights, weight_key(&added), profile->weights.count - 1);
	}
	if (profile->steps)
		steps_add(profile->steps, index, offset_within(b, time_ns), added.value, span_ns);
	struct profile_thread *thread = &profile->threads.items[added.thread];
	thread->values[added.measure] += added.value;
	profile->processes.items[thread->process].values[added.measure] += added.value;
	profile->values[added.measure] += added.value;
	profile->counts[added.measure] += added.count;
}

unsigned measure_index(const struct profile *profile, const struct measure *measure)
{
	return array_find(known, &profile->measures, *known == measure) - profile->measures.items;
}

static bool is_within(const struct builder *b, const struct record *record)
{
	uint64_t offset_ns = sub_or_zero(record->time_ns, b->trace->start_ns);
	return offset_ns >= b->filter.from_ns && offset_ns < b->filter.to_ns;
}

uint64_t offset_within(const struct builder *b, uint64_t time_ns)
{
	uint64_t offset_ns = sub_or_zero(time_ns, b->trace->start_ns);
	return sub_or_zero(min_u64(offset_ns, b->filter.to_ns), b->filter.from_ns);
}

uint64_t time_within(const struct builder *b, uint64_t time_ns, uint64_t ago_ns,
		     uint64_t until_ago_ns)
{
	uint64_t offset_ns = sub_or_zero(time_ns, b->trace->start_ns);
	uint64_t from_ns = max_u64(b->filter.from_ns, b->startup_ns);
	return sub_or_zero(min_u64(sub_or_zero(offset_ns, until_ago_ns), b->filter.to_ns),
			   max_u64(sub_or_zero(offset_ns, ago_ns), from_ns));
}

uint64_t profile_time_within(struct profile *profile, uint64_t from_ns, uint64_t to_ns)
{
	return time_within(builder_of(profile), to_ns, sub_or_zero(to_ns, from_ns), 0);
}

uint32_t profile_process_of(struct profile *profile, const struct record *record)
{
	struct builder *b = builder_of(profile);
	const struct thread *thread = is_within(b, record) ? wanted_thread(b, record) : NULL;
	return thread ? intern_process(b, thread->process) : PROFILE_NONE;
}

struct profile_weight weight_of(struct builder *b, struct thread *thread,
				const struct record *record, const struct measure *measure,
				uint64_t blocked_ns)
{
	struct stack_reading reading = { 0 };
	struct profile_weight weight = { .thread = intern_thread(b, thread),
					 .route = route_of_thread(b, thread->tid),
					 .measure = measure_index(&b->profile, measure),
					 .count = 1 };
	weight.stack = stack_of(b, thread->process, record, &reading);
	weight.in_work_item = stack_reading_in_work_item(&reading);
	const struct profile_thread *entry = &b->profile.threads.items[weight.thread];
	struct profile_process *process = &b->profile.processes.items[entry->process];
	process->dotnet |= record_kind(record) == RECORD_MANAGED_SAMPLE;
	if (measure->unit != &unit_ns)
		return weight;
	enum doing doing = doing_of(b, record, blocked_ns);
	if (!blocked_ns) {
		weight.activity = activity_of_running(&reading, entry->shown, doing);
		return weight;
	}
	weight.activity =
		activity_of_wait(&reading, entry->shown, doing, process->dotnet, blocked_ns);
	return weight;
}

static void add_labelled(struct builder *b, struct profile_weight weight,
			 const struct record *record, struct profile_stretch stretch)
{
	const struct measure *measure = b->profile.measures.items[weight.measure];
	if (measure->label)
		weight.stack = stack_push_label(b, weight.stack, stretch.label);
	if (stretch.times) {
		stand_in(b, record, __builtin_ctz(measure->subjects), stretch.label, &weight);
		weight.value *= stretch.times;
		// The count of what is estimated anyway says how good the estimate is.
		weight.count = measure->estimated ? 1 : stretch.times;
	}
	add_weight(b, weight, record->time_ns, stretch.length_ns);
}

void profile_add_stretch(struct profile *profile, const struct record *record,
			 const struct measure *measure, struct profile_stretch stretch)
{
	if (!profile)
		return;
	struct builder *b = builder_of(profile);
	uint64_t ns = time_within(b, record->time_ns, stretch.length_ns, 0);
	struct thread *thread = ns || is_within(b, record) ? wanted_thread(b, record) : NULL;
	if (!thread)
		return;
	enum record_kind kind = record_kind(record);
	struct cursor payload = record_cursor(record);
	bool runs = kind == RECORD_CPU_SAMPLE || (kind == RECORD_MANAGED_SAMPLE &&
						  cursor_le32(&payload) == SAMPLE_IN_MANAGED_CODE);
	struct profile_weight weight =
		weight_of(b, thread, record, measure, runs ? 0 : stretch.length_ns ?: 1);
	weight.value = ns;
	weight.unfinished = stretch.unfinished;
	add_labelled(b, weight, record, stretch);
}

void profile_add_thinned(struct profile *profile, const struct record *record,
			 const struct measure *measure, uint64_t value, const char *label,
			 uint64_t times)
{
	if (!profile)
		return;
	struct builder *b = builder_of(profile);
	struct thread *thread = is_within(b, record) ? wanted_thread(b, record) : NULL;
	if (!thread)
		return;
	struct profile_weight weight = weight_of(b, thread, record, measure, 0);
	weight.value = value;
	if (times > 1)
		profile->processes.items[profile->threads.items[weight.thread].process].weighed |=
			measure->subjects;
	add_labelled(b, weight, record, (struct profile_stretch){ .label = label, .times = times });
}

void profile_add(struct profile *profile, const struct record *record,
		 const struct measure *measure, uint64_t value, const char *label)
{
	profile_add_thinned(profile, record, measure, value, label, 0);
}

bool profile_mark(struct profile *profile, const struct record *record, struct profile_mark *mark)
{
	struct builder *b = builder_of(profile);
	struct thread *thread = is_within(b, record) ? wanted_thread(b, record) : NULL;
	if (thread)
		*mark = (struct profile_mark){ intern_thread(b, thread),
					       profile_stack_of(profile, record), record->time_ns };
	return thread;
}

void profile_add_marked(struct profile *profile, struct profile_mark mark,
			const struct measure *measure, uint64_t value, const char *label)
{
	struct builder *b = builder_of(profile);
	struct profile_weight weight = { .thread = mark.thread,
					 .stack = stack_push_label(b, mark.stack, label),
					 .measure = measure_index(profile, measure),
					 .value = value,
					 .count = 1 };
	add_weight(b, weight, mark.time_ns, 0);
}

uint32_t profile_stack_of(struct profile *profile, const struct record *record)
{
	struct builder *b = builder_of(profile);
	return stack_of(b, model_process(b->trace->model, record->pid), record,
			&(struct stack_reading){ 0 });
}
