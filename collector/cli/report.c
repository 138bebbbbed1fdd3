// braid report: where the time went.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/output/html/page.h"
#include "collector/store/replay.h"

#define DEFAULT_TOP 20

enum {
	OPTION_JSON = OPTION_LONG,
	OPTION_HTML,
	OPTION_TID,
	OPTION_FROM,
	OPTION_TO,
	OPTION_TOP,
	OPTION_SORT,
	OPTION_METHOD,
	OPTION_IDENTITY,
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "html", required_argument, NULL, OPTION_HTML },
	{ "process-id", required_argument, NULL, 'p' },
	{ "name", required_argument, NULL, 'n' },
	{ "tid", required_argument, NULL, OPTION_TID },
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "sort", required_argument, NULL, OPTION_SORT },
	{ "method", required_argument, NULL, OPTION_METHOD },
	{ "identity", required_argument, NULL, OPTION_IDENTITY },
	{ 0 },
};

struct request {
	const char *path, *html_path;
	bool json;
	struct report_options options;
	struct replay_options replay_options;

	struct replay *replay;
	struct report *report;
};

static void request_deinit(struct request *request)
{
	sink_destroy(request->report ? &request->report->sink : NULL);
	replay_close(request->replay);
	array_deinit(&request->options.filter.pids);
	array_deinit(&request->options.filter.tids);
}

static struct error *handle_filter(struct profile_filter *filter, int option, const char *value)
{
	uint64_t id;
	switch (option) {
	case 'n':
		filter->process_name = value;
		return NULL;
	case OPTION_FROM:
		return parse_duration(value, &filter->from_ns);
	case OPTION_TO:
		TRY(parse_duration(value, &filter->to_ns));
		return filter->to_ns ? NULL : error_usage("must be later than the trace's start");
	default:
		TRY(parse_number(value, 1, UINT32_MAX, &id));
		*(option == 'p' ? array_add(&filter->pids) : array_add(&filter->tids)) =
			(uint32_t)id;
		return NULL;
	}
}

static struct error *handle_option(void *context, int option, const char *value)
{
	struct request *request = context;
	switch (option) {
	case OPTION_OPERAND:
		if (request->path)
			return error_usage("one FILE at a time; `braid merge` joins several");
		request->path = value;
		return NULL;
	case OPTION_JSON:
		request->json = true;
		return NULL;
	case OPTION_HTML:
		request->html_path = value;
		return NULL;
	case OPTION_TOP:
		return parse_number(value, 1, UINT32_MAX, &request->options.top);
	case OPTION_SORT:
		request->options.by_total = strcmp(value, "total") == 0;
		if (!request->options.by_total && strcmp(value, "self") != 0)
			return error_usage("'%s' is neither self nor total", value);
		return NULL;
	case OPTION_METHOD:
		request->options.method = value;
		return *value ? NULL : error_usage("needs a name");
	case OPTION_IDENTITY:
		request->replay_options.identity_path = value;
		return NULL;
	default:
		return handle_filter(&request->options.filter, option, value);
	}
}

static struct error *parse(struct request *request, int argc, char **argv)
{
	TRY(options_parse(argc, argv, &(struct option_group){ options, handle_option, request }, 1,
			  NULL));
	const struct profile_filter *filter = &request->options.filter;
	if (!request->path)
		return error_usage("name a FILE; see `braid report --help`");
	if (filter->to_ns && filter->to_ns <= filter->from_ns)
		return error_usage("--to must be later than --from");
	if (request->json && request->html_path && strcmp(request->html_path, "-") == 0)
		return error_usage("--json and --html - would both write to standard output");
	request->options.title = strcmp(request->path, "-") ? request->path : "standard input";
	request->options.lanes = request->html_path;
	if (!request->options.top)
		request->options.top = request->json ? UINT32_MAX : DEFAULT_TOP;
	// The time filter is not the replay's: a wait or a pause may reach across its ends.
	request->replay_options.need_names = true;
	return NULL;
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

static struct error *present(const struct request *request, struct output *page)
{
	TRY(check_method(request->report));
	if (request->json)
		report_print_json(request->report, stdout);
	else if (!page || request->options.method)
		report_print_text(request->report, stdout);
	if (!page)
		return NULL;
	TRY(html_report_write(request->report, page));
	if (strcmp(request->html_path, "-") != 0)
		log_info("wrote %s (%s)", request->html_path, text_size(output_size(page)).text);
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(request_deinit) struct request request = { 0 };
	scoped_output struct output *page = NULL;
	TRY(parse(&request, argc, argv));
	if (request.html_path)
		TRY(output_open(
			request.html_path,
			&(struct output_options){ .inputs = &request.path, .input_count = 1 },
			&page));
	TRY(replay_open(request.path, &request.replay_options, &request.replay));
	request.report = report_create(replay_trace(request.replay), &request.options);
	struct error *damage = replay_run(request.replay, &request.report->sink);
	if (damage && damage->kind != ERROR_DAMAGED)
		return damage;
	request.report->damaged = damage;
	return error_first(present(&request, page), damage);
}

COMMAND(report, .summary = "Show where the time went: methods, waits and pauses", .run = run,
	.help = "Usage: braid report FILE [OPTIONS]\n\n"
		"Shows the top processes and methods, off-CPU time with the threads that ended "
		"the\n"
		"waits, and the worst GC pauses. FILE may also come from dotnet-trace.\n\n"
		"      --html OUT            write a page with a flame graph and the pauses "
		"instead\n"
		"      --json                one object, with every row unless --top is given\n"
		"      --method NAME         the callers and callees of a method; a part will do\n"
		"      --top N               rows in each table (default 20)\n"
		"      --sort self|total     the order of methods (default self)\n"
		"  -p, --process-id PID      only this process; may be repeated\n"
		"  -n, --name NAME           only processes of this name\n"
		"      --tid TID             only this thread; may be repeated\n"
		"      --from TIME, --to TIME\n"
		"                            only this stretch, counted from the trace's start\n"
		"      --identity FILE       the key of an encrypted FILE\n\n"
		"Examples:\n"
		"  braid report app.nettrace\n"
		"  braid report app.nettrace --html app.html\n"
		"  braid report app.nettrace -p 1234 --from 10s --to 12s --method Cart.Add\n");
