#include "collector/dotnet/startup.h"

#include <inttypes.h>
#include <strings.h>

#include "collector/dotnet/counters.h"
#include "collector/platform/clock.h"
#include "collector/platform/log.h"
#include "collector/platform/procfs.h"

// A starting program loads or compiles code all the time.
#define QUIET_NS (500 * NS_PER_MS)

static bool asks_for_counters(const struct provider *provider)
{
	return strcasecmp(provider->name, PROVIDER_METRICS) == 0 ||
	       strcasestr(provider->arguments ?: "", COUNTERS_INTERVAL_KEY);
}

bool startup_is_endangered_by(const struct provider_list *providers)
{
	array_for_each(provider, providers)
		if (asks_for_counters(provider))
			return true;
	return false;
}

void startup_set_aside(struct provider_list *providers, struct provider_list *aside)
{
	size_t kept = 0;
	array_for_each(provider, providers) {
		if (asks_for_counters(provider))
			*array_add(aside) = *provider;
		else
			providers->items[kept++] = *provider;
	}
	providers->count = kept;
}

void startup_explain_wait(uint32_t pid)
{
	log_info("pid %" PRIu32 " may still be starting; its counters are turned on after that, "
		 "since they could deadlock it now",
		 pid);
}

bool startup_is_over(struct startup_watch *watch)
{
	struct process_stat stat;
	struct task_status status;
	if (!procfs_stat(watch->pid, &stat) || stat.dead || !procfs_status(watch->pid, &status))
		return true;
	uint64_t now_ns = clock_now_ns();
	if (!watch->grown_ns || status.library_bytes != watch->code_bytes)
		watch->grown_ns = now_ns;
	watch->code_bytes = status.library_bytes;
	return now_ns >= watch->grown_ns + QUIET_NS ||
	       now_ns >= procfs_start_ns(stat.start_ticks) + STARTUP_LONGEST_NS;
}
