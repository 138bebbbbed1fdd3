// Follows what the runtime says that its threads are doing, and what a trace has recorded.
#include "collector/analysis/episode.h"
#include "collector/analysis/profile/builder.h"
#include "collector/clr/events.h"
#include "collector/model/names.h"

// The event that ends a state may be lost.
#define LONGEST_THROW_NS (20 * NS_PER_MS)
#define LONGEST_RESTART_NS (20 * NS_PER_MS)

struct suspension {
	uint64_t start_ns, end_ns; // The end is 0 while it lasts.
};

struct thread_watch *watch_of(struct builder *b, uint32_t tid)
{
	return map_get_or_make(&b->watches, tid, struct thread_watch, .doing = DOING_NOTHING);
}

void profile_set_route(struct profile *profile, uint32_t tid, const char *method, const char *route)
{
	if (!profile)
		return;
	struct builder *b = builder_of(profile);
	uint32_t index = PROFILE_NONE;
	uint64_t key = route ? route_key(method, route) : 0;
	if (route && !index_find(&b->routes, key, &index)) {
		*array_add(&profile->routes) =
			(struct profile_route){ must_strdup(method), must_strdup(route),
						route_matches(b->filter.route, method, route) };
		index = index_remember(&b->routes, key, profile->routes.count - 1);
	}
	watch_of(b, tid)->route = index + 1;
}

enum doing doing_of(struct builder *b, const struct record *record, uint64_t blocked_ns)
{
	const struct thread_watch *watch = map_get(&b->watches, record->tid);
	if (watch && watch->doing &&
	    (watch->doing != DOING_THROW || record->time_ns < watch->doing_ns + LONGEST_THROW_NS))
		return watch->doing;
	const struct suspension *gc = blocked_ns ? map_get(&b->suspensions, record->pid) : NULL;
	// A wait that began in a suspension, and ended with it.
	return gc && record->time_ns >= gc->start_ns + blocked_ns &&
			       (!gc->end_ns || record->time_ns - blocked_ns < gc->end_ns) &&
			       (!gc->end_ns || record->time_ns < gc->end_ns + LONGEST_RESTART_NS)
		       ? DOING_GC
		       : DOING_NOTHING;
}

static void set_doing(struct builder *b, const struct record *record, enum doing doing)
{
	struct thread_watch *watch = watch_of(b, record->tid);
	watch->doing = doing;
	watch->doing_ns = record->time_ns;
}

static void begin_suspension(struct builder *b, const struct record *record)
{
	uint64_t reason = clr_suspension_reason(record, b->trace->pointer_size);
	bool for_gc = CLR_SUSPENDS_FOR_GC(reason);
	set_doing(b, record, for_gc ? DOING_GC : reason ? DOING_NOTHING : DOING_SAMPLING);
	if (for_gc)
		*map_get_or_make(&b->suspensions, record->pid, struct suspension, .end_ns = 0) =
			(struct suspension){ record->time_ns, 0 };
}

static void end_suspension(struct builder *b, const struct record *record)
{
	struct suspension *gc = map_get(&b->suspensions, record->pid);
	if (gc && !gc->end_ns)
		gc->end_ns = record->time_ns;
	set_doing(b, record, DOING_NOTHING);
}

// Only the events of a process that the filter lets through show what it had recorded.
static void note_event(struct builder *b, const struct record *record, enum recorded what)
{
	if (b->profile.recorded & what)
		return;
	const struct process *process = model_process(b->trace->model, record->pid);
	if (profile_filter_has_process(&b->filter, record->pid, process->name,
				       process_title(process)))
		b->profile.recorded |= what;
}

static void watch_runtime(struct builder *b, const struct record *record)
{
	switch (record->schema->type.id) {
	case CLR_GC_SUSPEND_BEGIN:
		note_event(b, record, RECORDED_GC);
		return begin_suspension(b, record);
	case CLR_GC_RESTART_END:
		return end_suspension(b, record);
	case CLR_EXCEPTION_THROWN:
		note_event(b, record, RECORDED_EXCEPTIONS);
		return set_doing(b, record, DOING_THROW);
	case CLR_CONTENTION_START:
		note_event(b, record, RECORDED_CONTENTION);
		return set_doing(b, record, DOING_LOCK);
	case CLR_EXCEPTION_CATCH_START:
	case CLR_EXCEPTION_STOP:
	case CLR_CONTENTION_STOP:
		return set_doing(b, record, DOING_NOTHING);
	case CLR_ALLOCATION_TICK:
	case CLR_ALLOCATION_SAMPLED:
		note_event(b, record, RECORDED_ALLOCATIONS);
		break;
	case CLR_METHOD_LOAD:
		note_event(b, record, RECORDED_JIT);
		break;
	default:
		break;
	}
}

static void watch_switch(struct builder *b, const struct record *record)
{
	struct context_switch change;
	if (builtin_decode(record, &change) && change.previous_state == THREAD_IO_WAIT)
		watch_of(b, (uint32_t)change.previous_tid)->left_for_io = true;
}

static void note_config(struct builder *b)
{
	const struct config_info *config = model_config(b->trace->model);
	b->clr_keywords |= config->clr_keywords;
	b->startup_ns = sub_or_zero(config->since_ns, b->trace->start_ns);
	b->profile.recorded |= (config->sample_period_ns ? RECORDED_CPU : 0) |
			       (config->scheduling ? RECORDED_SWITCHES : 0) |
			       (config->scheduling == SCHEDULING_FULL ? RECORDED_QUOTAS : 0);
	b->profile.recorded |= b->has_session && config->requests ? RECORDED_REQUESTS : 0;
	uint64_t keywords = b->has_session ? b->clr_keywords : 0;
	b->profile.recorded |= (keywords & KEYWORD_GC ? RECORDED_GC : 0) |
			       (keywords & KEYWORD_EXCEPTION ? RECORDED_EXCEPTIONS : 0) |
			       (keywords & KEYWORD_CONTENTION ? RECORDED_CONTENTION : 0) |
			       (keywords & KEYWORD_JIT ? RECORDED_JIT : 0) |
			       (keywords & KEYWORD_ALLOCATION_SAMPLING ? RECORDED_ALLOCATIONS : 0);
}

static void note_process(struct builder *b, const struct process *process)
{
	if (!process || process->bystander ||
	    !profile_filter_has_process(&b->filter, process->pid, process->name,
					process_title(process)))
		return;
	b->profile.has_target = true;
	if (!*process->session_kinds)
		return;
	uint32_t index = intern_process(b, process);
	struct profile_process *entry = &b->profile.processes.items[index];
	entry->had_session |= process_has_session(process);
	entry->without_session = !entry->had_session;
	b->has_session |= entry->had_session;
}

static void end_process(struct builder *b, const struct record *record)
{
	const struct process *process = model_find_process(b->trace->model, record->pid);
	uint32_t index;
	if (process && index_find(&b->processes, process->serial, &index))
		b->profile.processes.items[index].end_ns = record->time_ns;
	free(map_remove(&b->suspensions, record->pid));
}

// What a thread was doing is not known after a loss.
static void forget_doings(struct builder *b, const struct record *record)
{
	map_for_each(slot, &b->watches) {
		const struct thread *thread = model_find_thread(b->trace->model, slot->key);
		if (thread && thread->process->pid == record->pid)
			((struct thread_watch *)slot->value)->doing = DOING_NOTHING;
	}
	free(map_remove(&b->suspensions, record->pid));
}

// The end of a wait for a lock may fall outside the short session that has its start.
static void note_detail(struct builder *b, const struct record *record)
{
	struct detail detail;
	if (!builtin_decode(record, &detail) || detail.subject != DETAIL_CONTENTION ||
	    detail.weight)
		return;
	const struct process *process = model_find_process(b->trace->model, record->pid);
	for (const struct thread *thread = process ? process->threads : NULL; thread;
	     thread = thread->next) {
		struct thread_watch *watch = map_get(&b->watches, thread->tid);
		if (watch && watch->doing == DOING_LOCK)
			watch->doing = DOING_NOTHING;
	}
}

void profile_watch(struct profile *profile, const struct record *record)
{
	struct builder *b = builder_of(profile);
	switch (record_kind(record)) {
	case RECORD_CLR:
		return watch_runtime(b, record);
	case RECORD_CPU_SAMPLE:
		profile->recorded |= RECORDED_CPU;
		break;
	case RECORD_TARGET_SWITCH:
		profile->recorded |= record->frame_count ? RECORDED_WAIT_STACKS : 0;
		return watch_switch(b, record);
	case RECORD_OTHER_SWITCH:
		return watch_switch(b, record);
	case RECORD_MANAGED_SAMPLE:
		profile->recorded |= RECORDED_RUNTIME_SAMPLES;
		break;
	case RECORD_THREAD_STACK:
		profile->recorded |= record->frame_count ? RECORDED_THREAD_STACKS : 0;
		if (record->frame_count && profile->recorded & RECORDED_SWITCHES)
			profile->recorded |= RECORDED_OPEN_WAITS;
		break;
	case RECORD_PROCESS:
	case RECORD_SESSION:
		note_process(b, model_find_process(b->trace->model, record->pid));
		return note_config(b);
	case RECORD_CONFIG:
		return note_config(b);
	case RECORD_THREAD_EXIT:
		return free(map_remove(&b->watches, record->tid));
	case RECORD_PROCESS_EXIT:
		return end_process(b, record);
	case RECORD_DETAIL:
		return note_detail(b, record);
	case RECORD_LOSS:
		return forget_doings(b, record);
	default:
		break;
	}
}

void profile_watch_start(struct profile *profile)
{
	struct builder *b = builder_of(profile);
	map_for_each_value(const struct process, process, model_processes(b->trace->model))
		note_process(b, process);
	note_config(b);
}
