#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/rewriting.h"
#include "collector/output/export/export.h"
#include "collector/store/replay.h"

struct format {
	const char *name;
	const char *endings[3]; // Of an output's name that asks for it.
	bool binary;
	enum export_format export; // Not used for nettrace.
};

static const struct format formats[] = {
	{ .name = "nettrace", .binary = true },
	{ "perfetto", { ".perfetto.json", ".trace.json", ".perfetto" }, false, EXPORT_PERFETTO },
	{ "speedscope", { ".speedscope.json", ".speedscope" }, false, EXPORT_SPEEDSCOPE },
	{ "pprof", { ".pb.gz", ".pprof" }, true, EXPORT_PPROF },
	{ "folded", { ".folded" }, false, EXPORT_FOLDED },
};
#define NETTRACE_FORMAT (&formats[0])

struct convert_command {
	struct rewriting files;
	const struct format *format;
	bool off_cpu;
	struct replay *replay;
};

static void convert_command_deinit(struct convert_command *command)
{
	rewriting_deinit(&command->files);
	replay_close(command->replay);
}

static struct error *set_format(void *context, const char *value)
{
	struct convert_command *command = context;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		command->format = &formats[i];
		if (strcasecmp(value, formats[i].name) == 0)
			return NULL;
	}
	return error_usage("'%s' is none of nettrace, perfetto, speedscope, pprof and folded",
			   value);
}

static const struct format *format_by_name(const char *path)
{
	for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++)
		for (size_t i = 0; i < ARRAY_SIZE(format->endings) && format->endings[i]; i++)
			if (span_ends_with(span_of(path), format->endings[i]))
				return format;
	return NETTRACE_FORMAT;
}

static struct error *check_format(struct convert_command *command)
{
	struct span path = span_of(command->files.output_path);
	if (!command->format)
		command->format = format_by_name(command->files.output_path);
	if (command->off_cpu && strcmp(command->format->name, "folded") != 0)
		return error_usage(
			"--off-cpu is for --format folded; the others hold waits anyway");
	if (command->format != NETTRACE_FORMAT &&
	    (command->files.recipients.count || span_ends_with(path, ".zst") ||
	     span_ends_with(path, ".age")))
		return error_usage("only --format nettrace is compressed or encrypted; pipe the "
				   "others through zstd or age");
	return NULL;
}

static struct error *convert(struct convert_command *command)
{
	struct rewriting *files = &command->files;
	struct trace *trace = replay_trace(command->replay);
	struct export_options options = { command->format->export, command->off_cpu };
	if (command->format == NETTRACE_FORMAT)
		TRY(rewriting_create_sink(files, trace));
	else
		files->sink = exporter_create(trace, files->output, &options);
	return replay_run(command->replay, files->sink);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(convert_command_deinit) struct convert_command command = { 0 };
	struct rewriting *files = &command.files;
	const struct command_option table[] = {
		{ "format", .read = set_format, .context = &command },
		{ "off-cpu", .flag = &command.off_cpu },
		{ 0 },
	};
	TRY(rewriting_parse(files, argc, argv, table));
	TRY(check_format(&command));
	TRY(rewriting_open_output(files, 1, command.format->binary));
	struct replay_options options = { .identity_path = files->identity_path,
					  .need_names = true };
	TRY(replay_open(files->inputs.items[0], &options, &command.replay));
	struct error *err = convert(&command);
	if (err && err->kind == ERROR_DAMAGED)
		log_info(
			"saved %s events, up to %s into the trace; whatever the damaged part held, "
			"names of methods included, is missing",
			text_count(replay_event_count(command.replay)).text,
			text_duration(replay_position_ns(command.replay)).text);
	return rewriting_conclude(files, err);
}

// clang-format off
COMMAND(convert, .summary = "Write a trace in another format or wrapping; repair a cut one",
	.run = run, .help =
	"Usage: braid convert FILE -o OUT [--format FORMAT]\n"
	"\n"
	"      --format FORMAT    by default the one that OUT's ending names, else nettrace\n"
	"          nettrace       version 6; makes a valid file of a cut or damaged one\n"
	"          perfetto       a timeline for ui.perfetto.dev (.perfetto.json, .trace.json)\n"
	"          speedscope     profiles for speedscope.app (.speedscope.json)\n"
	"          pprof          a profile for go tool pprof (.pb.gz, .pprof)\n"
	"          folded         a stack a line, for flame graphs (.folded)\n"
	"      --off-cpu          with folded: waits instead of CPU samples\n"
	REWRITING_HELP
	"\n"
	"The exit code is 3 if the input was cut or damaged; OUT then holds what could be read.\n"
	"\n"
	"Examples:\n"
	"  braid convert killed.nettrace.zst -o repaired.nettrace\n"
	"  braid convert app.nettrace.zst.age --identity key.txt -o app.nettrace\n"
	"  braid convert app.nettrace --format folded -o - | flamegraph.pl > app.svg\n");
// clang-format on
