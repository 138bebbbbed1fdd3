// The events of the targets' .NET runtimes, by streaming sessions and user_events.
#pragma once

#include "collector/clr/frequent_events.h"
#include "collector/diagnostics/ipc.h"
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

// Turns further providers on in a runtime, and waits until they are, or `cancel` is set. Counters
// wait for the program's start, and all for a halted process to run. Events that the recording has
// by another session are not delivered again. The providers are copied, here and below.
struct error *dotnet_source_add_session(struct dotnet_source *source, uint32_t pid,
					const struct provider_list *providers,
					const _Atomic bool *cancel, uint64_t *handle);
// Returns at once, as do all that follow. A handle whose session has ended is ignored.
void dotnet_source_remove_session(struct dotnet_source *source, uint64_t handle);

// Keeps these on in a runtime, in place of those of the last call, and tries again after failures.
// Counters begin some seconds later. A runtime that is attached anew has to be told again.
void dotnet_source_subscribe(struct dotnet_source *source, uint32_t pid,
			     const struct provider_list *events,
			     const struct provider_list *counters);
// Starts the subscribed counters afresh.
void dotnet_source_renew_counters(struct dotnet_source *source, uint32_t pid);

// What a runtime has sent of the kinds of frequent_events.h. It is known long before the merge is.
struct frequent_reading {
	uint32_t pid;
	unsigned major_version;
	struct {
		uint64_t events, stacks, frames; // So far.
		enum detail_level level;
		double sampled_rate; // A second, under DETAIL_SAMPLED; negative before the first
				     // turn.
	} kinds[FREQUENT_KINDS];
};

// The visitor must not call into the source.
void dotnet_source_read_frequent(struct dotnet_source *source,
				 void (*visit)(void *context,
					       const struct frequent_reading *reading),
				 void *context);
// Records less of such a kind, or all again. Its short sessions come once in `period_ns`.
// The trace tells when that takes effect.
void dotnet_source_set_detail(struct dotnet_source *source, uint32_t pid,
			      enum detail_subject subject, enum detail_level level,
			      uint64_t period_ns);

// Drops a process's events that these providers select by name, keywords, level and ids, and
// counts them as lost with the reason `suppressed`. With no providers, it stops the recording's
// own sessions there; they start again as streams. Calls add up: each lasts until one with the same
// providers and `disabled` false takes it back. Fails with the code ESRCH without such a runtime.
struct error *dotnet_source_disable(struct dotnet_source *source, uint32_t pid,
				    const struct provider_list *providers, bool disabled);
