#include "collector/store/slice_filter.h"

static struct slice_filter *filter_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct slice_filter, sink);
}

static bool wants_pid(const struct slice_filter *filter, uint32_t pid)
{
	array_for_each(wanted, &filter->pids)
		if (*wanted == pid)
			return true;
	return !filter->pids.count;
}

static bool wants_provider(const struct slice_filter *filter, const char *provider)
{
	array_for_each(wanted, &filter->providers)
		if (strcasecmp(*wanted, provider) == 0)
			return true;
	return !filter->providers.count;
}

// A slice is made to be shared, so it must not reveal the command lines of other processes.
static void hide_if_unwanted(const struct slice_filter *filter, struct process *process)
{
	if (process && !wants_pid(filter, process->pid))
		process_make_bystander(process);
}

static void meet_thread(const struct slice_filter *filter, uint64_t tid)
{
	const struct thread *thread = model_find_thread(filter->model, (uint32_t)tid);
	hide_if_unwanted(filter, thread ? thread->process : NULL);
}

// Without the switches to other processes, the wanted threads would seem never to leave a CPU.
// They stay as a recording of only those processes would have had them.
static struct error *write_switch(struct slice_filter *filter, const struct record *record)
{
	struct context_switch fields;
	if (!builtin_decode(record, &fields))
		return NULL;
	meet_thread(filter, fields.previous_tid);
	meet_thread(filter, fields.waker_tid);
	if (wants_pid(filter, record->pid))
		return filter->next->write(filter->next, record);
	hide_if_unwanted(filter, model_find_process(filter->model, record->pid));
	struct record other = builtin_record(RECORD_OTHER_SWITCH, record->time_ns, record->pid,
					     record->tid, &fields, &filter->payload);
	other.cpu = record->cpu;
	return filter->next->write(filter->next, &other);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct slice_filter *filter = filter_of(sink);
	enum record_kind kind = record_kind(record);
	enum stored_channel channel = record_kinds[kind].channel;
	bool of_process = wants_pid(filter, record->pid);
	if (channel == STORED_CHANNEL_DECLARATIONS)
		return of_process || !record->pid ? filter->next->write(filter->next, record)
						  : NULL;
	// Scheduling events come from two providers, and are useful only together.
	if (!wants_provider(filter, record->schema->type.provider) &&
	    !(channel == STORED_CHANNEL_SCHEDULING &&
	      wants_provider(filter, PROVIDER_UNIVERSAL_EVENTS)))
		return NULL;
	filter->matched += of_process;
	if (filter->pids.count && (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH))
		return write_switch(filter, record);
	return of_process ? filter->next->write(filter->next, record) : NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	return sink_finish(filter_of(sink)->next, end_ns);
}

void slice_filter_init(struct slice_filter *filter, struct model *model, struct sink *next)
{
	filter->model = model;
	filter->sink = (struct sink){ .write = write_record, .finish = finish };
	filter->next = next;
	if (!wants_provider(filter, PROVIDER_UNIVERSAL_EVENTS) &&
	    !wants_provider(filter, PROVIDER_BRAID))
		filter->sink.unwanted_channels = CHANNEL_SCHEDULING;
}

void slice_filter_deinit(struct slice_filter *filter)
{
	array_deinit(&filter->pids);
	array_deinit(&filter->providers);
	buffer_deinit(&filter->payload);
}
