// What the parts of the .NET source share. Its threads:
//
//	the finder		finds runtimes among the targets
//	the listeners		accept those that connect to a port
//	one for each runtime	does its handshakes, so that a stopped one delays no other
//	the rundowns		a few at a time
//	the stream reader	reads all streams
//	the user_events reader	reads the kernel's rings
#pragma once

#include "collector/base/lock.h"
#include "collector/clr/method_events.h"
#include "collector/diagnostics/meter_guard.h"
#include "collector/diagnostics/ports/listener.h"
#include "collector/diagnostics/startup.h"
#include "collector/source/dotnet/candidates.h"
#include "collector/source/dotnet/frequent/frequent.h"
#include "collector/source/dotnet/source.h"
#include "collector/source/dotnet/suppressions.h"
#include "collector/source/dotnet/thread_ids.h"

#define NEVER UINT64_MAX
// Enabling a provider runs the application's callbacks, and on a busy machine that takes long.
#define HANDSHAKE_PATIENCE_NS (30 * NS_PER_S)

// The events that one session, or a stream and a user_events session together, may put into the
// trace. An event that several claims cover is taken from the first, so that none comes twice.
struct claim {
	uint64_t serial;
	uint64_t request; // The handle of the request that it serves, or 0.
	struct provider_list providers;
	bool standing; // Asked for by the configuration, not added by a rule or an action.
	bool names; // Its method and module events name the process's code.
	bool rundown; // So does a rundown at its end.
	bool gc_joins;
	bool frequent; // One of frequent.h's.
	bool window; // It goes before all others, from `from_ns` on.
	bool counts; // A window whose events stand for others.
	uint64_t from_ns, until_ns;
	unsigned sessions; // Those that have yet to end.
};

enum arrival {
	BY_OWN_SOCKET,
	BY_NAMED_SOCKET, // PATH,connect
	BY_PORT,
	BY_LAUNCH_PORT,
};

struct runtime {
	// These do not change once it is attached.
	struct dotnet_source *source;
	uint32_t pid; // Made up if endpoint->pid is 0.
	struct ipc_endpoint *endpoint;
	enum arrival arrival;
	struct port_peer peer; // If it came by a port.
	bool quiet; // An earlier attempt failed and was reported, so failures are not warned of.
	uint64_t found_ns;
	struct runtime_info info;
	int64_t clock_offset_ns;

	// Under the source's lock.
	pthread_cond_t changed;
	uint64_t awaited_until_ns; // How long dotnet_source_start waits for it.
	bool attached, leaving, executed;
	bool floods_rings; // Its user_events are to be replaced by streams.
	uint64_t pauses; // Calls that want its standing sessions stopped.
	unsigned users; // Rundown threads that use it; it is not freed before they end.
	ARRAY(struct ipc_endpoint *) waiting_ports; // Where it has to be resumed.
	ARRAY(struct stream *) streams;
	ARRAY(struct claim) claims;
	ARRAY(struct request *) requests;
	struct suppressions suppressions;
	struct map known_counters; // EventCounters that have come, by a hash of their names.
	const char *session_kinds;
	unsigned command;
	struct runtime_settings settings; // As last declared.
	struct frequent_kind frequent[FREQUENT_KINDS];

	// Its own thread's.
	bool paused;
	uint64_t settings_due_ns;
	struct user_events_session *user_events;
	uint64_t user_events_claim;
	uint64_t requests_claim; // Of a stream that has yet to start, or 0.
	struct startup_watch startup[2]; // Indexed by startup_watch.patient.
	bool had_counters, had_meters;
	bool flag_sought;
	bool has_stale_keywords; // A session that had frequent events has ended.

	_Atomic bool learns_counters;
	_Atomic bool has_listener, rundown_is_whole; // An EventListener, as its rundown shows.
	struct meter_guard meter_guard;
	struct schema_holder types;
	pthread_mutex_t methods_lock;
	struct method_events *methods;
	struct thread_ids thread_ids; // The stream reader's.
};

struct dotnet_source {
	struct source base;
	const struct source_context *context;
	const struct recording_config *config;
	struct runtime_finder *finder;
	struct stream_reader *stream_reader;
	struct user_events *user_events; // NULL if they are not used.
	struct listener *port, *launch_port;

	_Atomic uint32_t next_made_up_id;
	_Atomic uint32_t claims_version; // Grows when a claim or a suppression changes.
	_Atomic uint64_t stop_deadline_ns; // 0 until it is stopping.

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct candidates candidates;
	struct map runtimes; // By pid.
	ARRAY(struct runtime *) alive; // Includes those whose pid has been reused by another.
	uint64_t next_serial;
	ARRAY(struct rundown *) rundowns; // Those that have begun.
	bool started;
	struct error *failure;
};

// Ends the recording. Takes over the error.
static inline void dotnet_source_fail(struct dotnet_source *source, struct error *err)
{
	SCOPED_LOCK(&source->lock);
	source->failure = error_first(source->failure, err);
	source->base.failed = true;
}

// Whether an exchange failed as it does when the process has ended, or has yet to listen.
static inline bool error_means_gone(const struct error *err)
{
	return err->code == ESRCH || err->code == ENOENT || err->code == ECONNREFUSED ||
	       err->code == ECONNRESET;
}
