#include "collector/source/dotnet/request_guard.h"

#include <inttypes.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"
#include "collector/diagnostics/ports/launch_port.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/source/dotnet/stream/flush_watch.h"

// A younger process may have yet to load ASP.NET Core.
#define STARTED_NS (5 * NS_PER_S)

struct assemblies {
	bool core_library, hosting;
};

static void note_assembly(void *context, const struct procfs_mapping *mapping)
{
	struct assemblies *found = context;
	found->core_library |= strstr(mapping->path, "/System.Private.CoreLib.dll") != NULL;
	found->hosting |= strstr(mapping->path, "/" PROVIDER_HOSTING ".dll") != NULL;
}

// A single-file program shows none of its assemblies.
static bool serves_nothing(uint32_t pid)
{
	struct assemblies found = { 0 };
	struct process_stat stat;
	return procfs_stat(pid, &stat) &&
	       procfs_start_ns(stat.start_ticks) + STARTED_NS < clock_now_ns() &&
	       procfs_mappings(pid, note_assembly, &found) && found.core_library && !found.hosting;
}

// One of these threads answers requests, and each session has another.
static bool may_have_another_tool(const struct runtime *runtime)
{
	uint32_t pid = runtime->endpoint->pid;
	struct id_list tids = { 0 };
	bool alone = pid && procfs_threads_named(pid, SERVER_THREAD_NAME, &tids) && tids.count <= 1;
	array_deinit(&tids);
	scoped_free char *ports = alone ? procfs_environment_value(pid, PORTS_VARIABLE) : NULL;
	bool by_our_port = runtime->arrival == BY_PORT || runtime->arrival == BY_LAUNCH_PORT;
	return !alone || (ports && *ports && (!by_our_port || strchr(ports, ';')));
}

void request_guard_apply(const struct runtime *runtime, struct provider_list *providers)
{
	if (providers->count && runtime->source->config->requests_if_served &&
	    serves_nothing(runtime->endpoint->pid))
		providers_deinit(providers);
	if (runtime->source->config->no_diagnostic_source)
		providers_remove(providers, PROVIDER_DIAGNOSTIC_SOURCE);
	// A process has one spec for this source, and the last to be set replaces it for good.
	if (!providers_find(providers, PROVIDER_DIAGNOSTIC_SOURCE) ||
	    !may_have_another_tool(runtime))
		return;
	providers_remove(providers, PROVIDER_DIAGNOSTIC_SOURCE);
	if (!runtime->source->config->requests_if_served)
		log_info("another tool may be using DiagnosticSource in pid %" PRIu32 ", so its "
			 "requests get no status, trace id or EF Core commands",
			 runtime->pid);
}
