#include "collector/cli/habits.h"

#include <string.h>

// The first row that matches counts.
static const struct habit {
	const char *first, *second;
	char *command;
	const char *advice;
} habits[] = {
	{ "collect", .command = "record" },
	{ "collect-linux", .command = "record" },
	{ "stack", "report", .command = "stacks" },
	{ "stack", "ps", .command = "ps" },
	{ "stack", .command = "stacks" },
	{ "dump", "collect", .command = "coredump" },
	{ "dump", "ps", .command = "ps" },
	{ "dump", "analyze",
	  .advice = "`dotnet-dump analyze` and lldb read what `braid coredump` writes" },
	{ "dump", .command = "coredump" },
	{ "counters", "monitor", .command = "counters" },
	{ "counters", "ps", .command = "ps" },
	{ "counters", "collect",
	  .advice = "`braid counters TARGET --json > FILE` keeps the values" },
	{ "counters", "list",
	  .advice =
		  "`braid counters TARGET --counters NAME` shows all that a source or meter has" },
	{ "gcdump", "collect", .command = "gcdump" },
	{ "gcdump", "ps", .command = "ps" },
	{ "gcdump", "report",
	  .advice = "`braid report FILE` reads a heap dump, and `braid gcdump TARGET` takes one" },
};

struct error *habits_translate(int *argc, char ***argv)
{
	if (*argc > 1 && strcmp(**argv, "trace") == 0) {
		--*argc;
		++*argv;
	}
	char **words = *argv;
	for (const struct habit *habit = habits; habit < habits + ARRAY_SIZE(habits); habit++) {
		if (strcmp(words[0], habit->first) != 0 ||
		    (habit->second && (*argc < 2 || strcmp(words[1], habit->second) != 0)))
			continue;
		if (habit->advice)
			return error_usage("there is no `%s %s`; %s", words[0], words[1],
					   habit->advice);
		*argc -= !!habit->second;
		*argv += !!habit->second;
		**argv = habit->command;
		break;
	}
	return NULL;
}
