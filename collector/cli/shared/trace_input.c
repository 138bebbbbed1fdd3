#include "collector/cli/shared/trace_input.h"

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/kubernetes/pod_sink.h"
#include "collector/kubernetes/pod_watch.h"
#include "collector/symbols/directory_namer.h"

static struct error *set_path(void *context, const char *value)
{
	struct trace_input *input = context;
	if (input->path && strcmp(value, "topN") == 0)
		return error_usage(
			"leave out topN: `braid report FILE --by cpu` lists the methods");
	if (input->path)
		return error_usage(
			"one file at a time: '%s' follows '%s'; `braid merge` joins files", value,
			input->path);
	input->path = value;
	return NULL;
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
	if ((target->name && !input->name_selects) || target->cgroup || target->all ||
	    target->command || target->port_path)
		return error_usage("give a file or a target, not both; only %s within a file",
				   input->name_selects ? "-p and -n select" : "-p selects");
	if (input->recording.first_given)
		return error_usage("--%s is for recording a target, not for reading a file; see "
				   "`braid %s --help`",
				   input->recording.first_given, command);
	return NULL;
}

struct error *trace_input_parse(struct trace_input *input, int argc, char **argv,
				const struct command_option *own)
{
	const struct command_option table[] = {
		{ OPERANDS, .read = set_path, .context = input },
		{ "identity", .text = &input->replay_options.identity_path },
		{ "gc-schema", .text = &input->gc_schema_path },
		{ "symbols", .read = directory_namer_add, .context = &input->symbols },
		{ .more = own },
	};
	TRY(recording_options_parse(&input->recording, argc, argv, table));
	return check_choice(input, argv[0]);
}

struct error *trace_input_open(struct trace_input *input, const char *default_presets,
			       struct trace **trace, int *exit_code)
{
	if (input->path) {
		input->replay_options.no_progress = isatty(STDOUT_FILENO) && !input->open_outputs;
		if (input->open_outputs)
			TRY(input->open_outputs(input->context));
		TRY(replay_open(input->path, &input->replay_options, &input->replay));
		*trace = replay_trace(input->replay);
		model_add_namer((*trace)->model, input->symbols);
		return NULL;
	}
	struct recording_options *recording = &input->recording;
	recording->recorder.output_on_stdout = true;
	recording->recorder.stop_on_enter = !recording->config.target.command;
	TRY(recording_options_finish(recording, default_presets));
	struct error *err =
		recorder_create(&recording->config, &recording->recorder, &input->recorder);
	if (!err && input->open_outputs)
		err = input->open_outputs(input->context);
	if (!err)
		err = recorder_start(input->recorder);
	if (err) {
		recording_exit_code(recording, input->recorder, err, exit_code);
		return err;
	}
	*trace = recorder_trace(input->recorder);
	model_add_namer((*trace)->model, input->symbols);
	return NULL;
}

struct error *trace_input_run(struct trace_input *input, struct sink *sink, int *exit_code)
{
	if (input->replay)
		return replay_run(input->replay, sink);
	if (input->recording.recorder.duration_ns)
		log_info("recording for %s",
			 text_duration(input->recording.recorder.duration_ns).text);
	else if (input->recording.config.target.command)
		log_info("recording");
	else
		log_info("recording; press Ctrl-C to stop");
	struct error *err = recorder_run(input->recorder, sink);
	recording_exit_code(&input->recording, input->recorder, err, exit_code);
	return err;
}

struct error *trace_input_run_naming_pods(struct trace_input *input, struct sink *sink,
					  int *exit_code)
{
	if (input->path)
		return trace_input_run(input, sink, exit_code);
	struct pods *pods = pods_of_this_node();
	struct pod_sink with_pods;
	pod_sink_init(&with_pods, recorder_trace(input->recorder), pods, sink);
	struct error *err = trace_input_run(input, &with_pods.sink, exit_code);
	pods_destroy(pods);
	return err;
}

void trace_input_deinit(struct trace_input *input)
{
	replay_close(input->replay);
	recorder_destroy(input->recorder);
	directory_namer_destroy(input->symbols);
	recording_options_deinit(&input->recording);
}
