#include "collector/source/kernel/watches.h"

#include "collector/base/lock.h"
#include "collector/platform/cpus.h"
#include "collector/source/kernel/bpf.h"

#define OWN_MARKS (MARK_TARGET | MARK_SCHEDULING)

struct order {
	uint64_t flag_address;
	bool has_runtime;
	enum detail_level switches;
	uint32_t sample_stride;
	uint32_t steps; // To its watch; 0 while it has none.
};

struct watches {
	const struct recording_config *config;
	struct targets *targets;
	pthread_mutex_t lock;
	struct kernel_programs *programs;
	struct map orders; // By pid.
	bool taken[WATCH_COUNT];
	uint64_t bpf_ns;
};

// The programs change the marks too, at a fork or an exec.
static bool change_steps(struct target_table *table, uint32_t pid, uint32_t from, uint32_t to)
{
	uint8_t marks = (uint8_t)marks_of(table, pid);
	while (marks && marks >> MARK_WATCH_SHIFT == from)
		if (__atomic_compare_exchange_n(&table->marks[pid], &marks,
						(marks & OWN_MARKS) | to << MARK_WATCH_SHIFT, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return true;
	return false;
}

static void write_watch(const struct watches *watches, uint32_t pid, const struct order *order)
{
	volatile struct process_watch *watch =
		&watches->programs->watches[watch_index(pid, order->steps)];
	bool full = order->switches == DETAIL_FULL;
	bool all_faults = full && (!watches->config->faults_in_pauses ||
				   (order->has_runtime && !order->flag_address));
	watch->flag_address =
		all_faults || order->switches == DETAIL_LONG_WAITS ? 0 : order->flag_address;
	watch->all_faults = all_faults;
	watch->sample_stride = order->sample_stride > 1 ? order->sample_stride : 0;
	watch->thinned = !full;
}

static bool carry_out(struct watches *watches, uint32_t pid, struct order *order)
{
	struct kernel_programs *programs = watches->programs;
	if (!programs || !programs->can_thin || pid >= PID_LIMIT)
		return false;
	for (uint32_t steps = 1; !order->steps && steps <= MOST_WATCH_STEPS; steps++) {
		if (watches->taken[watch_index(pid, steps)])
			continue;
		order->steps = steps;
		watches->taken[watch_index(pid, steps)] = true;
		programs->watches[watch_index(pid, steps)] = (struct process_watch){ 0 };
	}
	if (!order->steps)
		return false;
	write_watch(watches, pid, order);
	return change_steps(programs->table, pid, order->steps, order->steps) ||
	       change_steps(programs->table, pid, 0, order->steps);
}

static void on_target(void *context, uint32_t pid, enum target_change change)
{
	struct watches *watches = context;
	if (change != TARGET_REMOVED && change != TARGET_EXECUTED)
		return;
	SCOPED_LOCK(&watches->lock);
	scoped_free struct order *order = map_remove(&watches->orders, pid);
	if (!order || !order->steps || !watches->programs)
		return;
	change_steps(watches->programs->table, pid, order->steps, 0);
	watches->taken[watch_index(pid, order->steps)] = false;
}

struct watches *watches_create(const struct recording_config *config, struct targets *targets)
{
	struct watches *watches =
		must_make(struct watches, config, targets, .lock = PTHREAD_MUTEX_INITIALIZER);
	targets_listen(targets, on_target, watches);
	return watches;
}

void watches_destroy(struct watches *watches)
{
	if (!watches)
		return;
	targets_unlisten(watches->targets, watches);
	map_deinit_freeing(&watches->orders);
	free(watches);
}

void watches_use(struct watches *watches, struct kernel_programs *programs)
{
	SCOPED_LOCK(&watches->lock);
	watches->programs = programs;
}

bool watches_can_thin(struct watches *watches)
{
	SCOPED_LOCK(&watches->lock);
	return watches->programs && watches->programs->can_thin;
}

bool watches_can_thin_samples(struct watches *watches)
{
	SCOPED_LOCK(&watches->lock);
	return watches->programs && watches->programs->reads_user_memory;
}

// A process that is no target any more would never be forgotten.
static struct order *order_for(struct watches *watches, uint32_t pid)
{
	if (!watches->programs || !marks_of(watches->programs->table, pid))
		return NULL;
	return map_get_or_make(&watches->orders, pid, struct order, .switches = DETAIL_FULL);
}

void watches_note_runtime(struct watches *watches, uint32_t pid, uint64_t flag_address)
{
	SCOPED_LOCK(&watches->lock);
	struct order *order = order_for(watches, pid);
	if (!order)
		return;
	order->has_runtime = true;
	order->flag_address = watches->programs->reads_user_memory ? flag_address : 0;
	// A watch costs a little at each switch, so it is made only when it changes something.
	if (order->steps || watches->config->faults_in_pauses)
		carry_out(watches, pid, order);
}

bool watches_have_flag(struct watches *watches, uint32_t pid)
{
	SCOPED_LOCK(&watches->lock);
	const struct order *order = map_get(&watches->orders, pid);
	return order && order->flag_address;
}

bool watches_set(struct watches *watches, uint32_t pid, enum detail_level switches,
		 uint32_t sample_stride)
{
	SCOPED_LOCK(&watches->lock);
	struct order *order = order_for(watches, pid);
	if (!order)
		return false;
	order->switches = switches;
	order->sample_stride = sample_stride;
	return carry_out(watches, pid, order);
}

void watches_set_storm(struct watches *watches, uint32_t pid, bool in_storm)
{
	SCOPED_LOCK(&watches->lock);
	const struct order *order = map_get(&watches->orders, pid);
	if (order && order->steps && watches->programs)
		watches->programs->watches[watch_index(pid, order->steps)].in_storm = in_storm;
}

uint64_t watches_bpf_ns(struct watches *watches)
{
	SCOPED_LOCK(&watches->lock);
	if (watches->programs)
		watches->bpf_ns = 0;
	for (unsigned cpu = 0; watches->programs && cpu < cpu_possible_count(); cpu++)
		watches->bpf_ns +=
			__atomic_load_n(&watches->programs->cpus[cpu].spent_ns, __ATOMIC_RELAXED);
	return watches->bpf_ns;
}
