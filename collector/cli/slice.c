#include "collector/cli/shared/rewriting.h"

struct slice_command {
	struct rewriting files;
	struct replay_options options;
	struct slice_filter filter;
	struct replay *replay;
};

static void slice_command_deinit(struct slice_command *command)
{
	rewriting_deinit(&command->files);
	slice_filter_deinit(&command->filter);
	replay_close(command->replay);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(slice_command_deinit) struct slice_command command = { .options.need_names = true };
	struct rewriting *files = &command.files;
	const char *has_end = NULL;
	const struct command_option table[] = {
		{ "from", .ns = &command.options.from_ns },
		{ "to", .ns = &command.options.to_ns, .given = &has_end },
		{ "process-id", 'p', .ids = &command.filter.pids, .min = 1, .max = UINT32_MAX },
		{ "provider", .texts = &command.filter.providers },
		{ 0 },
	};
	TRY(rewriting_parse(files, argc, argv, table));
	if (has_end && command.options.to_ns <= command.options.from_ns)
		return error_usage("--to must be later than --from");
	TRY(rewriting_open_output(files, 1));
	command.options.identity_path = files->identity_path;
	TRY(replay_open(files->inputs.items[0], &command.options, &command.replay));
	return rewriting_conclude(files,
				  rewriting_run_slice(files, command.replay,
						      command.options.from_ns, &command.filter));
}

// clang-format off
COMMAND(slice, run, "Cut out a part of a trace that stands alone",
	"Usage: braid slice FILE [--from TIME] [--to TIME] [-p PID] [--provider NAME] -o OUT\n"
	"\n"
	"The part has every name, mapping and setting that its events need.\n"
	"\n"
	"      --from TIME        keep events from this time on, counted from the trace's start\n"
	"      --to TIME          and before this one\n"
	"  -p, --process-id PID   keep this process; may be repeated\n"
	"      --provider NAME    keep this provider; may be repeated. Universal.Events is CPU\n"
	"                         samples and scheduling\n"
	REWRITING_HELP
	"\n"
	"Examples:\n"
	"  braid slice app.nettrace --from 10s --to 12s -o stall.nettrace\n"
	"  braid slice node.nettrace.zst -p 1234 -o cart.nettrace\n"
	"  braid slice app.nettrace --provider Microsoft-Windows-DotNETRuntime -o clr.nettrace\n");
// clang-format on
