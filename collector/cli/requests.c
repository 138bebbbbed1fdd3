// braid requests: each request, and why it took that long.
#include "collector/cli/shared/trace_input.h"
#include "collector/clr/request_events.h"
#include "collector/output/requests_sink.h"

static struct error *add_pair(void *context, const char *value)
{
	const char *slash = strrchr(value, '/');
	if (!slash || slash == value || !slash[1])
		return error_usage(
			"'%s' is not of the form PROVIDER/NAME, as in Shop-Jobs/Invoice for "
			"the events InvoiceStart and InvoiceStop",
			value);
	size_t size = strlen(slash + 1);
	if (size > strlen("Start") && span_ends_with(span_of(value), "Start"))
		size -= strlen("Start");
	*array_add((struct event_pairs *)context) =
		(struct event_pair){ must(strndup(value, (size_t)(slash - value))),
				     must(strndup(slash + 1, size)) };
	return NULL;
}

static void options_deinit(struct requests_sink_options *options)
{
	array_for_each(pair, &options->pairs)
		free_all(pair->provider, pair->name);
	array_deinit(&options->pairs);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(trace_input_deinit) struct trace_input input = { 0 };
	scoped(options_deinit) struct requests_sink_options wanted = { 0 };
	const struct command_option table[] = {
		{ "json", .flag = &wanted.json },
		{ "count", .u64 = &wanted.count, .min = 1, .max = UINT64_MAX },
		{ "longer-than", .ns = &wanted.longer_than_ns },
		{ "route", .text = &wanted.route, .if_empty = "needs a pattern" },
		{ "activity", .read = add_pair, .context = &wanted.pairs },
		{ "details", .flag = &wanted.details },
		{ 0 },
	};
	input.recording.change_defaults = recording_take_fewer_stacks;
	TRY(trace_input_parse(&input, argc, argv, table));
	input.recording.adds_presets |= !input.recording.has_presets;
	array_for_each(pair, &wanted.pairs)
		request_providers_add_source(&input.recording.config.providers, pair->provider);
	if (input.path) {
		wanted.piped = strcmp(input.path, "-") == 0;
		wanted.pids = input.recording.config.target.pids;
		input.replay_options.need_names = true;
	}

	struct trace *trace;
	TRY(trace_input_open(&input, requests_analysis.presets, &trace, exit_code));
	struct sink *sink = requests_sink_create(trace, &wanted);
	struct error *err = trace_input_run_naming_pods(&input, sink, exit_code);
	sink_destroy(sink);
	return err;
}

// clang-format off
COMMAND(requests, run, "Explain every request, from a file or live",
	"Usage: braid requests FILE|TARGET [OPTIONS]\n"
	"\n"
	"Prints each request of an ASP.NET Core service with its causes and culprits, then those\n"
	"that have not ended, and each route. A FILE must have been recorded with --profile requests.\n"
	"\n"
	"      --longer-than TIME    show only longer requests; the routes count all\n"
	"      --route GLOB          only these routes or paths, as in '/cart/*' or 'POST *'\n"
	"      --count N             stop after showing N requests\n"
	"      --details             all causes and culprits of each, with stacks\n"
	"      --activity PROVIDER/NAME\n"
	"                            also follow the events NAMEStart and NAMEStop as requests\n"
	"      --json                one object a line\n"
	TRACE_INPUT_HELP
	"To cost less, --frequency defaults to 249 here, and --min-wait to 500us.\n"
	"\n"
	"Examples:\n"
	"  braid requests -p 1234 --longer-than 200ms\n"
	"  braid requests app.nettrace --route '/cart/*' --details\n"
	"  braid requests -n Worker --activity Shop-Jobs/Invoice\n");
// clang-format on
