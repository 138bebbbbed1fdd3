#include "collector/diagnostics/dumps/coredump.h"

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/shared/dump_command.h"

static struct error *set_type(void *type, const char *value)
{
	return coredump_parse_type(value, type);
}

static struct error *set_absolute_path(void *path, const char *value)
{
	*(const char **)path = value;
	return value[0] == '/' ? NULL : error_usage("'%s' is not an absolute path", value);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	struct coredump_options options = { .type = COREDUMP_HEAP };
	const struct command_option table[] = {
		{ "type", .read = set_type, .context = &options.type },
		{ "staging-dir", .read = set_absolute_path, .context = &options.staging_directory },
		{ "max-size", .bytes = &options.max_bytes },
		{ 0 },
	};
	scoped(dump_command_deinit) struct dump_command command = { 0 };
	TRY(dump_command_parse(&command, argc, argv, table));
	TRY(dump_command_open(&command, ".core"));

	options.timeout_ns = command.timeout_ns;
	options.cancel = command.cancel;
	log_status("dumping the memory of pid %u", command.endpoint->pid);
	struct error *err = coredump_take(command.endpoint, &options, command.output);
	log_status_clear();
	TRY(dump_command_explain(&command, err));
	TRY(output_finish(command.output));
	log_info("wrote %s (%s)", command.path, text_size(output_size(command.output)).text);
	return NULL;
}

// clang-format off
COMMAND(coredump, run, "Write a memory dump of a .NET process",
	"Usage: braid coredump TARGET [-o FILE] [OPTIONS]\n"
	"\n"
	"Writes an ELF core file for dotnet-dump, lldb or Visual Studio. FILE is a path on\n"
	"this side, also when the target is in a container. The target is paused meanwhile.\n"
	"\n"
	DUMP_TARGET_HELP
	"\n"
	"Options:\n"
	"  -o, --output FILE         default NAME_yyyyMMdd_HHmmss.core; - is standard output\n"
	"      --type TYPE           what the dump holds; default heap\n"
	"          mini              threads, stacks and modules\n"
	"          triage            as mini, with less personal data\n"
	"          heap              all memory but the modules' code\n"
	"          full              all memory\n"
	"      --staging-dir DIR     a writable directory inside the target, through which\n"
	"                            the dump passes; default its TMPDIR\n"
	"      --max-size SIZE       fail rather than write more, as in 4GiB\n"
	"      --timeout TIME        give up on the target after this long; default 10m\n"
	"\n"
	"Examples:\n"
	"  braid coredump -p 1234 -o app.core\n"
	"  braid coredump -n Shop --type full -o - | zstd > shop.core.zst\n");
// clang-format on
