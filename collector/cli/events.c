// braid events: decoded events, from a file or live.
#include "collector/base/text.h"
#include "collector/cli/trace_input.h"
#include "collector/output/events_sink.h"

enum {
	OPTION_JSON = OPTION_LONG,
	OPTION_TID,
	OPTION_PROVIDER,
	OPTION_EVENT,
	OPTION_FROM,
	OPTION_TO,
	OPTION_COUNT,
	OPTION_STACKS,
	OPTION_NO_STACKS,
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "tid", required_argument, NULL, OPTION_TID },
	{ "provider", required_argument, NULL, OPTION_PROVIDER },
	{ "event", required_argument, NULL, OPTION_EVENT },
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "count", required_argument, NULL, OPTION_COUNT },
	{ "stacks", no_argument, NULL, OPTION_STACKS },
	{ "no-stacks", no_argument, NULL, OPTION_NO_STACKS },
	{ 0 },
};

struct request {
	struct event_filter filter;
	bool json, stacks, no_stacks;
};

static void request_deinit(struct request *request)
{
	array_deinit(&request->filter.pids);
	array_deinit(&request->filter.tids);
	array_deinit(&request->filter.providers);
	array_deinit(&request->filter.events);
}

static struct error *handle_option(void *context, int option, const char *value)
{
	struct request *request = context;
	struct event_filter *filter = &request->filter;
	uint64_t tid;
	switch (option) {
	case OPTION_TID:
		TRY(parse_number(value, 0, UINT32_MAX, &tid));
		*array_add(&filter->tids) = (uint32_t)tid;
		return NULL;
	case OPTION_PROVIDER:
		*array_add(&filter->providers) = value;
		return NULL;
	case OPTION_EVENT:
		*array_add(&filter->events) = value;
		return NULL;
	case OPTION_FROM:
		return parse_duration(value, &filter->from_ns);
	case OPTION_TO:
		TRY(parse_duration(value, &filter->to_ns));
		return filter->to_ns ? NULL : error_usage("must be later than the trace's start");
	case OPTION_COUNT:
		return parse_number(value, 1, UINT64_MAX, &filter->limit);
	default:
		request->json |= option == OPTION_JSON;
		request->stacks |= option == OPTION_STACKS;
		request->no_stacks |= option == OPTION_NO_STACKS;
		return NULL;
	}
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(request_deinit) struct request request = { 0 };
	scoped(trace_input_deinit) struct trace_input input = { 0 };
	scoped_gc_schema struct gc_schema *schema = NULL;
	struct event_filter *filter = &request.filter;
	TRY(trace_input_parse(&input, argc, argv,
			      (struct option_group){ options, handle_option, &request }));
	if (filter->to_ns && filter->to_ns <= filter->from_ns)
		return error_usage("--to must be later than --from");
	TRY(gc_schema_load(input.gc_schema_path, &schema));
	if (input.path)
		array_for_each(pid, &input.recording.config.target.pids)
			*array_add(&filter->pids) = *pid;

	struct event_style style = {
		.gc_schema = schema,
		.stacks = (request.json || request.stacks) && !request.no_stacks,
	};
	input.replay_options.need_names = style.stacks;
	input.replay_options.from_ns = filter->from_ns;
	input.replay_options.to_ns = filter->to_ns;
	TRY(trace_input_open(&input, "dotnet-common", &style.trace, exit_code));
	struct events_sink *events = events_sink_create(&style, filter, request.json);
	struct error *err = trace_input_run(&input, &events->sink, exit_code);
	sink_destroy(&events->sink);
	return err;
}

COMMAND(events, .summary = "Print decoded events, from a file or live", .run = run,
	.help = "Usage: braid events FILE|TARGET [OPTIONS]\n\n"
		"Prints each event with its fields: seconds from the start, pid/tid, provider, "
		"name.\n\n"
		"      --provider NAME       only this provider; * and ? match; may be repeated\n"
		"      --event NAME|ID       only this event, such as GC/Start or 'GC/*'; "
		"likewise\n"
		"      --tid TID             only this thread; may be repeated\n"
		"      --from TIME, --to TIME\n"
		"                            only this stretch, counted from the trace's start\n"
		"      --count N             stop after N events\n"
		"      --stacks              show stacks; --json has them unless --no-stacks\n"
		"      --json                one object a line\n" TRACE_INPUT_HELP
		"The default profile is dotnet-common.\n\n"
		"Examples:\n"
		"  braid events app.nettrace --event Exception/Start --stacks\n"
		"  braid events app.nettrace --from 10s --to 12s --provider Shop --json\n"
		"  braid events -p 1234 --providers System.Net.Http\n");
