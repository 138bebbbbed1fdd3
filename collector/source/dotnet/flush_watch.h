// Tells how far a quiet stream is complete, since it sends no heartbeat.
//
// A session's thread flushes, waits for an event if there was none, and sleeps for 100 ms. So if
// it is asleep at one look, and again at a look more than 100 ms later with the socket empty, all
// events from before the first have been read. While its process is stopped, frozen, throttled or
// starved it is not found asleep, and the stream's watermark stays.
#pragma once

#include "nettrace/map.h"

#define FLUSH_WATCH_INTERVAL_NS (110 * NS_PER_MS)
#define SERVER_THREAD_NAME ".NET EventPipe" // From .NET 8 on.
#define FLUSH_WATCH_MAX_THREADS 3

struct flush_watch {
	uint32_t pid; // 0 for a process that cannot be seen.
	unsigned major_version;
	bool may_be_suspended;
	struct map older_threads; // Until the session's own is found.
	unsigned searches;
	size_t count;
	struct watched_thread {
		int stat_fd, wchan_fd;
	} threads[FLUSH_WATCH_MAX_THREADS];
	uint64_t rested_ns, settled_ns;
};

// Call it before the session is started: its thread is known by being new.
void flush_watch_init(struct flush_watch *watch, uint32_t pid, unsigned major_version,
		      bool may_be_suspended);
void flush_watch_deinit(struct flush_watch *watch);
// Takes a look, and returns a time before which all events have been read from the socket, or 0.
// `begun` says whether the stream's header has come.
uint64_t flush_watch_look(struct flush_watch *watch, int socket_fd, bool begun);
