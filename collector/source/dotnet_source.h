// The events of the targets' .NET runtimes, by streaming sessions and user_events.
#pragma once

#include "collector/dotnet/ipc.h"
#include "collector/source/source.h"

struct dotnet_source;

// Returns once the runtimes that already run are recording, or have had their time to answer.
struct error *dotnet_source_start(const struct source_context *context, struct dotnet_source **out);
struct source *dotnet_source_base(struct dotnet_source *source);

// What follows is for any thread, until the source's `finish` is called.

struct attached_runtime {
	uint32_t pid; // As in the trace: made up for a runtime outside our PID namespace.
	struct runtime_info info;
	const char *session_kinds; // A constant string, as in struct session_info.
	unsigned command; // The n of CollectTracing<n>, or 0.
};

struct attached_runtime *dotnet_source_list(struct dotnet_source *source, size_t *count);
void attached_runtimes_free(struct attached_runtime *runtimes, size_t count);

// A reference to the endpoint of an attached runtime, whichever way it is reached. Fails with the
// code ESRCH if there is none.
struct error *dotnet_source_endpoint(struct dotnet_source *source, uint32_t pid,
				     struct ipc_endpoint **out);

// Starts a further streaming session in a runtime, and blocks for the handshake. Events that the
// recording has by another session are not delivered again. The providers are copied.
struct error *dotnet_source_add_session(struct dotnet_source *source, uint32_t pid,
					const struct provider_list *providers, uint64_t *handle);
// Returns at once. A handle whose session has ended is ignored.
void dotnet_source_remove_session(struct dotnet_source *source, uint64_t handle);

// Until then, drops a process's events (everyone's, for pid 0) that these providers select by
// name, keywords, level and ids, and counts them as lost with the reason `suppressed`. It replaces
// the earlier call for that pid. The providers are copied.
void dotnet_source_suppress(struct dotnet_source *source, uint32_t pid,
			    const struct provider_list *providers, uint64_t until_ns);

// Stops the recording's own sessions in a runtime, or starts them again, as a stream. Returns at
// once. Fails with the code ESRCH if there is no such runtime.
struct error *dotnet_source_pause(struct dotnet_source *source, uint32_t pid, bool paused);
