// braid gc: every GC pause, and why it took that long.
#include "collector/cli/shared/trace_input.h"
#include "collector/clr/dynamic.h"
#include "collector/output/gc_sink.h"

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(trace_input_deinit) struct trace_input input = { 0 };
	scoped_gc_schema struct gc_schema *schema = NULL;
	struct gc_sink_options wanted = { 0 };
	const struct command_option table[] = {
		{ "json", .flag = &wanted.json },
		{ "count", .u64 = &wanted.count, .min = 1, .max = UINT64_MAX },
		{ "longer-than", .ns = &wanted.longer_than_ns },
		{ "all-suspensions", .flag = &wanted.all_suspensions },
		{ "details", .flag = &wanted.details },
		{ "lanes", .flag = &wanted.lanes },
		{ 0 },
	};
	TRY(trace_input_parse(&input, argc, argv, table));
	if (wanted.lanes && !wanted.json)
		return error_usage("--lanes needs --json; `braid report --html` draws them");
	TRY(gc_schema_load(input.gc_schema_path, &schema));
	wanted.schema = schema;
	wanted.dynamic = input.gc_schema_path;
	if (input.path) {
		wanted.piped = strcmp(input.path, "-") == 0;
		wanted.pids = input.recording.config.target.pids;
	}

	struct trace *trace;
	TRY(trace_input_open(&input, gc_analysis.presets, &trace, exit_code));
	struct sink *sink = gc_sink_create(trace, &wanted);
	struct error *err = trace_input_run_naming_pods(&input, sink, exit_code);
	sink_destroy(sink);
	return err;
}

// clang-format off
COMMAND(gc, run, "Explain every GC pause, from a file or live",
	"Usage: braid gc FILE|TARGET [OPTIONS]\n"
	"\n"
	"Prints each GC pause with its cause and culprit, then a summary of each process.\n"
	"Causes need scheduler data, which takes root to record.\n"
	"\n"
	"      --longer-than TIME    show only longer pauses; the summary counts all\n"
	"      --count N             stop after showing N pauses\n"
	"      --details             causes, culprits, phases, roots and reasons of each\n"
	"      --all-suspensions     also suspensions that are not for a GC\n"
	"      --json                one object a line\n"
	"      --lanes               with --json: each thread's states, and who had each CPU\n"
	TRACE_INPUT_HELP
	"The default profiles are gc-collect, sched and cpu-sampling.\n"
	"\n"
	"Examples:\n"
	"  braid gc -p 1234\n"
	"  braid gc app.nettrace --longer-than 50ms --details\n"
	"  braid gc --json --count 10 -- dotnet app.dll\n");
// clang-format on
