// What to record, as the command line or the agent's configuration asked for it.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

struct provider {
	char *name;
	uint64_t keywords;
	uint32_t level;
	char *arguments; // "k=v;k=v", or NULL.
	bool allow_listed; // Whether `ids` are the only ones wanted, or the only ones not wanted.
	ARRAY(uint32_t) ids;
	// It is on only so that requests can be followed: without stacks, and with texts redacted.
	bool for_requests;
};

struct provider_list {
	struct provider *items;
	size_t count, capacity;
};

enum session_choice {
	SESSION_AUTO,
	SESSION_USER_EVENTS,
	SESSION_STREAM,
};

enum rundown_choice {
	RUNDOWN_START,
	RUNDOWN_END,
	RUNDOWN_NONE,
};

// As users write them, in the order above, ending with NULL.
extern const char *const session_choice_names[], *const rundown_choice_names[];

struct target_spec {
	struct id_list pids;
	const char *name, *cgroup;
	bool all;
	char **command; // NULL-terminated, or NULL.
	// Runtimes that connect here become targets, if nothing above is set; else it only adds
	// a way to reach them.
	const char *port_path;
	bool port_connect; // Dial the path instead of listening on it.
	uint32_t port_max_connections;
};

// What recording may cost. With all zeros nothing is ever left out.
struct budget {
	double share; // Of one core, for all of it; 0 for no such bound.
	double storm_share; // Of a process's CPU time, for one subject of it; 0 for no such bound.
	uint64_t kept_keywords; // The runtime's events that were asked for by name.
};

static inline bool budget_is_on(const struct budget *budget)
{
	return budget->share > 0 || budget->storm_share > 0;
}

// "2", "0.5%" or "off". It takes the place of any default.
struct error *budget_parse(struct budget *budget, const char *text);

struct recording_config {
	struct target_spec target;

	struct provider_list providers;
	enum session_choice session;
	enum rundown_choice rundown;
	uint32_t buffer_mb; // Inside each target; 0 chooses. Cut to fit its memory limit.
	bool block_when_full;
	bool keep_suspended; // --resume-runtime false
	bool no_runtime_stacks; // Spare the runtime its own stack walk for each event.
	bool keep_literals; // Leave query strings and SQL as they are in the events of requests.
	bool no_diagnostic_source; // For requests.
	bool requests_if_served; // Follow none in a process that runs without ASP.NET Core.

	bool cpu_sampling, sched, thread_time, long_waits, thread_stacks, page_faults;
	bool requests; // That preset, which has the kernel's events beside the runtime's.
	bool long_waits_named; // Not only among the defaults, so that their lack is worth a
			       // warning.
	uint64_t look_interval_ns; // Of thread stacks between the start and the end; 0 for none.
	bool memory, page_touches;
	bool memory_in_background; // Only of .NET processes, and less often.
	uint32_t frequency_hz;
	uint64_t min_wait_ns;
	ARRAY(char *) perf_events; // "system:name"
	size_t ring_size; // Of each kernel ring; 0 chooses.
	struct budget budget;
	bool faults_in_pauses; // Waits for memory are timed only in GC pauses.
};

#define DEFAULT_PRESETS "dotnet-common,gc-collect,contention,cpu-sampling,long-waits,thread-stacks"
#define REPORT_PRESETS DEFAULT_PRESETS ",thread-time,allocations,requests,memory-growth"

// Sets the defaults: no target and no events.
void recording_config_init(struct recording_config *config);
static inline bool recording_config_has_wait_stacks(const struct recording_config *config)
{
	return config->thread_time || config->long_waits;
}
// Whether any of the kernel's presets but `sched` is on.
bool recording_config_has_stacks(const struct recording_config *config);
// Whether the first takes a kind of stack from the kernel that the second does not.
bool recording_config_has_more_stacks(const struct recording_config *config,
				      const struct recording_config *than);
