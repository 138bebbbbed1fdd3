// Which thread is taken for a session's, and when it counts as idle. This process or a child stands
// in for the runtime.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/base/clock.h"
#include "collector/source/dotnet/stream/flush_watch.h"
#include "tests/unit/child.h"

struct sleeper {
	pthread_t thread;
	uint32_t tid;
	sem_t running, done;
};

static void *sleep_until_done(void *context)
{
	struct sleeper *sleeper = context;
	sleeper->tid = (uint32_t)gettid();
	sem_post(&sleeper->running);
	sem_wait(&sleeper->done);
	return NULL;
}

// Without a name it has the main thread's.
static void start(struct sleeper *sleeper, const char *name)
{
	sem_init(&sleeper->running, 0, 0);
	sem_init(&sleeper->done, 0, 0);
	assert_int_equal(pthread_create(&sleeper->thread, NULL, sleep_until_done, sleeper), 0);
	sem_wait(&sleeper->running);
	if (name)
		assert_int_equal(pthread_setname_np(sleeper->thread, name), 0);
}

static void stop(struct sleeper *sleeper)
{
	sem_post(&sleeper->done);
	pthread_join(sleeper->thread, NULL);
}

static void the_session_has_the_thread_that_was_made_for_it(void **state)
{
	static const struct {
		const char *name;
		const char *old_thread, *new_threads[2];
		unsigned earlier_sessions, own;
	} cases[] = {
		{ "too early, before one on time",
		  ".NET Debugger",
		  { NULL, SERVER_THREAD_NAME },
		  0,
		  0 },
		{ "on time, after one too early",
		  ".NET Debugger",
		  { NULL, SERVER_THREAD_NAME },
		  1,
		  1 },
		{ "the second of two too early", ".NET Debugger", { NULL, NULL }, 1, 1 },
		{ "before the program's threads",
		  ".NET Debugger",
		  { SERVER_THREAD_NAME, NULL },
		  0,
		  0 },
		{ "in a running program", ".NET Finalizer", { NULL, SERVER_THREAD_NAME }, 0, 1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct sleeper old, made[2];
		struct flush_watch watch;
		start(&old, cases[i].old_thread);
		flush_watch_init(&watch, &(struct flush_watch_options){
						 .pid = (uint32_t)getpid(),
						 .major_version = 10,
						 .earlier_sessions = cases[i].earlier_sessions });
		for (size_t k = 0; k < ARRAY_SIZE(made); k++)
			start(&made[k], cases[i].new_threads[k]);
		// The first look does not search.
		flush_watch_look(&watch, -1, true, 0);
		flush_watch_look(&watch, -1, true, 0);
		bool right = watch.count == 1 &&
			     watch.candidates[0].thread.tid == made[cases[i].own].tid;
		flush_watch_deinit(&watch);
		stop(&old);
		for (size_t k = 0; k < ARRAY_SIZE(made); k++)
			stop(&made[k]);
		if (!right)
			fail_msg("%s: another thread is watched", cases[i].name);
	}
}

static void *idle_then_spin(void *context)
{
	sem_wait(context);
	for (;;)
		continue;
	return NULL;
}

static void start_or_wake_the_session(void)
{
	static pthread_t thread;
	static sem_t event;
	if (thread) {
		sem_post(&event);
		return;
	}
	sem_init(&event, 0, 0);
	pthread_create(&thread, NULL, idle_then_spin, &event);
	pthread_setname_np(thread, SERVER_THREAD_NAME);
}

static bool moves(struct flush_watch *watch, int socket_fd)
{
	uint64_t before_ns = watch->settled_ns;
	clock_sleep_ns(20 * NS_PER_MS);
	return flush_watch_look(watch, socket_fd, true, 0) > before_ns;
}

static void await_idleness(struct flush_watch *watch, int socket_fd)
{
	for (int looks = 0, moved = 0; moved < 3; looks++) {
		assert_true(looks < 1000);
		// Without a socket to ask, only the CPU clock can vouch for the stream.
		moved = moves(watch, moved == 2 ? -1 : socket_fd) ? moved + 1 : 0;
	}
}

static void a_stream_is_complete_only_until_its_process_stirs(void **state)
{
	struct child child = child_start(start_or_wake_the_session);
	int sockets[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
	struct flush_watch watch;
	flush_watch_init(&watch,
			 &(struct flush_watch_options){ .pid = child.pid, .major_version = 10 });
	child_step(&child);
	await_idleness(&watch, sockets[0]);

	child_step(&child);
	for (int looks = 0; looks < 5; looks++)
		assert_false(moves(&watch, sockets[0]));
	// Stopped at work, it uses no CPU time either.
	kill((pid_t)child.pid, SIGSTOP);
	for (int looks = 0; looks < 25; looks++)
		assert_false(moves(&watch, sockets[0]));
	flush_watch_deinit(&watch);
	child_end(&child);
	close(sockets[0]);
	close(sockets[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_session_has_the_thread_that_was_made_for_it),
		cmocka_unit_test(a_stream_is_complete_only_until_its_process_stirs),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
