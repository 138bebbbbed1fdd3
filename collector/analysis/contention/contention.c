// Pairs the runtime's contention events, and follows who owns each lock that is waited for.
#include "collector/analysis/contention/internal.h"
#include "collector/clr/events.h"

#define MAX_WAITS 65536
#define MAX_FRAMES 256

static void *create(const struct analysis_context *context)
{
	return must_make(struct contention, .context = context);
}

static void destroy(void *state)
{
	struct contention *self = state;
	map_deinit_freeing(&self->waits);
	map_deinit_freeing(&self->locks);
	map_deinit(&self->owned);
	free(self);
}

static void inherit(void *state, void *earlier_state)
{
	struct contention *self = state, *earlier = earlier_state;
	struct contention fresh = *self;
	*self = *earlier;
	self->context = fresh.context;
	*earlier = fresh;
}

static void set_owner(struct contention *self, struct contended_lock *lock, uint32_t tid,
		      uint64_t time_ns)
{
	if (!lock->address || tid == lock->owner_tid)
		return;
	lock->owner_tid = tid;
	lock->owned_ns = time_ns;
	if (tid)
		must_put(&self->owned, tid, MAP_VALUE(lock->key));
}

static void forget_wait(struct contention *self, uint32_t tid)
{
	scoped_free struct lock_wait *wait = map_remove(&self->waits, tid);
	if (wait && !--wait->lock->waiters)
		free(map_remove(&self->locks, wait->lock->key));
}

static void begin_wait(struct contention *self, const struct record *record)
{
	forget_wait(self, record->tid);
	if (self->waits.count >= MAX_WAITS)
		return;
	struct contention_start start = contention_start_read(self->context->trace, record);
	uint64_t key = (start.address ^ (uint64_t)record->pid << 47) | 1;
	struct contended_lock *lock = map_get_or_make(&self->locks, key, struct contended_lock,
						      .key = key, .address = start.address);
	lock->waiters++;
	set_owner(self, lock, start.owner_tid, record->time_ns);

	uint32_t count = (uint32_t)min_u64(record->frame_count, MAX_FRAMES);
	struct lock_wait *wait = must(malloc(sizeof(*wait) + count * sizeof(uint64_t)));
	wait->start = (struct record){ record->time_ns,	     builtin_schema(RECORD_OTHER),
				       record->pid,	     record->tid,
				       .frame_count = count, .frames = wait->frames };
	wait->lock = lock;
	wait->exit_ns = 0;
	wait->times = model_stands_for(self->context->trace->model, record, DETAIL_CONTENTION);
	for (uint32_t i = 0; i < count; i++)
		wait->frames[i] = i + 1 == count && count < record->frame_count ? FRAME_CUT
										: record->frames[i];
	must_put(&self->waits, record->tid, wait);
}

static void count_wait(struct contention *self, const struct lock_wait *wait, uint64_t end_ns,
		       bool ended)
{
	struct record end = wait->start;
	end.time_ns = max_u64(end_ns, end.time_ns);
	if (!wait->exit_ns)
		profile_add_stretch(self->context->profile, &end,
				    &contention_measures[MEASURE_WAITERS],
				    (struct profile_stretch){ end.time_ns - wait->start.time_ns,
							      lock_label(wait->lock).text, !ended,
							      wait->times });
}

static void end_wait(struct contention *self, const struct record *record)
{
	struct lock_wait *wait = map_get(&self->waits, record->tid);
	if (!wait)
		return;
	count_wait(self, wait, record->time_ns, true);
	set_owner(self, wait->lock, record->tid, record->time_ns);
	forget_wait(self, record->tid);
}

static void exit_in_wait(struct contention *self, struct lock_wait *wait, uint64_t time_ns)
{
	if (!wait || wait->exit_ns)
		return;
	count_wait(self, wait, time_ns, true);
	wait->exit_ns = time_ns;
}

// A thread that lets go of a lock says nothing, so some of its later time counts too.
static void add_holding(struct contention *self, const struct record *record)
{
	void *key = self->locks.count && record->frame_count ? map_get(&self->owned, record->tid)
							     : NULL;
	const struct contended_lock *lock = key ? map_get(&self->locks, MAP_NUMBER(key)) : NULL;
	const struct lock_wait *own_wait = lock ? map_get(&self->waits, record->tid) : NULL;
	if (!lock || lock->owner_tid != record->tid || (own_wait && own_wait->lock == lock))
		return;
	union builtin_fields fields;
	const struct model *model = self->context->trace->model;
	uint64_t ns = model_sample_period_ns(model, record->pid) ?: NS_PER_MS;
	if (record_kind(record) == RECORD_TARGET_SWITCH && builtin_decode(record, &fields))
		ns = fields.context_switch.off_ns -
		     min_u64(fields.context_switch.ready_ns, fields.context_switch.off_ns);
	else if (record_kind(record) == RECORD_THREAD_STACK && builtin_decode(record, &fields))
		ns = fields.thread_stack.waited_ns;
	ns = min_u64(ns, sub_or_zero(record->time_ns, lock->owned_ns));
	if (ns)
		profile_add_stretch(
			self->context->profile, record, &contention_measures[MEASURE_HOLDERS],
			(struct profile_stretch){
				ns, lock_label(lock).text,
				.times = model_stands_for(model, record, DETAIL_CONTENTION) });
}

// Of one process, or with a pid of 0 of all. They count up to `counted_until_ns`, unless that is 0.
static void forget_waits(struct contention *self, uint32_t pid, uint64_t counted_until_ns)
{
	struct id_list tids = { 0 };
	map_for_each_value(const struct lock_wait, wait, &self->waits) {
		if (pid && wait->start.pid != pid)
			continue;
		*array_add(&tids) = wait->start.tid;
		if (counted_until_ns)
			count_wait(self, wait, counted_until_ns, true);
	}
	array_for_each(tid, &tids)
		forget_wait(self, *tid);
	array_deinit(&tids);
}

// The end of any of its waits may be among what was lost. A stream that is cut short lacks only
// its last moment.
static void take_loss(struct contention *self, const struct record *record)
{
	struct loss loss;
	if (!builtin_decode(record, &loss) || span_equals(loss.reason, LOSS_CUT_SHORT) ||
	    (!record->pid && !span_equals(loss.source, "user_events")))
		return;
	forget_waits(self, record->pid, 0);
}

static void take_detail(struct contention *self, const struct record *record)
{
	struct detail detail;
	if (record->pid && builtin_decode(record, &detail) && detail.subject == DETAIL_CONTENTION &&
	    !detail.weight)
		forget_waits(self, record->pid, record->time_ns);
}

static void forget_exited(struct contention *self)
{
	struct id_list tids = { 0 };
	map_for_each_value(const struct lock_wait, wait, &self->waits)
		if (wait->exit_ns)
			*array_add(&tids) = wait->start.tid;
	array_for_each(tid, &tids)
		forget_wait(self, *tid);
	array_deinit(&tids);
}

static struct error *write_record(void *state, const struct record *record)
{
	struct contention *self = state;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_CLR) {
		if (record->schema->type.id == CLR_CONTENTION_START)
			begin_wait(self, record);
		else if (record->schema->type.id == CLR_CONTENTION_STOP)
			end_wait(self, record);
	} else if (kind == RECORD_THREAD_EXIT) {
		exit_in_wait(self, map_get(&self->waits, record->tid), record->time_ns);
		map_remove(&self->owned, record->tid);
	} else if (kind == RECORD_PROCESS_EXIT) {
		map_for_each_value(struct lock_wait, wait, &self->waits)
			if (wait->start.pid == record->pid)
				exit_in_wait(self, wait, record->time_ns);
	} else if (kind == RECORD_LOSS) {
		take_loss(self, record);
	} else if (kind == RECORD_DETAIL) {
		take_detail(self, record);
	} else {
		add_holding(self, record);
	}
	return NULL;
}

static void finish(void *state, uint64_t end_ns)
{
	struct contention *self = state;
	self->end_ns = end_ns;
	map_for_each_value(const struct lock_wait, wait, &self->waits)
		count_wait(self, wait, end_ns, false);
	if (!self->context->on_finding) // Else they may still show a cycle.
		forget_exited(self);
}

static void conclude(void *state)
{
	struct contention *self = state;
	for_each_suspect(process, self->context)
		judge_contention(self->context, process);
	judge_deadlocks(self);
	forget_exited(self);
}

const struct analysis contention_analysis = {
	.name = "contention",
	.presets = "contention,thread-time",
	.kinds = BIT(RECORD_CLR) | BIT(RECORD_CPU_SAMPLE) | BIT(RECORD_MANAGED_SAMPLE) |
		 BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_THREAD_STACK) | BIT(RECORD_THREAD_EXIT) |
		 BIT(RECORD_PROCESS_EXIT) | BIT(RECORD_LOSS) | BIT(RECORD_DETAIL),
	.measures = contention_measures,
	.findings = contention_findings,
	.create = create,
	.inherit = inherit,
	.write = write_record,
	.finish = finish,
	.conclude = conclude,
	.destroy = destroy,
};
