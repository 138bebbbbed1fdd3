#include <strings.h>

#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"
#include "collector/record/schema.h"

#define CONNECTION_PROPERTIES                                                          \
	"Command.Connection.ServerVersion;Command.CommandTimeout;Command.CommandType;" \
	"Command.Connection.ConnectionString;Command.Connection.Database;"             \
	"Command.Connection.DataSource;Command.Connection.PacketSize\r\n"
#define SQL_CLIENT "SqlClientDiagnosticListener/System.Data.SqlClient."
#define ENTITY_FRAMEWORK \
	"Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command."
// The events and properties that viewers expect of dotnet-trace's preset of the same name.
#define DATABASE_ARGUMENTS                                                                     \
	"FilterAndPayloadSpecs=\"" SQL_CLIENT "WriteCommandBefore@Activity1Start:-"            \
	"Command;Command.CommandText;ConnectionId;Operation;" CONNECTION_PROPERTIES SQL_CLIENT \
	"WriteCommandAfter@Activity1Stop:\r\n" ENTITY_FRAMEWORK                                \
	"CommandExecuting@Activity2Start:-"                                                    \
	"Command.CommandText;Command;ConnectionId;IsAsync;Command.Connection."                 \
	"ClientConnectionId;" CONNECTION_PROPERTIES ENTITY_FRAMEWORK                           \
	"CommandExecuted@Activity2Stop:\""

static const struct preset {
	const char *name, *summary;
	struct {
		const char *name;
		uint64_t keywords;
		uint32_t level;
		const char *arguments;
	} providers[2];
	bool cpu_sampling, sched, thread_time, long_waits, thread_stacks, page_faults;
	enum request_detail requests;
	bool memory, page_touches;
} presets[] = {
	{ "dotnet-common", "GC, loader, JIT, exception and threading events",
	  .providers = { { PROVIDER_CLR, CLR_COMMON_KEYWORDS, 4, NULL } } },
	{ "gc-collect", "Collections, at very little cost",
	  .providers = { { PROVIDER_CLR, 0x1, 4, NULL }, { PROVIDER_CLR_PRIVATE, 0x1, 4, NULL } } },
	{ "gc-verbose", "Collections in detail, and sampled allocations",
	  .providers = { { PROVIDER_CLR, 0x8003, 5, NULL } } },
	{ "exceptions", "Each throw, with its stack",
	  .providers = { { PROVIDER_CLR, KEYWORD_EXCEPTION, 4, NULL } } },
	{ "jit", "Each method that is compiled",
	  .providers = { { PROVIDER_CLR, KEYWORD_JIT, 4, NULL } } },
	{ "contention", "Waits for `lock` and Monitor, with their stacks",
	  .providers = { { PROVIDER_CLR, KEYWORD_CONTENTION, 4, NULL } } },
	{ "allocations", "A sample of allocations, with types and stacks",
	  .providers = { { PROVIDER_CLR, KEYWORD_ALLOCATION_SAMPLING, 4, NULL } } },
	{ "database", "SqlClient and Entity Framework commands",
	  .providers = { { PROVIDER_TASKS, 0x80, 4, NULL },
			 { PROVIDER_DIAGNOSTIC_SOURCE, 0x3, 5, DATABASE_ARGUMENTS } } },
	{ "requests", "All that `braid requests` needs, from the runtime and the kernel",
	  .providers = { { PROVIDER_CLR, KEYWORD_GC | KEYWORD_CONTENTION, 4, NULL } },
	  .cpu_sampling = true, .sched = true, .thread_time = true, .thread_stacks = true,
	  .requests = REQUESTS_EXPLAINED },
	{ "request-watch", "Requests, their threads and their outgoing calls, at less cost",
	  .requests = REQUESTS_WATCHED },
	{ "dotnet-sampled-thread-time",
	  "The runtime's own sampler, which suspends the process for each sample",
	  .providers = { { PROVIDER_SAMPLE_PROFILER, 0xf00000000000, 4, NULL } } },
	{ "cpu-sampling", "CPU samples from the kernel, with whole stacks", .cpu_sampling = true },
	{ "sched", "Context switches and wake-ups", .sched = true },
	{ "thread-time", "Context switches, and the stack of each wait from --min-wait up",
	  .sched = true, .thread_time = true },
	{ "long-waits", "Context switches, and the stacks of long waits", .sched = true,
	  .long_waits = true },
	{ "thread-stacks", "Every thread's stack, at the start and at the end",
	  .thread_stacks = true },
	{ "page-faults", "A sample of page faults, with their stacks", .page_faults = true },
	{ "memory", "Who owns the resident memory, and what limits it", .memory = true },
	{ "memory-growth", "The same, collections, and the stacks that touch new memory",
	  .providers = { { PROVIDER_CLR, KEYWORD_GC, 4, NULL } }, .memory = true,
	  .page_touches = true },
};

static void preset_apply(struct recording_config *config, const struct preset *preset)
{
	for (size_t i = 0; i < ARRAY_SIZE(preset->providers) && preset->providers[i].name; i++) {
		__auto_type provider = &preset->providers[i];
		providers_add(&config->providers, provider->name, provider->keywords,
			      provider->level, provider->arguments);
	}
	request_providers_add(&config->providers, preset->requests);
	config->requests |= preset->requests == REQUESTS_EXPLAINED;
	config->cpu_sampling |= preset->cpu_sampling;
	config->sched |= preset->sched;
	config->thread_time |= preset->thread_time;
	config->long_waits |= preset->long_waits;
	config->thread_stacks |= preset->thread_stacks;
	config->page_faults |= preset->page_faults;
	config->memory |= preset->memory;
	config->page_touches |= preset->page_touches;
}

static struct error *unknown_preset(const char *name)
{
	scoped_buffer struct buffer known = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
		buffer_printf(&known, "%s%s", i ? ", " : "", presets[i].name);
	return error_usage("'%s' is not a profile; there are %s", name, buffer_text(&known));
}

struct error *presets_apply(struct recording_config *config, const char *names)
{
	scoped_free char *copy = must_strdup(names);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ",");
		name += strspn(name, " +");
		size_t i = 0;
		while (i < ARRAY_SIZE(presets) && strcasecmp(presets[i].name, name) != 0)
			i++;
		if (i == ARRAY_SIZE(presets))
			return unknown_preset(name);
		preset_apply(config, &presets[i]);
	}
	return NULL;
}

struct preset_words preset_at(size_t index)
{
	if (index >= ARRAY_SIZE(presets))
		return (struct preset_words){ 0 };
	return (struct preset_words){ presets[index].name, presets[index].summary };
}
