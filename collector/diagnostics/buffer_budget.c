#include "collector/diagnostics/buffer_budget.h"

#include "collector/base/lock.h"

#define SHARE_OF_A_LIMIT 16
#define SHARE_OF_THE_MACHINE 4
#define SHARE_OF_THE_ROOM 2
#define ASSUMED_LIMIT (1024 * MIB) // Where the real one cannot be seen.
#define ASSUMED_LIMIT_ID (UINT64_C(1) << 63)
#define RUNDOWNS_AT_ONCE 4
#define SIXTEENTHS_FOR_A_WISH 12
// Any thread may run a collection, and takes 100 KB of the buffer for it until the next flush.
#define ENOUGH_FOR_GC (8 * MIB)

static const struct {
	unsigned sixteenths; // Of what is left of the allowance, so some stays for later sessions.
	uint32_t largest_mb;
} shares[] = {
	[BUFFER_EVENTS] = { 4, 256 },
	[BUFFER_GC] = { 2, 256 },
	[BUFFER_NAMES] = { 1, 64 },
	[BUFFER_COUNTERS] = { 1, 8 },
	[BUFFER_EVENTS_AND_RUNDOWN] = { 12, 256 },
	[BUFFER_RUNDOWN] = { 12, 256 },
};

// One for the program, since an agent has several recordings in the same targets.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct buffer_lease *) leases;

// Under one limit.
struct promises {
	uint64_t all, of_this_allowance;
	size_t processes; // Including the one that asks.
};

static struct promises count_promises(uint64_t limit_id, uint32_t pid, enum buffer_use use)
{
	struct promises promises = { 0 };
	struct map pids = { 0 };
	must_put(&pids, pid, &pids);
	array_for_each(item, &leases) {
		const struct buffer_lease *lease = *item;
		if (!array_find(limit, &lease->limits, limit->id == limit_id))
			continue;
		must_put(&pids, lease->pid, &pids);
		promises.all += lease->size_mb * MIB;
		if (lease->use != BUFFER_HEAP_WALK &&
		    (lease->use == BUFFER_RUNDOWN) == (use == BUFFER_RUNDOWN))
			promises.of_this_allowance += lease->size_mb * MIB;
	}
	promises.processes = pids.count;
	map_deinit(&pids);
	return promises;
}

static uint64_t share_under(const struct memory_limit *limit, uint32_t pid, enum buffer_use use,
			    bool wished)
{
	struct promises promised = count_promises(limit->id, pid, use);
	uint64_t allowance = limit->size / (limit->id == MEMORY_LIMIT_MACHINE ? SHARE_OF_THE_MACHINE
									      : SHARE_OF_A_LIMIT);
	uint64_t left = min_u64(sub_or_zero(allowance, promised.of_this_allowance),
				sub_or_zero(limit->room / SHARE_OF_THE_ROOM, promised.all));
	// Divided among the processes so far, as a guess at how many more will follow.
	size_t rivals = use == BUFFER_RUNDOWN ? min_u64(promised.processes, RUNDOWNS_AT_ONCE)
					      : promised.processes;
	uint64_t share =
		left / 16 * (wished ? SIXTEENTHS_FOR_A_WISH : shares[use].sixteenths) / rivals;
	return use == BUFFER_GC
		       ? max_u64(share, min_u64(ENOUGH_FOR_GC, left / min_u64(2 * rivals, 4)))
		       : share;
}

struct buffer_lease *buffer_lease_take_under(uint32_t pid, struct memory_limits limits,
					     enum buffer_use use, uint32_t wanted_mb)
{
	SCOPED_LOCK(&lock);
	uint64_t size_mb = wanted_mb;
	if (use != BUFFER_HEAP_WALK) {
		size_mb = wanted_mb ?: shares[use].largest_mb;
		array_for_each(limit, &limits)
			size_mb = min_u64(size_mb, share_under(limit, pid, use, wanted_mb) / MIB);
	}
	struct buffer_lease *lease =
		must_make(struct buffer_lease, (uint32_t)max_u64(size_mb, 1), pid, use, limits);
	return *array_add(&leases) = lease;
}

struct buffer_lease *buffer_lease_take(uint32_t pid, enum buffer_use use, uint32_t wanted_mb)
{
	struct memory_limits limits = { 0 };
	// Where the limit cannot be seen we assume one, unless the user has chosen a size.
	if (!memory_limits_of(pid, &limits) && !wanted_mb)
		*array_add(&limits) = (struct memory_limit){ ASSUMED_LIMIT_ID | pid, ASSUMED_LIMIT,
							     ASSUMED_LIMIT };
	return buffer_lease_take_under(pid, limits, use, wanted_mb);
}

void buffer_lease_release(struct buffer_lease *lease)
{
	if (!lease)
		return;
	SCOPED_LOCK(&lock);
	array_keep(item, &leases, *item != lease);
	array_deinit(&lease->limits);
	free(lease);
}

uint32_t buffer_budget_offer_mb(uint32_t pid)
{
	struct buffer_lease *trial = buffer_lease_take(pid, BUFFER_EVENTS, 0);
	uint32_t size_mb = trial->size_mb;
	buffer_lease_release(trial);
	return size_mb;
}

uint64_t buffer_budget_room(uint32_t pid)
{
	struct memory_limits limits = { 0 };
	memory_limits_of(pid, &limits);
	uint64_t room = UINT64_MAX;
	SCOPED_LOCK(&lock);
	array_for_each(limit, &limits) {
		uint64_t promised = count_promises(limit->id, pid, BUFFER_HEAP_WALK).all;
		room = min_u64(room, sub_or_zero(limit->room, promised));
	}
	array_deinit(&limits);
	return room;
}
