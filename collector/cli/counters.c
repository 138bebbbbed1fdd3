#include "collector/base/text.h"
#include "collector/cli/trace_input.h"
#include "collector/output/counters_view.h"

enum {
	OPTION_COUNTERS = OPTION_LONG,
	OPTION_INTERVAL,
	OPTION_DURATION,
	OPTION_MAX_TIME_SERIES,
	OPTION_MAX_HISTOGRAMS,
	OPTION_JSON,
};

struct settings {
	struct trace_input input;
	struct counter_selection selection;
	bool json;
};

static void settings_deinit(struct settings *settings)
{
	trace_input_deinit(&settings->input);
	counter_selection_deinit(&settings->selection);
}

static struct error *parse_limit(const char *text, uint32_t *limit)
{
	uint64_t number;
	TRY(parse_number(text, 1, 100000, &number));
	*limit = number;
	return NULL;
}

static struct error *parse_time(const char *text, uint64_t least_ns, uint64_t *ns)
{
	TRY(parse_duration(text, ns));
	return *ns >= least_ns ? NULL
			       : error_usage("must be at least %s", text_duration(least_ns).text);
}

static struct error *handle_option(void *context, int option, const char *value)
{
	struct settings *settings = context;
	switch (option) {
	case OPTION_COUNTERS:
		return counter_selection_add(&settings->selection, value);
	case OPTION_INTERVAL:
		return parse_time(value, COUNTERS_MIN_INTERVAL_NS,
				  &settings->selection.interval_ns);
	case OPTION_DURATION:
		return parse_time(value, NS_PER_MS,
				  &settings->input.recording.recorder.duration_ns);
	case OPTION_MAX_TIME_SERIES:
		return parse_limit(value, &settings->selection.max_time_series);
	case OPTION_MAX_HISTOGRAMS:
		return parse_limit(value, &settings->selection.max_histograms);
	default:
		settings->json = true;
		return NULL;
	}
}

static struct error *parse(struct settings *settings, int argc, char **argv)
{
	static const struct option table[] = {
		{ "counters", required_argument, NULL, OPTION_COUNTERS },
		{ "refresh-interval", required_argument, NULL, OPTION_INTERVAL },
		{ "duration", required_argument, NULL, OPTION_DURATION },
		{ "max-time-series", required_argument, NULL, OPTION_MAX_TIME_SERIES },
		{ "max-histograms", required_argument, NULL, OPTION_MAX_HISTOGRAMS },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ 0 },
	};
	struct recording_config *config = &settings->input.recording.config;
	recording_options_init(&settings->input.recording);
	struct option_group groups[] = {
		target_option_group(&settings->input.recording),
		{ table, handle_option, settings },
	};
	TRY(options_parse(argc, argv, groups, ARRAY_SIZE(groups), &config->target.command));
	if (!settings->selection.choices.count)
		TRY(counter_selection_add(&settings->selection, COUNTERS_DEFAULT));
	counter_selection_providers(&settings->selection, &config->providers);
	config->session = SESSION_STREAM;
	config->rundown = RUNDOWN_NONE;
	config->no_runtime_stacks = true;
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(settings_deinit) struct settings settings = { 0 };
	struct trace *trace = NULL;
	TRY(parse(&settings, argc, argv));
	TRY(trace_input_open(&settings.input, NULL, &trace, exit_code));
	// A launched command's output would scroll a table away.
	bool redraws = isatty(STDOUT_FILENO) && !settings.input.recording.config.target.command;
	enum counters_style style = redraws ? COUNTERS_TABLE : COUNTERS_LINES;
	struct sink *view = counters_view_create(
		&settings.selection, settings.json ? COUNTERS_JSON : style, trace->start_ns);
	struct error *err = trace_input_run(&settings.input, view, exit_code);
	sink_destroy(view);
	return err;
}

COMMAND(counters, .run = run, .summary = "Watch EventCounters and metrics",
	.help = "Usage: braid counters TARGET [OPTIONS]\n\n"
		"Shows EventCounters and System.Diagnostics.Metrics until Ctrl-C: as a table on a\n"
		"terminal, else a line for each value. Rates are per second.\n\n" TARGET_HELP
		"\nOptions:\n"
		"      --counters LIST       EventSources and Meters, as in Name,Other[one,two];\n"
		"                            default System.Runtime\n"
		"      --refresh-interval TIME\n"
		"                            default 1s\n"
		"      --duration TIME       stop after this long\n"
		"      --max-time-series N   kept by the target; default 1000\n"
		"      --max-histograms N    kept by the target; default 10\n"
		"      --json                an object a line\n\n"
		"Examples:\n"
		"  braid counters -p 1234\n"
		"  braid counters -n Shop --counters 'System.Runtime[cpu-usage],Shop.Orders' "
		"--json\n");
