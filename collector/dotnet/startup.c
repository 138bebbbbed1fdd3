#include "collector/dotnet/startup.h"

#include <strings.h>

#include "collector/dotnet/counters.h"
#include "collector/platform/clock.h"
#include "collector/platform/procfs.h"

// A starting program loads or compiles code all the time.
#define QUIET_NS (500 * NS_PER_MS)

bool startup_is_endangered_by(const struct provider_list *providers)
{
	array_for_each(provider, providers)
		if (strcasecmp(provider->name, PROVIDER_METRICS) == 0 ||
		    strcasestr(provider->arguments ?: "", COUNTERS_INTERVAL_KEY))
			return true;
	return false;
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
