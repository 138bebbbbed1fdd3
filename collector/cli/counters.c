#include "collector/cli/shared/trace_input.h"
#include "collector/output/counters_view.h"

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

static struct error *add_counters(void *selection, const char *value)
{
	return counter_selection_add(selection, value);
}

static struct error *parse(struct settings *settings, int argc, char **argv)
{
	struct recording_options *recording = &settings->input.recording;
	struct recording_config *config = &recording->config;
	struct counter_selection *selection = &settings->selection;
	const struct command_option table[] = {
		{ "counters", .read = add_counters, .context = selection },
		{ "refresh-interval", .ns = &selection->interval_ns,
		  .min = COUNTERS_MIN_INTERVAL_NS },
		{ "duration", .ns = &recording->recorder.duration_ns, .min = NS_PER_MS },
		{ "max-time-series", .u32 = &selection->max_time_series, .min = 1, .max = 100000 },
		{ "max-histograms", .u32 = &selection->max_histograms, .min = 1, .max = 100000 },
		{ "json", .flag = &settings->json },
		{ 0 },
	};
	TRY(target_options_parse(recording, argc, argv, table, &config->target.command));
	if (!selection->choices.count)
		TRY(counter_selection_add(selection, COUNTERS_DEFAULT));
	counter_selection_providers(selection, &config->providers);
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

// clang-format off
COMMAND(counters, run, "Watch EventCounters and metrics",
	"Usage: braid counters TARGET [OPTIONS]\n"
	"\n"
	"Shows EventCounters and System.Diagnostics.Metrics until Ctrl-C: as a table on a\n"
	"terminal, else a line for each value. Rates are per second.\n"
	"\n"
	TARGET_HELP
	"\n"
	"Options:\n"
	"      --counters LIST       EventSources and Meters, as in Name,Other[one,two];\n"
	"                            default System.Runtime\n"
	"      --refresh-interval TIME\n"
	"                            default 1s\n"
	"      --duration TIME       stop after this long\n"
	"      --max-time-series N   kept by the target; default 1000\n"
	"      --max-histograms N    kept by the target; default 10\n"
	"      --json                an object a line\n"
	"\n"
	"Examples:\n"
	"  braid counters -p 1234\n"
	"  braid counters -n Shop --counters 'System.Runtime[cpu-usage],Shop.Orders' --json\n");
// clang-format on
