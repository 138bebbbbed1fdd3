#include "collector/source/memory/source.h"

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/platform/procfs.h"
#include "collector/platform/stillness.h"
#include "collector/platform/ticker.h"
#include "collector/source/memory/look.h"

#define LEAST_CHANGE MIB
#define LEAST_CHANGE_PERCENT 1
#define GREAT_CHANGE_PERCENT 10
#define NEAR_LIMIT_PERCENT 80
#define FIRST_ROUND_PATIENCE_NS (2 * NS_PER_S)
// 56 bytes each.
#define MAX_TOUCHES_OF_A_PROCESS 8192
#define MAX_TOUCHES_OF_ALL 65536

// A look finds the owners, and a glance only the totals. Both wait for a tick.
static const struct schedule {
	uint64_t tick_ns;
	uint64_t glance_ns, look_ns; // At the least, of a process whose size stays the same.
	// After a look, so many times its cost must pass; and for each process that is watched.
	uint64_t rest, rest_for_each;
} in_foreground = { 250 * NS_PER_MS, 0, 0, 40, 10 },
  in_background = { NS_PER_S, 4500 * NS_PER_MS, 60 * NS_PER_S, 400, 100 };
// A process that changes greatly or is near its limit may not live to the next look.
#define HASTE 10

struct subject {
	struct watched_memory memory;
	uint64_t looked_ns, looked_resident, glanced_ns, glanced_resident;
	uint64_t glanced_used;
	struct stillness stillness;
	uint64_t resident; // As last seen. While the process does not run, only glances update it.
	bool near_limit, filling; // The latter if the use of its limit rose fast, by whatever.
	uint64_t round; // In which it was last a target.
};

struct memory_source {
	struct source source;
	const struct source_context *context;
	const struct schedule *schedule;
	struct ticker ticker;
	struct map subjects; // By pid.
	struct limit_cache limits;
	uint64_t round, deadline_ns;
	bool warned;
	_Atomic bool has_looked;
};

static bool differs(uint64_t now, uint64_t before, unsigned percent)
{
	uint64_t change = now > before ? now - before : before - now;
	return change >= max_u64(LEAST_CHANGE, before / 100 * percent);
}

static void publish(struct memory_source *self, struct subject *subject,
		    const struct memory_reading *reading, const struct touch_list *steps)
{
	// Opened only now, so that the merge does not wait for a process that is slow to read.
	uint32_t pid = subject->memory.pid;
	struct merger_input *input =
		merger_add_input(self->context->merger, "memory", pid, INPUT_ESSENTIAL, 0);
	uint64_t now_ns = clock_now_ns();
	array_for_each(step, steps)
		merger_push_builtin(input, RECORD_PAGE_TOUCH, now_ns, pid, pid, step);
	merger_push_builtin(input, RECORD_MEMORY, now_ns, pid, pid, reading);
	merger_close_input(input);
	subject->glanced_ns = now_ns;
	subject->resident = subject->glanced_resident = reading->resident;
	subject->filling = reading->used > subject->glanced_used + reading->limit / 100;
	subject->glanced_used = reading->used;
	subject->near_limit = reading->used > reading->limit / 100 * NEAR_LIMIT_PERCENT;
}

static bool look(struct memory_source *self, struct subject *subject)
{
	uint32_t pid = subject->memory.pid;
	struct touch_list made = touch_inbox_take(self->context->touches, pid), steps = { 0 };
	size_t room = min_u64(MAX_TOUCHES_OF_A_PROCESS, MAX_TOUCHES_OF_ALL / self->subjects.count);
	struct memory_reading reading;
	bool seen = memory_look(&subject->memory, &made, room, &reading, &steps);
	if (!seen && (errno == EACCES || errno == EPERM) && !self->warned) {
		log_warning(
			"the owners of the memory of pid %u are not known: reading its mappings "
			"takes its user, or CAP_SYS_PTRACE",
			pid);
		self->warned = true;
	}
	if (seen)
		publish(self, subject, &reading, &steps);
	subject->looked_ns = clock_now_ns();
	subject->looked_resident = reading.resident;
	array_deinit(&made);
	array_deinit(&steps);
	return seen;
}

static bool look_is_due(const struct memory_source *self, const struct subject *subject,
			uint64_t resident, uint64_t now_ns)
{
	const struct schedule *schedule = self->schedule;
	uint64_t since_ns = now_ns - subject->looked_ns;
	uint64_t rest_ns = subject->memory.cost_ns *
			   max_u64(schedule->rest, schedule->rest_for_each * self->subjects.count);
	bool changed = differs(resident, subject->looked_resident, LEAST_CHANGE_PERCENT);
	if (schedule == &in_background && changed &&
	    (subject->near_limit ||
	     differs(resident, subject->looked_resident, GREAT_CHANGE_PERCENT)))
		rest_ns /= HASTE;
	return !subject->looked_ns ||
	       (since_ns >= rest_ns && (changed || since_ns >= schedule->look_ns));
}

static void visit(struct memory_source *self, struct subject *subject, bool last)
{
	if (!stillness_holds(&subject->stillness, subject->memory.pid) || !subject->resident)
		subject->resident = memory_resident_now(subject->memory.pid);
	uint64_t resident = subject->resident, now_ns = clock_now_ns();
	if (!resident)
		return;
	if ((last || look_is_due(self, subject, resident, now_ns)) && look(self, subject))
		return;
	struct memory_reading reading;
	if ((subject->near_limit || subject->filling ||
	     now_ns - subject->glanced_ns >= self->schedule->glance_ns ||
	     differs(resident, subject->glanced_resident, LEAST_CHANGE_PERCENT)) &&
	    memory_glance(&subject->memory, &reading))
		publish(self, subject, &reading, &(struct touch_list){ 0 });
}

static void forget(struct memory_source *self, uint32_t pid)
{
	scoped_free struct subject *subject = map_remove(&self->subjects, pid);
	watched_memory_deinit(&subject->memory);
	touch_inbox_forget(self->context->touches, pid);
}

// Those of earlier rounds are gone.
static void sweep(struct memory_source *self)
{
	struct id_list gone = { 0 };
	map_for_each_value(const struct subject, subject, &self->subjects)
		if (subject->round != self->round)
			*array_add(&gone) = subject->memory.pid;
	array_for_each(pid, &gone)
		forget(self, *pid);
	array_deinit(&gone);
}

static void follow_targets(struct memory_source *self)
{
	const struct source_context *context = self->context;
	bool only_runtimes = context->config->target.all || context->config->memory_in_background;
	size_t count;
	scoped_free uint32_t *pids = targets_list(context->targets, &count);
	self->round++;
	for (size_t i = 0; i < count; i++) {
		if (only_runtimes && !targets_is_dotnet(context->targets, pids[i]))
			continue;
		struct subject *subject = map_get_or_make(
			&self->subjects, pids[i], struct subject,
			.memory = { pids[i], procfs_identity(pids[i]), .limits = &self->limits });
		subject->round = subject->memory.identity ? self->round : 0;
	}
	sweep(self);
}

static uint64_t run_round(void *context)
{
	struct memory_source *self = context;
	follow_targets(self);
	map_for_each_value(struct subject, subject, &self->subjects)
		if (!self->ticker.stopping)
			visit(self, subject, false);
	self->has_looked = true;
	uint64_t tick_ns = self->schedule->tick_ns;
	return self->schedule == &in_background ? pace_until_multiple_ns(tick_ns) : tick_ns;
}

static void stop(struct source *source, uint64_t deadline_ns)
{
	CONTAINER_OF(source, struct memory_source, source)->deadline_ns = deadline_ns;
}

static struct error *finish(struct source *source)
{
	struct memory_source *self = CONTAINER_OF(source, struct memory_source, source);
	ticker_stop(&self->ticker);
	// The sources that stop after this one need the other half of the time.
	uint64_t until_ns = clock_now_ns() + sub_or_zero(self->deadline_ns, clock_now_ns()) / 2;
	follow_targets(self);
	map_for_each_value(struct subject, subject, &self->subjects)
		if (self->schedule == &in_foreground && clock_now_ns() < until_ns)
			visit(self, subject, true);
	self->round++;
	sweep(self);
	map_deinit(&self->subjects);
	limit_cache_deinit(&self->limits);
	free(self);
	return NULL;
}

struct error *memory_source_start(const struct source_context *context, struct source **out)
{
	struct memory_source *self = must_new(struct memory_source);
	*self = (struct memory_source){
		.source = { .stop = stop, .finish = finish },
		.context = context,
		.schedule = context->config->memory_in_background ? &in_background : &in_foreground,
		.ticker = { run_round, self, .ready_fd = -1 },
	};
	*out = &self->source;
	TRY(ticker_start(&self->ticker, "braid-memory"));
	// Growth counts from the first look, so the recording should not be said to run before it.
	uint64_t until_ns = clock_now_ns() + FIRST_ROUND_PATIENCE_NS;
	while (self->schedule == &in_foreground && !self->has_looked && clock_now_ns() < until_ns)
		clock_sleep_ns(NS_PER_MS);
	return NULL;
}
