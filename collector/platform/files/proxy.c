#include "collector/platform/files/proxy.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "collector/base/lock.h"
#include "collector/base/log.h"
#include "collector/base/memory.h"
#include "collector/platform/files/proxy_process.h"
#include "collector/platform/procfs.h"

#define DEFAULT_PATIENCE_NS (500 * NS_PER_MS)
#define PATIENCE_SHARE 10
#define SLICE_MS 10
#define SLICE_NS (SLICE_MS * NS_PER_MS)
// After a timeout, a place is left alone for this long even if it answers sooner.
#define REST_NS (PATIENCE_SHARE * SLICE_NS)
#define LONGEST_WAIT_NS (10 * NS_PER_S) // For a proxy that is starting, or is never blocked.
#define PREPARED_PROXIES 2
#define MAX_IDLE_PROXIES 4
#define WARN_AFTER_NS (400 * NS_PER_MS)
#define WARNING_INTERVAL_NS (60 * NS_PER_S)

struct proxy {
	pid_t pid;
	int fd;
	bool ready;
	// Of the request that was given up.
	uint64_t place, asked_ns, rest_until_ns;
	bool answered, warned;
};

static struct {
	pthread_mutex_t lock;
	bool allowed, ends_at_exit, said_failure;
	ARRAY(struct proxy) idle, stuck;
	size_t peers; // Beyond the first: see file_proxies_expect.
	uint64_t next_warning_ns, cpu_ns;
} pool = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local struct {
	uint64_t patience_ns, used_ns, counted_ns;
	uint64_t timeouts;
} caller = { .patience_ns = DEFAULT_PATIENCE_NS };

void file_proxies_allow(void)
{
	pool.allowed = true;
}

void file_proxies_expect(unsigned threads)
{
	SCOPED_LOCK(&pool.lock);
	pool.peers = max_u64(pool.peers, threads - 1);
}

// Each of the peers may leave a proxy behind at the same place.
static size_t most_stuck(void)
{
	return FILE_MAX_AVOIDED * (1 + pool.peers);
}

void file_proxy_set_patience(uint64_t patience_ns)
{
	caller.patience_ns = patience_ns;
}

uint64_t file_proxy_timeouts(void)
{
	return caller.timeouts;
}

uint64_t cpu_ns_with_file_proxies(void)
{
	uint64_t own_ns = clock_process_cpu_ns(0);
	SCOPED_LOCK(&pool.lock);
	return own_ns + pool.cpu_ns;
}

static uint64_t patience_left_ns(uint64_t now_ns)
{
	caller.used_ns = sub_or_zero(min_u64(caller.used_ns, caller.patience_ns),
				     (now_ns - caller.counted_ns) / PATIENCE_SHARE);
	caller.counted_ns = now_ns;
	return max_u64(caller.patience_ns - caller.used_ns, SLICE_NS);
}

// If we inherited an ignored SIGCHLD, a dead proxy's pid may have been reused by now.
static void kill_proxy(const struct proxy *proxy)
{
	if (waitpid(proxy->pid, NULL, WNOHANG) == 0)
		kill(proxy->pid, SIGKILL);
}

// Waits for its end, so the proxy must be idle or dead.
static void end_proxy(struct proxy *proxy)
{
	close_fd(&proxy->fd);
	kill_proxy(proxy);
	TEMP_FAILURE_RETRY(waitpid(proxy->pid, NULL, 0));
}

// A proxy that waits for FUSE survives SIGKILL, but has none of our memory or rings.
static void end_all(void)
{
	SCOPED_LOCK(&pool.lock);
	for (size_t i = 0; i < pool.stuck.count; i++)
		kill_proxy(&pool.stuck.items[i]);
	while (pool.idle.count)
		end_proxy(&pool.idle.items[--pool.idle.count]);
}

static bool start_proxy(struct proxy *proxy)
{
	*proxy = (struct proxy){ .fd = -1 };
	int code = file_proxy_spawn(&proxy->pid, &proxy->fd);
	SCOPED_LOCK(&pool.lock);
	if (code && !pool.said_failure)
		log_warning("a mount that hangs could stop the collector: starting %s: %s",
			    FILE_PROXY_NAME, strerror(code));
	pool.said_failure |= code != 0;
	if (!code && !pool.ends_at_exit)
		pool.ends_at_exit = atexit(end_all) == 0;
	return !code;
}

static void put_back(struct proxy *proxy)
{
	if (pool.idle.count < MAX_IDLE_PROXIES + pool.peers)
		*array_add(&pool.idle) = *proxy;
	else
		end_proxy(proxy);
}

void file_proxies_prepare(void)
{
	pthread_mutex_lock(&pool.lock);
	size_t count = pool.allowed ? pool.idle.count : PREPARED_PROXIES;
	pthread_mutex_unlock(&pool.lock);
	for (struct proxy proxy; count < PREPARED_PROXIES && start_proxy(&proxy); count++) {
		SCOPED_LOCK(&pool.lock);
		put_back(&proxy);
	}
}

static void warn_if_due(struct proxy *stuck, uint64_t now_ns)
{
	if (stuck->warned || stuck->answered || now_ns < stuck->asked_ns + WARN_AFTER_NS ||
	    now_ns < pool.next_warning_ns)
		return;
	stuck->warned = true;
	pool.next_warning_ns = now_ns + WARNING_INTERVAL_NS;
	if (place_pid(stuck->place))
		log_warning("the memory of pid %u does not answer; until it does, its stacks are "
			    "cut and its names are missing",
			    place_pid(stuck->place));
	else
		log_warning("a file system does not answer; until it does, its code has no names "
			    "and sockets in it are not reached (%s, pid %d, waits for it)",
			    FILE_PROXY_NAME, stuck->pid);
}

// Throws away what has come since the request was given up. False if the proxy has died.
static bool look_for_answer(struct proxy *stuck)
{
	while (!stuck->answered) {
		struct file_note note;
		if (!file_note_receive(stuck->fd, &note, NULL, 0))
			return errno == EAGAIN;
		close_fd(&note.reply.fd);
		stuck->answered = note.kind == NOTE_REPLY;
		stuck->place = note.kind == NOTE_PLACE ? note.place : stuck->place;
	}
	return true;
}

static void tend_stuck(uint64_t now_ns)
{
	for (size_t i = pool.stuck.count; i--;) {
		struct proxy *stuck = &pool.stuck.items[i];
		bool lives = look_for_answer(stuck);
		warn_if_due(stuck, now_ns);
		if (lives && !(stuck->answered && now_ns >= stuck->rest_until_ns))
			continue;
		(lives ? put_back : end_proxy)(stuck);
		*stuck = pool.stuck.items[--pool.stuck.count];
	}
}

// False if that makes too many.
static bool avoid(struct file_request *request, uint64_t place)
{
	for (size_t i = 0; i < request->avoided_count; i++)
		if (request->avoided[i] == place)
			return true;
	request->avoided[request->avoided_count++] = place;
	return request->avoided_count < FILE_MAX_AVOIDED;
}

// False if the request's place hangs, or too many do. Leaves `proxy` alone if none is idle.
static bool admit(struct file_request *request, uint64_t patience_ns, struct proxy *proxy)
{
	SCOPED_LOCK(&pool.lock);
	uint64_t now_ns = clock_now_ns();
	tend_stuck(now_ns);
	request->avoided_count = 0;
	array_for_each(stuck, &pool.stuck) {
		// Another thread gave up on it sooner than we would, so it is still worth a try.
		if (now_ns - stuck->asked_ns < patience_ns)
			continue;
		if (stuck->place == request->place || !avoid(request, stuck->place))
			return false;
	}
	if (pool.stuck.count == most_stuck())
		return false;
	if (pool.idle.count)
		*proxy = pool.idle.items[--pool.idle.count];
	return true;
}

static void give_up(struct proxy *proxy)
{
	SCOPED_LOCK(&pool.lock);
	uint64_t now_ns = clock_now_ns();
	proxy->rest_until_ns = now_ns + REST_NS;
	proxy->answered = proxy->warned = false;
	warn_if_due(proxy, now_ns);
	if (pool.stuck.count < most_stuck()) {
		*array_add(&pool.stuck) = *proxy;
	} else {
		kill_proxy(proxy);
		close_fd(&proxy->fd);
	}
}

static bool is_blocked(const struct proxy *proxy)
{
	struct process_stat stat;
	return proxy->ready && (!procfs_stat((uint32_t)proxy->pid, &stat) || stat.state != 'R');
}

// Returns 0, ETIMEDOUT, or another code if the proxy has died.
static int await_reply(struct proxy *proxy, uint64_t patience_ns, struct file_note *note,
		       void *data, size_t size)
{
	struct pollfd answer = { .fd = proxy->fd, .events = POLLIN };
	for (uint64_t blocked_ns = 0;;) {
		bool blocked = poll(&answer, 1, SLICE_MS) == 0 && is_blocked(proxy);
		if (file_note_receive(proxy->fd, note, data, size)) {
			if (note->kind == NOTE_REPLY)
				return 0;
			proxy->ready = true;
			proxy->place = note->kind == NOTE_PLACE ? note->place : proxy->place;
			continue;
		}
		if (errno != EAGAIN)
			return errno;
		blocked_ns += blocked * SLICE_NS;
		caller.used_ns += blocked * SLICE_NS;
		if (blocked_ns >= patience_ns || clock_now_ns() > proxy->asked_ns + LONGEST_WAIT_NS)
			return ETIMEDOUT;
	}
}

static struct file_reply timed_out(void)
{
	caller.timeouts++;
	return (struct file_reply){ .error = ETIMEDOUT, .fd = -1 };
}

struct file_reply file_proxy_run(struct file_request *request, int fd, void *data)
{
	// An idle proxy may have been killed, which shows only now.
	for (int tries = 0; pool.allowed && tries <= MAX_IDLE_PROXIES; tries++) {
		uint64_t patience_ns = patience_left_ns(clock_now_ns());
		struct proxy proxy = { .fd = -1 };
		if (!admit(request, patience_ns, &proxy))
			return timed_out();
		if (proxy.fd < 0 && !start_proxy(&proxy))
			break;
		proxy.place = request->place;
		proxy.asked_ns = clock_now_ns();
		struct file_note note = { .reply.fd = -1 };
		int code = file_request_send(proxy.fd, request, fd)
				   ? await_reply(&proxy, patience_ns, &note, data, request->size)
				   : errno;
		if (code == ETIMEDOUT) {
			give_up(&proxy);
			return timed_out();
		}
		if (code) {
			end_proxy(&proxy);
			continue;
		}
		SCOPED_LOCK(&pool.lock);
		pool.cpu_ns += note.cpu_ns;
		put_back(&proxy);
		return note.reply.error == ETIMEDOUT ? timed_out() : note.reply;
	}
	return file_request_run(request, fd, data, NULL);
}
