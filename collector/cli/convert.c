#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/shared/report_filter.h"
#include "collector/cli/shared/rewriting.h"
#include "collector/cli/shared/trace_input.h"
#include "collector/model/names.h"
#include "collector/symbols/directory_namer.h"

struct convert_command {
	struct rewriting files;
	struct replay *replay;
	struct namer *symbols;
	char *default_path;
	bool off_cpu;
	struct slice_filter slice; // For the formats that keep each event.
	struct sink namer;
};

static void convert_command_deinit(struct convert_command *command)
{
	rewriting_deinit(&command->files);
	replay_close(command->replay);
	free(command->default_path);
	directory_namer_destroy(command->symbols);
	slice_filter_deinit(&command->slice);
	array_deinit(&command->files.conversion.options.filter.pids);
	array_deinit(&command->files.conversion.options.filter.tids);
}

static struct error *add_if_named(struct sink *sink, const struct record *record)
{
	struct convert_command *command = CONTAINER_OF(sink, struct convert_command, namer);
	const struct process *process =
		model_find_process(replay_trace(command->replay)->model, record->pid);
	if (process && !array_find(pid, &command->slice.pids, *pid == process->pid) &&
	    profile_filter_has_process(&command->files.conversion.options.filter, process->pid,
				       process->name, process_title(process)))
		*array_add(&command->slice.pids) = process->pid;
	return NULL;
}

// A slice hides other processes as it meets them, which may be before they get their names.
static struct error *find_pids(struct convert_command *command)
{
	const struct profile_filter *filter = &command->files.conversion.options.filter;
	const char *path = command->files.inputs.items[0];
	if (!filter->process_name) {
		array_for_each(pid, &filter->pids)
			*array_add(&command->slice.pids) = *pid;
		return NULL;
	}
	if (strcmp(path, "-") == 0)
		return error_usage("for this format -n reads the trace twice; give a file, or -p");
	struct replay_options options = { command->files.identity_path, .no_progress = true };
	TRY(replay_open(path, &options, &command->replay));
	command->namer = (struct sink){ .write = add_if_named };
	error_free(replay_run(command->replay,
			      &command->namer)); // The second reading tells of damage.
	replay_close(take_ptr(&command->replay));
	return command->slice.pids.count
		       ? NULL
		       : error_new("%s has no process named '%s'", path, filter->process_name);
}

static struct error *convert(struct convert_command *command)
{
	struct rewriting *files = &command->files;
	const struct output_format *format = files->conversion.format;
	const struct profile_filter *filter = &files->conversion.options.filter;
	struct replay_options options = { files->identity_path, .need_names = true };
	bool keeps_events = format == NETTRACE_FORMAT || format->export == EXPORT_PERFETTO;
	bool slices = keeps_events && (filter->pids.count || filter->process_name ||
				       filter->from_ns || filter->to_ns);
	if (keeps_events && (filter->tids.count || filter->route || files->conversion.options.by))
		return error_usage(
			"--tid, --route and --by choose among stacks; %s keeps whole processes, "
			"and takes -p, -n, --from and --to",
			format->name);
	if (slices) {
		TRY(find_pids(command));
		options.from_ns = filter->from_ns;
		options.to_ns = filter->to_ns;
	}
	TRY(replay_open(files->inputs.items[0], &options, &command->replay));
	model_add_namer(replay_trace(command->replay)->model, command->symbols);
	if (slices)
		return rewriting_run_slice(files, command->replay, options.from_ns,
					   &command->slice);
	TRY(rewriting_create_sink(files, replay_trace(command->replay)));
	return replay_run(command->replay, files->sink);
}

// As dotnet-trace does: app.nettrace becomes app.speedscope.json.
static void name_output(struct convert_command *command)
{
	struct rewriting *files = &command->files;
	const struct output_format *format = files->conversion.format;
	struct span input = span_of(files->inputs.count ? files->inputs.items[0] : "");
	if (files->output_path || !format || format == NETTRACE_FORMAT ||
	    !span_ends_with(input, ".nettrace"))
		return;
	files->output_path = command->default_path =
		must_format("%.*s%s", (int)(input.size - strlen(".nettrace")),
			    (const char *)input.data, format->endings[0]);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(convert_command_deinit) struct convert_command command = { 0 };
	struct rewriting *files = &command.files;
	struct report_options *options = &files->conversion.options;
	const struct command_option table[] = {
		{ "format", .read = output_format_read, .context = &files->conversion.format },
		{ "symbols", .read = directory_namer_add, .context = &command.symbols },
		{ "off-cpu", .flag = &command.off_cpu },
		{ "process-id", 'p', .ids = &options->filter.pids, .min = 1, .max = UINT32_MAX },
		{ "name", 'n', .text = &options->filter.process_name, .if_empty = "needs a name" },
		REPORT_FILTER_OPTIONS(options),
		{ 0 },
	};
	TRY(rewriting_parse(files, argc, argv, table));
	if (command.off_cpu && options->by)
		return error_usage("--off-cpu is --by wait; give only one");
	options->by = command.off_cpu ? "wait" : options->by;
	TRY(report_filter_finish(options));
	name_output(&command);
	TRY(rewriting_open_output(files, 1));
	struct error *err = convert(&command);
	if (!command.replay)
		return err;
	if (err && err->kind == ERROR_DAMAGED)
		log_info(
			"saved %s events, up to %s into the trace; whatever the damaged part held, "
			"names of methods included, is missing",
			text_count(replay_event_count(command.replay)).text,
			text_duration(replay_position_ns(command.replay)).text);
	return rewriting_conclude(files, err);
}

// clang-format off
COMMAND(convert, run, "Write a trace in another format or wrapping; repair a cut one",
	"Usage: braid convert FILE -o OUT [--format FORMAT]\n"
	"       braid convert NAME.nettrace --format FORMAT     writes NAME with that ending\n"
	"\n"
	"      --format FORMAT    by default the one that OUT's ending names, else nettrace\n"
	"          nettrace       version 6; makes a valid file of a cut or damaged one\n"
	"          html           the page of `braid report --html` (.html)\n"
	"          perfetto       a timeline for ui.perfetto.dev (.perfetto.json, .trace.json);\n"
	"                         chromium is the same\n"
	"          speedscope     profiles for speedscope.app (.speedscope.json)\n"
	"          pprof          a profile for go tool pprof (.pb.gz, .pprof)\n"
	"          folded         a stack a line, for flame graphs (.folded)\n"
	REWRITING_HELP
	SYMBOLS_OPTION_HELP
	"\n"
	"These choose a part, as for `braid report`. Folded stacks hold one measure, by default cpu.\n"
	"  -p, --process-id PID      only this process; may be repeated\n"
	"  -n, --name NAME           only processes of that name\n"
	REPORT_FILTER_HELP
	"      --off-cpu             the same as --by wait\n"
	"\n"
	"The exit code is 3 if the input was cut or damaged; OUT then holds what could be read.\n"
	"\n"
	"Examples:\n"
	"  braid convert killed.nettrace.zst -o repaired.nettrace\n"
	"  braid convert app.nettrace.zst.age --identity key.txt -o app.nettrace\n"
	"  braid convert app.nettrace --format folded -o - | flamegraph.pl > app.svg\n");
// clang-format on
