#include "collector/cli/trace_input.h"

#include "collector/base/log.h"

enum {
	OPTION_IDENTITY = OPTION_LONG,
	OPTION_GC_SCHEMA
};

static struct error *handle_option(void *context, int option, const char *value)
{
	struct trace_input *input = context;
	if (option == OPTION_IDENTITY)
		input->replay_options.identity_path = value;
	else if (option == OPTION_GC_SCHEMA)
		input->gc_schema_path = value;
	else if (input->path)
		return error_usage(
			"one file at a time: '%s' follows '%s'; `braid merge` joins files", value,
			input->path);
	else
		input->path = value;
	return NULL;
}

static struct error *handle_recording_option(void *context, int option, const char *value)
{
	struct trace_input *input = context;
	struct option_group group = recording_option_group(&input->recording);
	for (const struct option *entry = group.options; entry->name; entry++)
		if (entry->val == option && !input->recording_option)
			input->recording_option = entry->name;
	return group.handle(group.context, option, value);
}

static struct error *check_choice(const struct trace_input *input, const char *command)
{
	const struct target_spec *target = &input->recording.config.target;
	if (!input->path && !recording_options_have_target(&input->recording))
		return error_usage("give a file or a target; see `braid %s --help`", command);
	if (!input->path)
		return input->replay_options.identity_path
			       ? error_usage("--identity is for reading a file")
			       : NULL;
	if (target->name || target->cgroup || target->all || target->command || target->port_path)
		return error_usage(
			"give a file or a target, not both; only -p selects within a file");
	if (input->recording_option)
		return error_usage("--%s is for recording a target, not for reading a file; see "
				   "`braid %s --help`",
				   input->recording_option, command);
	return NULL;
}

struct error *trace_input_parse(struct trace_input *input, int argc, char **argv,
				struct option_group own)
{
	static const struct option options[] = {
		{ "identity", required_argument, NULL, OPTION_IDENTITY },
		{ "gc-schema", required_argument, NULL, OPTION_GC_SCHEMA },
		{ 0 },
	};
	recording_options_init(&input->recording);
	const struct option_group groups[] = {
		{ options, handle_option, input },
		own,
		target_option_group(&input->recording),
		{ recording_option_group(&input->recording).options, handle_recording_option,
		  input },
	};
	TRY(options_parse(argc, argv, groups, ARRAY_SIZE(groups),
			  &input->recording.config.target.command));
	return check_choice(input, argv[0]);
}

struct error *trace_input_open(struct trace_input *input, const char *default_presets,
			       struct trace **trace, int *exit_code)
{
	if (input->path) {
		input->replay_options.no_progress = isatty(STDOUT_FILENO);
		TRY(replay_open(input->path, &input->replay_options, &input->replay));
		*trace = replay_trace(input->replay);
		return NULL;
	}
	struct recording_options *recording = &input->recording;
	recording->recorder.output_on_stdout = true;
	recording->recorder.stop_on_enter = !recording->config.target.command;
	TRY(recording_options_finish(recording, default_presets));
	struct error *err =
		recorder_create(&recording->config, &recording->recorder, &input->recorder);
	if (!err)
		err = recorder_start(input->recorder);
	if (err)
		recording_exit_code(recording, input->recorder, err, exit_code);
	else
		*trace = recorder_trace(input->recorder);
	return err;
}

struct error *trace_input_run(struct trace_input *input, struct sink *sink, int *exit_code)
{
	if (input->replay)
		return replay_run(input->replay, sink);
	if (input->recording.config.target.command || input->recording.recorder.duration_ns)
		log_info("recording");
	else
		log_info("recording; press Ctrl-C to stop");
	struct error *err = recorder_run(input->recorder, sink);
	recording_exit_code(&input->recording, input->recorder, err, exit_code);
	return err;
}

void trace_input_deinit(struct trace_input *input)
{
	replay_close(input->replay);
	recorder_destroy(input->recorder);
	recording_options_deinit(&input->recording);
}
