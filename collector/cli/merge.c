#include "collector/base/text.h"
#include "collector/cli/shared/rewriting.h"
#include "collector/store/combine/combine.h"

struct offset {
	struct span path; // Empty for the file that came before the option.
	size_t inputs_before;
	int64_t ns;
};

struct merge_command {
	struct rewriting files;
	struct combine_options options;
	ARRAY(struct offset) offsets;
	ARRAY(struct combine_source) sources;
	struct combine *combine;
};

static void merge_command_deinit(struct merge_command *command)
{
	rewriting_deinit(&command->files);
	combine_close(command->combine);
	array_deinit(&command->offsets);
	array_deinit(&command->sources);
}

static struct error *add_offset(void *context, const char *value)
{
	struct merge_command *command = context;
	const char *equals = strrchr(value, '='), *time = equals ? equals + 1 : value;
	uint64_t ns;
	TRY(parse_duration(time + (*time == '-' || *time == '+'), &ns));
	if (ns > INT64_MAX / 2)
		return error_usage("'%s' is too long", time);
	*array_add(&command->offsets) = (struct offset){
		.path = { (const uint8_t *)value, equals ? (size_t)(equals - value) : 0 },
		.inputs_before = command->files.inputs.count,
		.ns = *time == '-' ? -(int64_t)ns : (int64_t)ns,
	};
	return NULL;
}

static struct error *assign_offset(struct merge_command *command, const struct offset *offset)
{
	// With two files, there is only one that it can mean.
	size_t index = command->sources.count == 2 ? 1 : offset->inputs_before - 1;
	for (size_t i = 0; offset->path.size && i <= command->sources.count; i++)
		if (!i || span_equals(offset->path, command->sources.items[i - 1].path))
			index = i - 1;
	if (!index || index >= command->sources.count)
		return error_usage(
			"--offset places a file other than the first: write it after that "
			"file, or as --offset FILE=TIME");
	command->sources.items[index].has_offset = true;
	command->sources.items[index].offset_ns = offset->ns;
	return NULL;
}

static struct error *list_sources(struct merge_command *command)
{
	size_t pipes = 0;
	array_for_each(path, &command->files.inputs) {
		array_add(&command->sources)->path = *path;
		pipes += strcmp(*path, "-") == 0;
	}
	if (pipes > 1)
		return error_usage("standard input can be read only once");
	array_for_each(offset, &command->offsets)
		TRY(assign_offset(command, offset));
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(merge_command_deinit) struct merge_command command = { 0 };
	struct rewriting *files = &command.files;
	const struct command_option table[] = {
		{ "offset", .read = add_offset, .context = &command },
		{ "same-host", .flag = &command.options.same_host },
		{ 0 },
	};
	TRY(rewriting_parse(files, argc, argv, table));
	TRY(list_sources(&command));
	TRY(rewriting_open_output(files, COMBINE_MAX_INPUTS));
	command.options.identity_path = files->identity_path;
	TRY(combine_open(command.sources.items, command.sources.count, &command.options,
			 &command.combine));
	TRY(rewriting_create_sink(files, combine_trace(command.combine)));
	return rewriting_conclude(files, combine_run(command.combine, files->sink));
}

// clang-format off
COMMAND(merge, run, "Put several traces on one timeline",
	"Usage: braid merge FILE... -o OUT\n"
	"\n"
	"Traces of one boot align exactly, others by wall clock. Processes of different hosts stay\n"
	"apart: where two have one pid, the later gets another and keeps its own as original_pid.\n"
	"\n"
	"      --same-host        traces of other tools, such as dotnet-trace, are from the machine\n"
	"                         of the first of ours; their ids are translated by what it knows\n"
	"      --offset [FILE=]TIME\n"
	"                         FILE, or the file before this option, starts TIME after the\n"
	"                         first file does, whatever the clocks say; may be negative\n"
	REWRITING_HELP
	"\n"
	"Examples:\n"
	"  braid merge web.nettrace db.nettrace.zst -o both.nettrace\n"
	"  braid merge kernel.nettrace dotnet-trace.nettrace --same-host -o joined.nettrace\n"
	"  braid merge before.nettrace after.nettrace --offset after.nettrace=0s -o ab.nettrace\n");
// clang-format on
