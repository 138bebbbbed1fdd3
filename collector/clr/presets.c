#include <strings.h>

#include "collector/clr/keywords.h"
#include "collector/clr/providers.h"
#include "collector/record/schema.h"

#define CONNECTION_PROPERTIES                                                          \
	"Command.Connection.ServerVersion;Command.CommandTimeout;Command.CommandType;" \
	"Command.Connection.ConnectionString;Command.Connection.Database;"             \
	"Command.Connection.DataSource;Command.Connection.PacketSize\r\n"
#define SQL_CLIENT "SqlClientDiagnosticListener/System.Data.SqlClient."
#define ENTITY_FRAMEWORK \
	"Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command."
// The events and properties that viewers expect of dotnet-trace's profile of the same name.
#define DATABASE_ARGUMENTS                                                                     \
	"FilterAndPayloadSpecs=\"" SQL_CLIENT "WriteCommandBefore@Activity1Start:-"            \
	"Command;Command.CommandText;ConnectionId;Operation;" CONNECTION_PROPERTIES SQL_CLIENT \
	"WriteCommandAfter@Activity1Stop:\r\n" ENTITY_FRAMEWORK                                \
	"CommandExecuting@Activity2Start:-"                                                    \
	"Command.CommandText;Command;ConnectionId;IsAsync;Command.Connection."                 \
	"ClientConnectionId;" CONNECTION_PROPERTIES ENTITY_FRAMEWORK                           \
	"CommandExecuted@Activity2Stop:\""

static const struct profile {
	const char *name;
	struct {
		const char *name;
		uint64_t keywords;
		uint32_t level;
		const char *arguments;
	} providers[2];
	bool cpu_sampling, sched, thread_time;
} profiles[] = {
	{ "dotnet-common", .providers = { { PROVIDER_CLR, CLR_COMMON_KEYWORDS, 4, NULL } } },
	{ "gc-collect",
	  .providers = { { PROVIDER_CLR, 0x1, 4, NULL }, { PROVIDER_CLR_PRIVATE, 0x1, 4, NULL } } },
	{ "gc-verbose", .providers = { { PROVIDER_CLR, 0x8003, 5, NULL } } },
	{ "database", .providers = { { "System.Threading.Tasks.TplEventSource", 0x80, 4, NULL },
				     { "Microsoft-Diagnostics-DiagnosticSource", 0x3, 5,
				       DATABASE_ARGUMENTS } } },
	{ "dotnet-sampled-thread-time",
	  .providers = { { PROVIDER_SAMPLE_PROFILER, 0xf00000000000, 4, NULL } } },
	{ "cpu-sampling", .cpu_sampling = true },
	{ "sched", .sched = true },
	{ "thread-time", .sched = true, .thread_time = true },
};

static void profile_apply(struct recording_config *config, const struct profile *profile)
{
	for (size_t i = 0; i < ARRAY_SIZE(profile->providers) && profile->providers[i].name; i++) {
		__auto_type provider = &profile->providers[i];
		providers_add(&config->providers, provider->name, provider->keywords,
			      provider->level, provider->arguments);
	}
	config->cpu_sampling |= profile->cpu_sampling;
	config->sched |= profile->sched;
	config->thread_time |= profile->thread_time;
}

static struct error *unknown_profile(const char *name)
{
	scoped_buffer struct buffer known = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++)
		buffer_printf(&known, "%s%s", i ? ", " : "", profiles[i].name);
	return error_usage("'%s' is not a profile; there are %s", name, buffer_text(&known));
}

struct error *profiles_apply(struct recording_config *config, const char *names)
{
	scoped_free char *copy = must_strdup(names);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ",");
		name += strspn(name, " ");
		size_t i = 0;
		while (i < ARRAY_SIZE(profiles) && strcasecmp(profiles[i].name, name) != 0)
			i++;
		if (i == ARRAY_SIZE(profiles))
			return unknown_profile(name);
		profile_apply(config, &profiles[i]);
	}
	return NULL;
}
