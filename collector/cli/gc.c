// braid gc: every GC pause, and why it took that long.
#include "collector/base/text.h"
#include "collector/cli/trace_input.h"
#include "collector/clr/dynamic.h"
#include "collector/kubernetes/pod_sink.h"
#include "collector/kubernetes/pod_watch.h"
#include "collector/output/gc_sink.h"

enum {
	OPTION_JSON = OPTION_LONG,
	OPTION_COUNT,
	OPTION_LONGER_THAN,
	OPTION_ALL_SUSPENSIONS,
	OPTION_DETAILS,
	OPTION_LANES,
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "count", required_argument, NULL, OPTION_COUNT },
	{ "longer-than", required_argument, NULL, OPTION_LONGER_THAN },
	{ "all-suspensions", no_argument, NULL, OPTION_ALL_SUSPENSIONS },
	{ "details", no_argument, NULL, OPTION_DETAILS },
	{ "lanes", no_argument, NULL, OPTION_LANES },
	{ 0 },
};

static struct error *handle_option(void *context, int option, const char *value)
{
	struct gc_sink_options *wanted = context;
	if (option == OPTION_COUNT)
		return parse_number(value, 1, UINT64_MAX, &wanted->count);
	if (option == OPTION_LONGER_THAN)
		return parse_duration(value, &wanted->longer_than_ns);
	wanted->json |= option == OPTION_JSON;
	wanted->all_suspensions |= option == OPTION_ALL_SUSPENSIONS;
	wanted->details |= option == OPTION_DETAILS;
	wanted->lanes |= option == OPTION_LANES;
	return NULL;
}

// A file names its pods itself.
static struct error *run_naming_pods(struct trace_input *input, struct trace *trace,
				     struct sink *sink, int *exit_code)
{
	if (input->path)
		return trace_input_run(input, sink, exit_code);
	struct pods *pods = pods_of_this_node();
	struct pod_sink with_pods;
	pod_sink_init(&with_pods, trace, pods, sink);
	struct error *err = trace_input_run(input, &with_pods.sink, exit_code);
	pods_destroy(pods);
	return err;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(trace_input_deinit) struct trace_input input = { 0 };
	scoped_gc_schema struct gc_schema *schema = NULL;
	struct gc_sink_options wanted = { 0 };
	TRY(trace_input_parse(&input, argc, argv,
			      (struct option_group){ options, handle_option, &wanted }));
	if (wanted.lanes && !wanted.json)
		return error_usage("--lanes needs --json; `braid report --html` draws them");
	TRY(gc_schema_load(input.gc_schema_path, &schema));
	wanted.schema = schema;
	wanted.dynamic = input.gc_schema_path;
	if (input.path) {
		wanted.piped = strcmp(input.path, "-") == 0;
		wanted.pids = input.recording.config.target.pids.items;
		wanted.pid_count = input.recording.config.target.pids.count;
	}
	input.recording.config.no_runtime_stacks = true;

	struct trace *trace;
	TRY(trace_input_open(&input, gc_analysis.presets, &trace, exit_code));
	struct sink *sink = gc_sink_create(trace, &wanted);
	struct error *err = run_naming_pods(&input, trace, sink, exit_code);
	sink_destroy(sink);
	return err;
}

COMMAND(gc, .summary = "Explain every GC pause, from a file or live", .run = run,
	.help = "Usage: braid gc FILE|TARGET [OPTIONS]\n\n"
		"Prints each GC pause with its cause and culprit, then a summary of each process.\n"
		"Causes need scheduler data, which takes root to record.\n\n"
		"      --longer-than TIME    show only longer pauses; the summary counts all\n"
		"      --count N             stop after showing N pauses\n"
		"      --details             all causes, culprits and dynamic events of each "
		"pause\n"
		"      --all-suspensions     also suspensions that are not for a GC\n"
		"      --json                one object a line\n"
		"      --lanes               with --json: each thread's states, and who had each "
		"CPU\n" TRACE_INPUT_HELP
		"The default profiles are gc-collect, sched and cpu-sampling.\n\n"
		"Examples:\n"
		"  braid gc -p 1234\n"
		"  braid gc app.nettrace --longer-than 50ms --details\n"
		"  braid gc --json --count 10 -- dotnet app.dll\n");
