#include "collector/clr/keywords.h"

#include <strings.h>

static const struct {
	const char *name;
	unsigned bit;
} keywords[] = {
	{ "gc", 0 },
	{ "gchandle", 1 },
	{ "fusion", 2 },
	{ "assemblyloader", 2 },
	{ "loader", 3 },
	{ "jit", 4 },
	{ "ngen", 5 },
	{ "startenumeration", 6 },
	{ "endenumeration", 7 },
	{ "security", 10 },
	{ "appdomainresourcemanagement", 11 },
	{ "jittracing", 12 },
	{ "interop", 13 },
	{ "contention", 14 },
	{ "exception", 15 },
	{ "threading", 16 },
	{ "jittedmethodiltonativemap", 17 },
	{ "overrideandsuppressngenevents", 18 },
	{ "type", 19 },
	{ "gcheapdump", 20 },
	{ "gcsampledobjectallocationhigh", 21 },
	{ "gcheapsurvivalandmovement", 22 },
	{ "gcheapcollect", 23 },
	{ "managedheapcollect", 23 },
	{ "managedheadcollect", 23 }, // Spelt so in dotnet-trace.
	{ "gcheapandtypenames", 24 },
	{ "gcsampledobjectallocationlow", 25 },
	{ "perftrack", 29 },
	{ "stack", 30 },
	{ "threadtransfer", 31 },
	{ "debugger", 32 },
	{ "monitoring", 33 },
	{ "codesymbols", 34 },
	{ "eventsource", 35 },
	{ "compilation", 36 },
	{ "compilationdiagnostic", 37 },
	{ "methoddiagnostic", 38 },
	{ "typediagnostic", 39 },
	{ "jitinstrumentationdata", 40 },
	{ "profiler", 41 },
	{ "waithandle", 42 },
	{ "allocationsampling", 43 },
};

uint64_t clr_keyword_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (strcasecmp(keywords[i].name, name) == 0)
			return UINT64_C(1) << keywords[i].bit;
	return 0;
}
