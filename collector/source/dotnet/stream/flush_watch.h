// Tells how far a quiet stream is complete, since it sends no heartbeat.
//
// A session's thread flushes every 100 ms, and after a flush without events waits until there is
// one. If it is in that wait and the socket is empty, all events have been read. While its process
// is stopped, frozen, throttled or starved, the stream's watermark stays.
// Only the process itself can end that wait, so while none of its threads runs, no look is needed.
#pragma once

#include "collector/platform/stillness.h"
#include "collector/source/dotnet/stream/thread_watch.h"
#include "nettrace/base/map.h"

#define SERVER_THREAD_NAME ".NET EventPipe" // From .NET 8 on.
#define FLUSH_WATCH_MAX_THREADS 3

struct flush_watch_options {
	uint32_t pid; // 0 for a process that cannot be seen.
	unsigned major_version;
	bool may_be_suspended;
	unsigned earlier_sessions; // Of ours in that process.
};

struct flush_watch {
	struct flush_watch_options options;
	struct map other_threads; // Those that are known not to be the session's.
	bool starting; // The runtime had yet to make its usual threads.
	bool may_be_deferred; // It may have left the session's thread for the main thread to make.
	unsigned searches;
	size_t count;
	struct flush_thread {
		struct thread_watch thread;
		uint64_t restless_since_ns;
	} candidates[FLUSH_WATCH_MAX_THREADS];
	struct stillness stillness;
	bool was_drained;
	bool was_idle; // The session's thread, with the socket empty.
	bool halted; // The process, at the last look.
	uint64_t looked_ns, settled_ns;
};

// Call it before the session is started, and once the threads of earlier sessions exist: the
// session's thread is recognised by not being among them.
void flush_watch_init(struct flush_watch *watch, const struct flush_watch_options *options);
void flush_watch_deinit(struct flush_watch *watch);
// Takes a look, and returns a time before which all events have been read from the socket, or 0.
// `begun` says whether the stream's header has come, and `last_event_ns` when an event last did.
uint64_t flush_watch_look(struct flush_watch *watch, int socket_fd, bool begun,
			  uint64_t last_event_ns);
