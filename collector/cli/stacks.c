// braid stacks: what every thread is doing now.
#include "collector/base/log.h"
#include "collector/cli/shared/recording_options.h"
#include "collector/pipeline/thread_stacks.h"

static void print(const struct thread_groups *groups, bool json, bool full)
{
	scoped_buffer struct buffer lines = { 0 };
	struct terminal terminal = terminal_of(stdout);
	if (json)
		thread_groups_append_json(groups, &lines);
	else
		thread_groups_print(groups, &terminal, full);
	fputs(buffer_text(&lines), stdout);
	if (groups->missed)
		log_warning("%s could not be reached in time",
			    text_counted(groups->missed, "more thread").text);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	bool json = false, full = false;
	char **command = NULL;
	const struct command_option table[] = {
		{ "json", .flag = &json },
		{ "full", .flag = &full },
		{ 0 },
	};
	scoped(recording_options_deinit) struct recording_options options = { 0 };
	TRY(target_options_parse(&options, argc, argv, table, &command));
	if (command)
		return error_usage("stacks looks at a process that is running; give -p PID");
	TRY(recording_options_finish(&options, NULL));
	struct thread_groups *groups = NULL;
	TRY(thread_stacks_take(&options.config.target, &(struct recorder_options){ 0 }, &groups));
	print(groups, json, full);
	sink_destroy(&groups->sink);
	return NULL;
}

// clang-format off
COMMAND(stacks, run, "Show what every thread is doing now",
	"Usage: braid stacks TARGET [--full] [--json]\n"
	"\n"
	"Shows what every thread is doing now, from the kernel to C#, and for how long it\n"
	"has waited. Threads that do the same are one group; idle ones come last. The\n"
	"target is not stopped.\n"
	"\n"
	"  -p, --process-id PID      a process; may be repeated\n"
	"  -n, --name NAME           every process of that name\n"
	"      --cgroup DIR          every process in or below a cgroup\n"
	"  -a, --all                 every .NET process in this PID namespace\n"
	"      --full                every frame and every thread id, of idle threads too\n"
	"      --json                a line for each group, with every frame\n"
	"\n"
	"Examples:\n"
	"  braid stacks -p 1234\n"
	"  braid stacks -n Shop --json | jq '[(.tids | length), .waits_for, .method]'\n");
// clang-format on
