// braid report: what is wrong, and where the time went.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/log.h"
#include "collector/cli/report_heap.h"
#include "collector/cli/shared/report_filter.h"
#include "collector/cli/shared/trace_input.h"
#include "collector/clr/providers.h"
#include "collector/output/html/page.h"
#include "collector/output/output_format.h"
#include "collector/store/nettrace_sink.h"

#define DEFAULT_DURATION_NS (10 * NS_PER_S)
#define SAVE_STALL_LIMIT_NS (10 * NS_PER_S)

// One trace, and its report.
struct side {
	struct report_options options;
	struct report *report;
};

struct request {
	struct trace_input input;
	const char *html_path, *save_path, *baseline_path, *heap_type;
	bool json;
	struct side now, baseline;
	struct replay *baseline_replay;

	struct output *page, *saved;
	struct nettrace_sink_options save_options;
	struct sink *saver;
};

static void request_deinit(struct request *request)
{
	sink_destroy(request->now.report ? &request->now.report->sink : NULL);
	sink_destroy(request->baseline.report ? &request->baseline.report->sink : NULL);
	sink_destroy(request->saver);
	output_destroy(request->saved);
	output_destroy(request->page);
	replay_close(request->baseline_replay);
	trace_input_deinit(&request->input);
	array_deinit(&request->now.options.filter.tids);
}

static struct error *set_order(void *context, const char *value)
{
	struct report_options *options = context;
	options->by_total = strcmp(value, "total") == 0;
	if (!options->by_total && strcmp(value, "self") != 0)
		return error_usage("'%s' is neither self nor total", value);
	return NULL;
}

static struct error *prepare_file(struct request *request)
{
	struct trace_input *input = &request->input;
	struct report_options *options = &request->now.options;
	if (request->save_path)
		return error_usage("--save is for a target; %s is a file already", input->path);
	options->title = strcmp(input->path, "-") ? input->path : "standard input";
	options->filter.pids.items = input->recording.config.target.pids.items;
	options->filter.pids.count = input->recording.config.target.pids.count;
	options->filter.process_name = input->recording.config.target.name;
	// The replay is not given --from and --to: a wait or a pause may reach across them.
	input->replay_options.need_names = true;
	return NULL;
}

static struct error *prepare_target(struct request *request)
{
	struct recording_options *recording = &request->input.recording;
	const struct report_options *options = &request->now.options;
	request->now.options.title = request->save_path ?: "recording";
	if (!recording->recorder.duration_ns && !recording->config.target.command)
		recording->recorder.duration_ns = DEFAULT_DURATION_NS;
	if (recording->config.rundown == RUNDOWN_END)
		return error_usage("with --rundown end the names come too late for a report");
	const struct measure *measure = options->by ? measure_named(options->by) : NULL;
	if (measure && measure->preset)
		TRY(presets_apply(&recording->config, measure->preset));
	const char *event = options->filter.event;
	if (event && strchr(event, ':') && !strchr(event, '/'))
		TRY(recording_add_perf_events(&recording->config, event));
	if (!request->save_path)
		return NULL;
	const struct output_format *format = NULL;
	TRY(output_format_choose(request->save_path, false, &format));
	if (format != NETTRACE_FORMAT || strcmp(request->save_path, "-") == 0)
		return error_usage("--save takes the name of a trace, such as app.nettrace");
	return nettrace_sink_choose_wrapping(request->save_path, &request->save_options);
}

static void change_defaults(struct recording_config *config)
{
	recording_take_fewer_stacks(config);
	config->requests_if_served = true;
}

static struct error *parse(struct request *request, int argc, char **argv)
{
	struct report_options *options = &request->now.options;
	const struct command_option table[] = {
		{ "json", .flag = &request->json },
		{ "html", .text = &request->html_path },
		{ "save", .text = &request->save_path, .if_empty = "needs a file" },
		{ "baseline", .text = &request->baseline_path, .if_empty = "needs a file" },
		REPORT_FILTER_OPTIONS(options),
		{ "top", .u64 = &options->top, .min = 1, .max = UINT32_MAX },
		{ "sort", .read = set_order, .context = options },
		{ "method", .text = &options->method, .if_empty = "needs a name" },
		{ "type", .text = &request->heap_type, .if_empty = "needs a name" },
		{ 0 },
	};
	request->input.name_selects = true;
	request->input.recording.change_defaults = change_defaults;
	TRY(trace_input_parse(&request->input, argc, argv, table));
	TRY(report_filter_finish(options));
	if (request->json && request->html_path && strcmp(request->html_path, "-") == 0)
		return error_usage("--json and --html - would both write to standard output");
	options->lanes = request->html_path;
	return request->input.path ? prepare_file(request) : prepare_target(request);
}

// Pids and tids differ from run to run, so only a name selects in it.
static struct error *read_baseline(struct request *request)
{
	const struct report_options *own = &request->now.options;
	struct side *side = &request->baseline;
	side->options = (struct report_options){
		.title = request->baseline_path,
		.filter = { .process_name = own->filter.process_name,
			    .route = own->filter.route,
			    .event = own->filter.event },
	};
	struct replay_options options = { request->input.replay_options.identity_path,
					  .need_names = true };
	TRY(replay_open(request->baseline_path, &options, &request->baseline_replay));
	model_add_namer(replay_trace(request->baseline_replay)->model, request->input.symbols);
	side->report = report_create(replay_trace(request->baseline_replay), &side->options);
	request->now.options.baseline = side->report;
	return error_wrap(replay_run(request->baseline_replay, &side->report->sink), "--baseline");
}

static struct error *check_method(const struct report *report)
{
	const char *method = report->options->method;
	for (unsigned metric = 0; method && metric < report->profile->measures.count; metric++) {
		scoped_ranking struct ranking matches =
			rank_matches(report->profile, metric, method);
		if (matches.count)
			return NULL;
	}
	return method ? error_new("no stack has a method named like '%s'", method) : NULL;
}

static struct error *present(const struct request *request)
{
	const struct report *report = request->now.report;
	TRY(check_method(report));
	if (!report->options->baseline)
		TRY(profile_check_measure(report->profile, report->options->by));
	if (request->json)
		report_print_json(report, stdout);
	else if (!request->page || report->options->method || !request->input.path)
		report_print_text(report, request->page && !strcmp(request->html_path, "-")
						  ? stderr
						  : stdout);
	if (!request->page)
		return NULL;
	TRY(html_report_write(report, request->page));
	if (strcmp(request->html_path, "-") != 0)
		log_info("wrote %s (%s)", request->html_path,
			 text_size(output_size(request->page)).text);
	return NULL;
}

static struct error *open_outputs(void *context)
{
	struct request *request = context;
	const char *inputs[2];
	struct output_options options = { .inputs = inputs };
	if (request->input.path)
		inputs[options.input_count++] = request->input.path;
	if (request->baseline_path)
		inputs[options.input_count++] = request->baseline_path;
	if (request->html_path)
		TRY(output_open(request->html_path, &options, &request->page));
	options.stall_limit_ns = SAVE_STALL_LIMIT_NS;
	return request->save_path ? output_open(request->save_path, &options, &request->saved)
				  : NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(request_deinit) struct request request = { 0 };
	TRY(parse(&request, argc, argv));
	if (is_heap_dump(request.input.path))
		return report_heap(&(struct heap_request){ &request.input, &request.now.options,
							   request.html_path, request.baseline_path,
							   request.heap_type, request.json });
	if (request.heap_type)
		return error_usage("--type is for a heap dump, which `braid gcdump` takes");
	if (request.baseline_path)
		TRY(read_baseline(&request));
	struct trace *trace;
	request.input.open_outputs = open_outputs;
	request.input.context = &request;
	TRY(trace_input_open(&request.input, REPORT_PRESETS, &trace, exit_code));
	if (request.saved)
		TRY(nettrace_sink_create(trace, request.saved, &request.save_options,
					 &request.saver));
	struct report *report = request.now.report = report_create(trace, &request.now.options);
	struct tee tee;
	struct sink *both[] = { request.saver, &report->sink, NULL };
	struct error *damage = trace_input_run(
		&request.input, request.saver ? tee_init(&tee, both) : &report->sink, exit_code);
	if (damage && damage->kind != ERROR_DAMAGED)
		return damage;
	report->damaged = damage;
	if (request.saved)
		log_info("wrote %s (%s)", request.save_path,
			 text_size(output_size(request.saved)).text);
	return error_first(present(&request), damage);
}

// clang-format off
COMMAND(report, run, "Say what is wrong, and where the time went; from a file or live",
	"Usage: braid report FILE|TARGET [OPTIONS]\n"
	"\n"
	"Says what is wrong with each process, in which method, and what to do; then where its CPU\n"
	"time, waits, allocations and exceptions went. FILE may also come from dotnet-trace. A\n"
	"TARGET is recorded for 10 s, or a command until it ends, with all that the findings need.\n"
	"\n"
	"      --html OUT            write a page with a flame graph and the pauses\n"
	"      --json                one object, with every row unless --top is given\n"
	"      --save FILE           with a TARGET: keep the trace\n"
	"      --baseline OLD        what changed since that trace\n"
	"      --method NAME         the callers and callees of a method; a part will do\n"
	"      --top N               rows in each table\n"
	"      --sort self|total     the order of functions (default self)\n"
	REPORT_FILTER_HELP
	"  -p PID, -n NAME           with a FILE: only these processes\n"
	SYMBOLS_OPTION_HELP
	"      --identity FILE       the key of an encrypted FILE\n"
	"\n"
	TARGET_HELP
	RECORDING_OPTIONS_HELP
	"To cost less, --frequency defaults to 249 here, and --min-wait to 500us.\n"
	"\n"
	REPORT_HEAP_HELP
	"Examples:\n"
	"  braid report -p 1234\n"
	"  braid report -p 1234 --duration 30s --save app.nettrace --html app.html\n"
	"  braid report app.nettrace --by alloc\n"
	"  braid report new.gcdump --baseline old.gcdump\n"
	"  braid report new.nettrace --baseline old.nettrace\n"
	"  braid report app.nettrace -p 1234 --from 10s --to 12s --method Cart.Add\n");
// clang-format on
