// Follows who holds the locks that threads wait for, and charges a wait to what they did meanwhile.
#include "collector/analysis/requests/internal.h"
#include "collector/clr/events.h"

#define MAX_TENURES 1024
// A shorter sleep may be for a mutex inside the runtime, and say nothing of the lock.
#define LEAST_TELLING_SLEEP_NS NS_PER_MS

struct tenure {
	struct interval when;
	uint32_t tid; // 0 if unknown.
};

struct lock {
	uint64_t address;
	uint64_t confirmed_ns; // Until then the last tenure is known to have lasted.
	size_t waiters;
	ARRAY(struct tenure) tenures;
};

static void set_holder(struct lock *lock, uint32_t tid, uint64_t from_ns, uint64_t seen_ns)
{
	struct tenure *last = &lock->tenures.items[lock->tenures.count - 1];
	from_ns = max_u64(from_ns, lock->confirmed_ns);
	lock->confirmed_ns = max_u64(from_ns, seen_ns);
	if (last->tid == tid)
		return;
	last->when.end_ns = from_ns;
	if (lock->tenures.count == MAX_TENURES)
		array_remove(&lock->tenures, 0, MAX_TENURES / 2);
	*array_add(&lock->tenures) = (struct tenure){ { from_ns, OPEN_END }, tid };
}

void lock_begin_wait(struct worker *worker, const struct record *record)
{
	struct server *server = worker->server;
	lock_end_wait(worker, 0);
	struct contention_start start =
		contention_start_read(server->tracker->context->trace, record);
	struct lock *lock = map_get_or_make(&server->locks, start.address, struct lock,
					    .address = start.address);
	if (!lock->waiters++)
		*array_add(&lock->tenures) = (struct tenure){ { 0, OPEN_END }, 0 };
	if (start.owner_tid)
		set_holder(lock, start.owner_tid, 0, record->time_ns);
	worker->lock = lock;
	worker->lock_ns = record->time_ns;
}

// Whoever lets go of a lock wakes a waiter. That also shows a thread that took it without waiting.
void lock_note_waking(struct worker *worker, const struct stretch *sleep)
{
	if (interval_length(sleep->when) >= LEAST_TELLING_SLEEP_NS &&
	    map_get(&worker->server->workers, sleep->other))
		set_holder(worker->lock, sleep->other, 0, sleep->when.end_ns);
}

static void weigh_holder(struct server *server, uint32_t tid, struct interval when)
{
	const struct worker *holder = map_get(&server->workers, tid);
	if (holder)
		history_weigh(holder, when, tid);
}

static void charge(struct worker *worker, struct interval when, uint32_t likely_holder)
{
	struct share_list *weights = &worker->server->tracker->weights;
	// Many threads in one method are one culprit.
	array_for_each(share, weights) {
		struct share *first = array_find(earlier, weights, earlier->site == share->site);
		if (first != share) {
			first->id = share->weight > first->weight ? share->id : first->id;
			first->weight += share->weight;
			share->weight = 0;
		}
	}
	array_keep(share, weights, share->weight && share->site->activity != WAIT_IDLE);
	run_add_shared(worker->request, worker->run,
		       (struct stretch){ when, .other = weights->count ? 0 : likely_holder,
					 .cause = CAUSE_LOCK },
		       weights);
}

static void charge_tenures(struct worker *worker, struct interval when)
{
	struct tenure longest = { 0 };
	timeline_for_each(tenure, &worker->lock->tenures, when) {
		struct tenure part = { interval_common(tenure->when, when), tenure->tid };
		if (part.tid == worker->tid)
			continue;
		if (interval_length(when) >= LEAST_BLAMED_NS)
			weigh_holder(worker->server, part.tid, part.when);
		if (interval_length(part.when) > interval_length(longest.when))
			longest = part;
	}
	charge(worker, when, longest.tid);
}

// Until it is last woken, a CPU would be of no use to it.
void lock_charge_wait(struct worker *worker, uint64_t until_ns)
{
	struct interval whole = { worker->lock_ns, until_ns }, held = whole;
	worker->lock_ns = until_ns;
	if (!worker->request)
		return;
	timeline_for_each(stretch, &worker->history, whole)
		if (stretch->cause == CAUSE_LOCK && !worker->off_cpu)
			held.end_ns = min_u64(stretch->when.end_ns, until_ns);
	charge_tenures(worker, held);
	run_add_history(worker, (struct interval){ held.end_ns, until_ns });
}

void lock_charge_sleep(struct worker *worker, const struct stretch *sleep)
{
	bool known = map_get(&worker->server->workers, sleep->other);
	weigh_holder(worker->server, sleep->other, sleep->when);
	charge(worker, sleep->when, known ? sleep->other : 0);
}

void lock_end_wait(struct worker *worker, uint64_t owned_ns)
{
	struct lock *lock = take_ptr(&worker->lock);
	if (lock && owned_ns)
		set_holder(lock, worker->tid, owned_ns, owned_ns);
	if (!lock || --lock->waiters)
		return;
	array_deinit(&lock->tenures);
	free(map_remove(&worker->server->locks, lock->address));
}
