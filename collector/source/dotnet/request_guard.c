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
	bool core_library, hosting, entity_framework, driver;
};

static void note_assembly(void *context, const struct procfs_mapping *mapping)
{
	struct assemblies *found = context;
	const char *path = mapping->path;
	found->core_library |= strstr(path, "/System.Private.CoreLib.dll") != NULL;
	found->hosting |= strstr(path, "/" PROVIDER_HOSTING ".dll") != NULL;
	found->entity_framework |= strstr(path, "/Microsoft.EntityFrameworkCore.dll") != NULL;
	found->driver |=
		strstr(path, "/Npgsql.dll") || strstr(path, "/Microsoft.Data.SqlClient.dll");
}

// A report follows requests unasked, so it takes no more than its findings need.
static void keep_what_is_needed(uint32_t pid, struct provider_list *providers)
{
	struct assemblies found = { 0 };
	struct process_stat stat;
	// A single-file program shows none of its assemblies.
	if (procfs_mappings(pid, note_assembly, &found) && found.core_library && !found.hosting &&
	    procfs_stat(pid, &stat) &&
	    procfs_start_ns(stat.start_ticks) + STARTED_NS < clock_now_ns())
		providers_deinit(providers);
	if (!found.entity_framework || found.driver)
		providers_remove(providers, PROVIDER_DIAGNOSTIC_SOURCE);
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

// A process has one spec for this source, and the last to be set replaces it for good.
static void leave_spec_alone(const struct runtime *runtime, struct provider_list *providers,
			     const char *who)
{
	providers_remove(providers, PROVIDER_DIAGNOSTIC_SOURCE);
	log_info("%s may be using DiagnosticSource in pid %" PRIu32 ", so its requests get no "
		 "status, trace id or EF Core commands",
		 who, runtime->pid);
}

void request_guard_apply(const struct runtime *runtime, struct provider_list *providers)
{
	const struct recording_config *config = runtime->source->config;
	if (providers->count && config->requests_if_served)
		keep_what_is_needed(runtime->endpoint->pid, providers);
	if (config->no_diagnostic_source)
		providers_remove(providers, PROVIDER_DIAGNOSTIC_SOURCE);
	if (providers_find(providers, PROVIDER_DIAGNOSTIC_SOURCE) && may_have_another_tool(runtime))
		leave_spec_alone(runtime, providers, "another tool");
}

// An EventListener overrides these, and so they have been compiled.
void request_guard_note_method(struct runtime *runtime, struct span name)
{
	static const char *const signs[] = { ".OnEventSourceCreated(", ".OnEventWritten(" };
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (name.size && memmem(name.data, name.size, signs[i], strlen(signs[i])) &&
		    !span_starts_with(name, "System.Diagnostics."))
			runtime->has_listener = true;
}

void request_guard_apply_late(const struct runtime *runtime, struct provider_list *providers,
			      bool methods_known)
{
	if (providers_find(providers, PROVIDER_DIAGNOSTIC_SOURCE) &&
	    (runtime->has_listener || !methods_known))
		leave_spec_alone(runtime, providers, "an EventListener");
}
