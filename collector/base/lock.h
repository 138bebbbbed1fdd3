// Mutexes held to the end of a scope, and waits with deadlines on the trace's clock.
#pragma once

#include <pthread.h>
#include <time.h>

#include "collector/base/clock.h"

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void lock_release(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define SCOPED_LOCK(mutex) \
	scoped(lock_release) __attribute__((unused)) pthread_mutex_t *held_ = lock_take(mutex)

// Waits once, with the mutex held. False if the deadline had already passed.
static inline bool lock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
				   uint64_t deadline_ns)
{
	uint64_t left_ns = min_u64(sub_or_zero(deadline_ns, clock_now_ns()), 3600 * NS_PER_S);
	if (!left_ns)
		return false;
	struct timespec until;
	clock_gettime(CLOCK_MONOTONIC, &until);
	left_ns += (uint64_t)until.tv_nsec;
	until.tv_sec += (time_t)(left_ns / NS_PER_S);
	until.tv_nsec = (long)(left_ns % NS_PER_S);
	pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
	return true;
}

// The same, for a wait on a thread of our own. It uses up `patience_ns`, but not by the time for
// which the whole program was stopped, since the other thread could not work then either.
static inline bool lock_wait_for(pthread_cond_t *condition, pthread_mutex_t *mutex,
				 uint64_t *patience_ns)
{
	uint64_t slice_ns = min_u64(*patience_ns, 100 * NS_PER_MS), began_ns = clock_now_ns();
	if (!slice_ns)
		return false;
	lock_wait_until(condition, mutex, began_ns + slice_ns);
	*patience_ns -= min_u64(clock_now_ns() - began_ns, slice_ns);
	return true;
}
