// braid report: where the time went.
#include "collector/analysis/profile/ranking.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/output/html/page.h"
#include "collector/store/replay.h"

#define DEFAULT_TOP 20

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

static struct error *set_path(void *context, const char *value)
{
	struct request *request = context;
	if (request->path)
		return error_usage("one FILE at a time; `braid merge` joins several");
	request->path = value;
	return NULL;
}

static struct error *set_order(void *context, const char *value)
{
	struct report_options *options = context;
	options->by_total = strcmp(value, "total") == 0;
	if (!options->by_total && strcmp(value, "self") != 0)
		return error_usage("'%s' is neither self nor total", value);
	return NULL;
}

static struct error *parse(struct request *request, int argc, char **argv)
{
	struct profile_filter *filter = &request->options.filter;
	const struct command_option table[] = {
		{ OPERANDS, .read = set_path, .context = request },
		{ "json", .flag = &request->json },
		{ "html", .text = &request->html_path },
		{ "process-id", 'p', .ids = &filter->pids, .min = 1, .max = UINT32_MAX },
		{ "name", 'n', .text = &filter->process_name },
		{ "tid", .ids = &filter->tids, .min = 1, .max = UINT32_MAX },
		{ "from", .ns = &filter->from_ns },
		{ "to", .ns = &filter->to_ns, .if_empty = "must be later than the trace's start" },
		{ "top", .u64 = &request->options.top, .min = 1, .max = UINT32_MAX },
		{ "sort", .read = set_order, .context = &request->options },
		{ "method", .text = &request->options.method, .if_empty = "needs a name" },
		{ "identity", .text = &request->replay_options.identity_path },
		{ 0 },
	};
	TRY(options_parse(argc, argv, table, NULL));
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
	// The replay is not given --from and --to: a wait or a pause may reach across them.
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

static const char help[] =
	"Usage: braid report FILE [OPTIONS]\n\n"
	"Shows the top processes and methods, off-CPU time with the threads that ended the\n"
	"waits, and the worst GC pauses. FILE may also come from dotnet-trace.\n\n"
	"      --html OUT            write a page with a flame graph and the pauses instead\n"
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
	"  braid report app.nettrace -p 1234 --from 10s --to 12s --method Cart.Add\n";

COMMAND(report, .summary = "Show where the time went: methods, waits and pauses", .run = run,
	.help = help);
