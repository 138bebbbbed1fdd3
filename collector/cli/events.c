// braid events: decoded events, from a file or live.
#include "collector/cli/shared/trace_input.h"
#include "collector/output/events_sink.h"

static void filter_deinit(struct event_filter *filter)
{
	array_deinit(&filter->pids);
	array_deinit(&filter->tids);
	array_deinit(&filter->providers);
	array_deinit(&filter->events);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(filter_deinit) struct event_filter filter = { 0 };
	scoped(trace_input_deinit) struct trace_input input = { 0 };
	scoped_gc_schema struct gc_schema *schema = NULL;
	bool json = false, stacks = false, no_stacks = false;
	const struct command_option table[] = {
		{ "json", .flag = &json },
		{ "tid", .ids = &filter.tids, .max = UINT32_MAX },
		{ "provider", .texts = &filter.providers },
		{ "event", .texts = &filter.events },
		{ "from", .ns = &filter.from_ns },
		{ "to", .ns = &filter.to_ns, .if_empty = "must be later than the trace's start" },
		{ "count", .u64 = &filter.limit, .min = 1, .max = UINT64_MAX },
		{ "stacks", .flag = &stacks },
		{ "no-stacks", .flag = &no_stacks },
		{ 0 },
	};
	TRY(trace_input_parse(&input, argc, argv, table));
	// It is there to show every event.
	input.recording.config.budget.storm_share = 0;
	if (filter.to_ns && filter.to_ns <= filter.from_ns)
		return error_usage("--to must be later than --from");
	TRY(gc_schema_load(input.gc_schema_path, &schema));
	if (input.path)
		array_for_each(pid, &input.recording.config.target.pids)
			*array_add(&filter.pids) = *pid;

	struct event_style style = {
		.gc_schema = schema,
		.stacks = (json || stacks) && !no_stacks,
	};
	input.replay_options.need_names = style.stacks;
	input.replay_options.from_ns = filter.from_ns;
	input.replay_options.to_ns = filter.to_ns;
	TRY(trace_input_open(&input, "dotnet-common", &style.trace, exit_code));
	struct events_sink *events = events_sink_create(&style, &filter, json);
	struct error *err = trace_input_run(&input, &events->sink, exit_code);
	sink_destroy(&events->sink);
	return err;
}

// clang-format off
COMMAND(events, run, "Print decoded events, from a file or live",
	"Usage: braid events FILE|TARGET [OPTIONS]\n"
	"\n"
	"Prints each event with its fields: seconds from the start, pid/tid, provider, name.\n"
	"\n"
	"      --provider NAME       only this provider; * and ? match; may be repeated\n"
	"      --event NAME|ID       only this event, such as GC/Start or 'GC/*'; likewise\n"
	"      --tid TID             only this thread; may be repeated\n"
	"      --from TIME, --to TIME\n"
	"                            only this stretch, counted from the trace's start\n"
	"      --count N             stop after N events\n"
	"      --stacks, --no-stacks\n"
	"                            show stacks, or not; by default only --json has them\n"
	"      --json                one object a line\n"
	TRACE_INPUT_HELP
	"The default profile is dotnet-common.\n"
	"\n"
	"Examples:\n"
	"  braid events app.nettrace --event Exception/Start --stacks\n"
	"  braid events app.nettrace --from 10s --to 12s --provider Shop --json\n"
	"  braid events -p 1234 --providers System.Net.Http\n");
// clang-format on
