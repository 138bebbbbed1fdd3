#include "collector/source/dotnet/stream/flush_watch.h"

#include <sys/ioctl.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/socket/absence.h"
#include "collector/platform/procfs.h"

// A thread may lose its CPU between stamping an event and waking the session's thread.
#define MARGIN_NS (200 * NS_PER_MS)
// Where the session's thread cannot be seen, a stream counts as complete after so long a silence.
#define UNSEEN_MARGIN_NS NS_PER_S
// The session's thread sleeps when it has nothing to send; one that keeps waking is another.
#define LONGEST_RESTLESSNESS_NS (5 * NS_PER_S)
#define MAX_SEARCHES 25
#define THREADS_OF_A_STARTED_RUNTIME 5

void flush_watch_init(struct flush_watch *watch, const struct flush_watch_options *options)
{
	*watch = (struct flush_watch){ .options = *options };
	struct id_list tids = { 0 };
	if (options->pid)
		procfs_threads(options->pid, &tids);
	array_for_each(tid, &tids)
		must_put(&watch->other_threads, *tid, watch);
	watch->starting = tids.count < THREADS_OF_A_STARTED_RUNTIME;
	watch->may_be_deferred = options->pid && options->major_version >= 8 &&
				 !runtime_signs_of(options->pid).started;
	array_deinit(&tids);
}

void flush_watch_deinit(struct flush_watch *watch)
{
	while (watch->count)
		thread_watch_deinit(&watch->candidates[--watch->count].thread);
	map_deinit(&watch->other_threads);
}

static bool is_new_thread(const struct flush_watch *watch, uint32_t tid, const char *name)
{
	struct task_status status;
	return !map_get(&watch->other_threads, tid) && procfs_status(tid, &status) &&
	       strcmp(status.name, name) == 0;
}

static void add_candidates(struct flush_watch *watch, const struct id_list *tids, const char *name,
			   unsigned skipped)
{
	// Before .NET 8 the debugger's two threads look the same.
	bool ambiguous = watch->starting && watch->options.major_version < 8;
	size_t wanted = ambiguous ? FLUSH_WATCH_MAX_THREADS : 1;
	for (size_t i = 0; i < tids->count && watch->count < wanted; i++) {
		uint32_t tid = tids->items[i];
		if (!is_new_thread(watch, tid, name))
			continue;
		if (skipped) {
			skipped--;
			continue;
		}
		struct flush_thread *candidate = &watch->candidates[watch->count++];
		thread_watch_init(&candidate->thread, watch->options.pid, tid);
		candidate->restless_since_ns = clock_now_ns();
	}
}

// Threads are listed as they were made, and the server makes none until the main thread has made
// those of the sessions that came too early.
static struct id_list before_the_servers(const struct flush_watch *watch, struct id_list tids)
{
	for (size_t i = 0; i < tids.count; i++)
		if (is_new_thread(watch, tids.items[i], SERVER_THREAD_NAME))
			tids.count = i;
	return tids;
}

// A session's thread inherits the name of its creator: the diagnostics server, or the main thread
// if the runtime was still starting. The main thread creates those of all sessions, in their order.
static void search(struct flush_watch *watch)
{
	struct id_list tids = { 0 };
	struct task_status main_thread = { 0 };
	procfs_status(watch->options.pid, &main_thread);
	procfs_threads(watch->options.pid, &tids);
	if (watch->starting && watch->options.may_be_suspended)
		add_candidates(watch, &tids, main_thread.name, watch->options.earlier_sessions);
	if (!watch->count && watch->may_be_deferred) {
		struct id_list early = before_the_servers(watch, tids);
		add_candidates(watch, &early, main_thread.name, watch->options.earlier_sessions);
	}
	if (!watch->count)
		add_candidates(watch, &tids, SERVER_THREAD_NAME, 0);
	if (!watch->count)
		add_candidates(watch, &tids, main_thread.name, 0);
	array_deinit(&tids);
}

// Another tool's session or the application may have made a thread at the same moment.
static bool is_another_thread(struct flush_watch *watch, struct flush_thread *candidate,
			      uint64_t last_event_ns, uint64_t now_ns)
{
	bool events_came = last_event_ns > watch->looked_ns;
	if (events_came || !candidate->thread.fell_asleep)
		candidate->restless_since_ns = now_ns;
	return !candidate->thread.state ||
	       (events_came && watch->was_drained && candidate->thread.slept_through) ||
	       now_ns - candidate->restless_since_ns > LONGEST_RESTLESSNESS_NS;
}

static void look_at_candidates(struct flush_watch *watch, uint64_t last_event_ns, uint64_t now_ns)
{
	for (size_t i = watch->count; i-- > 0;) {
		struct flush_thread *candidate = &watch->candidates[i];
		thread_watch_look(&candidate->thread, now_ns);
		if (!is_another_thread(watch, candidate, last_event_ns, now_ns))
			continue;
		must_put(&watch->other_threads, candidate->thread.tid, watch);
		thread_watch_deinit(&candidate->thread);
		*candidate = watch->candidates[--watch->count];
	}
}

static enum thread_sight judge_candidates(struct flush_watch *watch, uint64_t now_ns)
{
	enum thread_sight least = THREAD_IDLE;
	for (size_t i = 0; i < watch->count; i++)
		least = min_u64(least, thread_watch_judge(&watch->candidates[i].thread, now_ns));
	return least;
}

static char state_of_main_thread(uint32_t pid)
{
	struct thread_watch thread;
	thread_watch_init(&thread, pid, pid);
	thread.place_is_hidden = true;
	thread_watch_look(&thread, 0);
	thread_watch_deinit(&thread);
	return thread.state;
}

static uint64_t settle_without_thread(struct flush_watch *watch, bool begun, uint64_t last_event_ns,
				      uint64_t now_ns)
{
	if (watch->options.pid) {
		char state = state_of_main_thread(watch->options.pid);
		watch->halted = state == 'T' || state == 't';
		// A suspended runtime runs nothing, and sends no header until it is resumed.
		if (!begun)
			return watch->options.may_be_suspended && state == 'S' ? now_ns - MARGIN_NS
									       : 0;
		if (watch->halted || watch->searches < MAX_SEARCHES)
			return 0;
	}
	return now_ns > last_event_ns + UNSEEN_MARGIN_NS ? now_ns - UNSEEN_MARGIN_NS : 0;
}

static bool is_still_idle(struct flush_watch *watch, uint64_t last_event_ns)
{
	uint64_t now_ns = clock_now_ns();
	if (!stillness_holds(&watch->stillness, watch->options.pid) || !watch->was_idle ||
	    last_event_ns > watch->looked_ns)
		return false;
	for (size_t i = 0; i < watch->count; i++)
		watch->candidates[i].restless_since_ns = now_ns;
	watch->looked_ns = now_ns;
	watch->settled_ns = now_ns - MARGIN_NS;
	return true;
}

uint64_t flush_watch_look(struct flush_watch *watch, int socket_fd, bool begun,
			  uint64_t last_event_ns)
{
	if (is_still_idle(watch, last_event_ns))
		return watch->settled_ns;
	// Threads name themselves only once they run, so the first look may mislead.
	if (watch->options.pid && begun && !watch->count && !watch->halted &&
	    watch->searches < MAX_SEARCHES && watch->searches++)
		search(watch);
	uint64_t now_ns = clock_now_ns(), settled_ns = 0;
	look_at_candidates(watch, last_event_ns, now_ns);
	// After the look at the threads: one that slept in a write would have left the socket full.
	int unread = 0;
	watch->was_drained = ioctl(socket_fd, FIONREAD, &unread) == 0 && !unread;
	watch->looked_ns = now_ns;
	watch->halted = watch->was_idle = false;
	if (!watch->was_drained)
		return watch->settled_ns;
	if (watch->count) {
		enum thread_sight sight = judge_candidates(watch, now_ns);
		watch->halted = sight == THREAD_HALTED;
		watch->was_idle = sight == THREAD_IDLE;
		settled_ns = watch->was_idle ? now_ns - MARGIN_NS : 0;
	} else {
		settled_ns = settle_without_thread(watch, begun, last_event_ns, now_ns);
	}
	return watch->settled_ns = max_u64(watch->settled_ns, settled_ns);
}
