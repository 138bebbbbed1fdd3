// Finds the command, and turns its result into an exit code.
#include <signal.h>
#include <string.h>

#include "collector/agent/api/page_process.h"
#include "collector/base/log.h"
#include "collector/cli/command.h"
#include "collector/cli/habits.h"
#include "collector/diagnostics/drainer.h"
#include "collector/platform/files/proxy.h"
#include "nettrace/base/cursor.h"

extern const struct command *const commands_begin[] __asm__("__start_braid_commands")
	__attribute__((weak));
extern const struct command *const commands_end[] __asm__("__stop_braid_commands")
	__attribute__((weak));

static const struct command *find_command(const char *name)
{
	for (const struct command *const *entry = commands_begin; entry < commands_end; entry++)
		if (strcmp((*entry)->name, name) == 0)
			return *entry;
	return NULL;
}

#define SUMMARY "Find out why a .NET process is slow, stuck or growing"
#define COMMANDS_HEADING "Commands:\n"
// clang-format off
HELP_ENTRY(program_help, "braid", SUMMARY,
	"Usage: braid COMMAND [OPTIONS]\n"
	"       braid --version\n"
	"\n"
	"braid records .NET runtime events and Linux kernel events into one trace, and says what\n"
	"is wrong. Without root it has only the runtime's events, of your own processes.\n"
	"\n"
	COMMANDS_HEADING
	"\n"
	"`braid COMMAND --help` has the options of each. The exit code is 1 after a failure, 2\n"
	"for wrong usage, and 3 if a trace was cut or damaged.\n"
	"\n"
	"Examples:\n"
	"  braid report -p 1234\n"
	"  braid record -p 1234 --duration 30s -o app.nettrace\n"
	"  braid gc app.nettrace\n");
// clang-format on

static void print_usage(FILE *out)
{
	const char *help = program_help + sizeof("braid") + sizeof(SUMMARY);
	const char *rest = strstr(help, COMMANDS_HEADING) + strlen(COMMANDS_HEADING);
	fwrite(help, 1, (size_t)(rest - help), out);
	for (const struct command *const *entry = commands_begin; entry < commands_end; entry++)
		fprintf(out, "  %-13s %s\n", (*entry)->name, (*entry)->summary);
	fputs(rest, out);
}

static bool is_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static struct error *make_page(char *path, int *exit_code)
{
	char *words[] = { "report", NULL, "--html", "-", NULL };
	TRY(page_process_enter(path, &words[1]));
	return find_command(words[0])->run(ARRAY_SIZE(words) - 1, words, exit_code);
}

static struct error *dispatch(int argc, char **argv, int *exit_code)
{
	if (strcmp(argv[0], "--version") == 0) {
		puts("braid " BRAID_VERSION);
		return NULL;
	}
	if (argc == 1 && strcmp(argv[0], FILE_PROXY_ARGUMENT) == 0) {
		file_proxy_serve();
		return NULL;
	}
	file_proxies_allow();
	if (argc == 1 && strcmp(argv[0], DRAINER_ARGUMENT) == 0) {
		drainer_run();
		return NULL;
	}
	if (argc == 1 && span_starts_with(span_of(argv[0]), PAGE_PROCESS_ARGUMENT))
		return make_page(argv[0] + strlen(PAGE_PROCESS_ARGUMENT), exit_code);
	bool help = is_help(argv[0]) || strcmp(argv[0], "help") == 0;
	if (help && argc == 1) {
		print_usage(stdout);
		return NULL;
	}
	argc -= help;
	argv += help;
	TRY(habits_translate(&argc, &argv));
	const struct command *command = find_command(argv[0]);
	if (!command)
		return error_usage("unknown command '%s'; see `braid --help`", argv[0]);
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		help |= is_help(argv[i]);
	if (help) {
		fputs(command->help, stdout);
		return NULL;
	}
	return command->run(argc, argv, exit_code);
}

int main(int argc, char **argv)
{
	static const int exit_codes[] = {
		[ERROR_FAILED] = 1, [ERROR_USAGE] = 2, [ERROR_DAMAGED] = 3
	};
	if (argc < 2) {
		print_usage(stderr);
		return exit_codes[ERROR_USAGE];
	}
	// Both become errors of the write, so that sessions are still stopped and files closed.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int exit_code = 0;
	struct error *err = dispatch(argc - 1, argv + 1, &exit_code);
	if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
		err = error_first(err, error_from_errno(errno, "writing to standard output"));
	if (err && !exit_code)
		exit_code = exit_codes[err->kind];
	log_error(err);
	return exit_code;
}
