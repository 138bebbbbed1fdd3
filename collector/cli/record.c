#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/shared/output_name.h"
#include "collector/cli/shared/recording_options.h"
#include "collector/cli/shared/recording_summary.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/output/output_format.h"
#include "collector/pipeline/stop_condition.h"
#include "collector/store/nettrace_sink.h"

#define OUTPUT_STALL_LIMIT_NS (10 * NS_PER_S)
#define STATUS_INTERVAL_NS (250 * NS_PER_MS)

struct record_command {
	struct recording_options options;
	const char *path;
	char *default_path;
	ARRAY(const char *) recipients;
	struct nettrace_sink_options file_options;
	struct conversion conversion;
	struct stop_condition stop;

	struct output *output;
	struct recorder *recorder;
	struct sink sink, *file;
	struct trace_counts counts;
	uint64_t status_due_ns;
	struct error *file_error;
	uint64_t unwritten_count; // Records that came after that error.
	uint64_t record_count;
};

static void record_command_deinit(struct record_command *command)
{
	trace_counts_deinit(&command->counts);
	sink_destroy(command->file);
	output_destroy(command->output);
	recorder_destroy(command->recorder);
	stop_condition_deinit(&command->stop);
	array_deinit(&command->recipients);
	free(command->default_path);
	recording_options_deinit(&command->options);
}

static struct error *check_stop_condition(const struct record_command *command)
{
	const struct stop_condition *stop = &command->stop;
	const struct recording_config *config = &command->options.config;
	TRY(stop_condition_check(stop));
	const struct provider *clr = providers_find(&config->providers, PROVIDER_CLR);
	if (stop->gc_count && !(clr && (clr->keywords & KEYWORD_GC)))
		return error_usage("--stop-after-gcs needs GC events: add --profile gc-collect");
	if (stop->provider && !config->perf_events.count &&
	    !providers_find(&config->providers, stop->provider))
		return error_usage(
			"the stopping event's provider '%s' is not being recorded: add it "
			"with --providers",
			stop->provider);
	return NULL;
}

static bool writes_trace(const struct record_command *command)
{
	return command->conversion.format == NETTRACE_FORMAT;
}

static uint64_t event_count(const struct record_command *command)
{
	return writes_trace(command) ? nettrace_sink_event_count(command->file)
				     : command->record_count;
}

static struct error *choose_format(struct record_command *command)
{
	const struct output_format *given = command->conversion.format;
	const struct output_format *named = output_format_of_path(command->path ?: "");
	if (given && named && given != named)
		return error_usage(
			"the name %s asks for %s, and --format for %s; for both, record a "
			".nettrace and `braid convert` it",
			command->path, named->name, given->name);
	TRY(output_format_choose(command->path ?: "", command->recipients.count,
				 &command->conversion.format));
	if (!writes_trace(command) && command->options.config.rundown == RUNDOWN_END)
		return error_usage("with --rundown end the names come too late for %s: record a "
				   ".nettrace, and `braid convert` it",
				   command->path ?: command->conversion.format->name);
	return NULL;
}

static struct error *parse_arguments(struct record_command *command, int argc, char **argv)
{
	const struct command_option table[] = {
		{ "output", 'o', .text = &command->path },
		{ "format", .read = output_format_read, .context = &command->conversion.format },
		{ "recipient", .texts = &command->recipients },
		{ "segment-duration", .ns = &command->file_options.segment_ns },
		{ "stopping-event-provider-name", .text = &command->stop.provider },
		{ "stopping-event-event-name", .text = &command->stop.event },
		{ "stopping-event-payload-filter", .text = &command->stop.payload_filter },
		{ "stop-after-gcs", .u64 = &command->stop.gc_count, .min = 1, .max = UINT32_MAX },
		{ 0 },
	};
	TRY(recording_options_parse(&command->options, argc, argv, table));
	TRY(recording_options_finish(&command->options, DEFAULT_PRESETS));
	TRY(choose_format(command));
	// The one event that is waited for may be of any kind.
	if (command->stop.provider)
		command->options.config.budget.kept_keywords = UINT64_MAX;
	return check_stop_condition(command);
}

static struct error *open_output(struct record_command *command)
{
	struct output_options options = { .exclusive = !command->path,
					  .stall_limit_ns = OUTPUT_STALL_LIMIT_NS };
	const char *ending = command->recipients.count ? ".nettrace.age"
						       : command->conversion.format->endings[0];
	if (!command->path)
		command->path = command->default_path =
			default_output_name(&command->options.config.target, ending);
	command->file_options.recipients = command->recipients.items;
	command->file_options.recipient_count = command->recipients.count;
	TRY(nettrace_sink_choose_wrapping(command->path, &command->file_options));
	TRY(output_open(command->path, &options, &command->output));
	if (output_is_terminal(command->output))
		return error_usage(
			"a trace is not for a terminal: redirect it, or name a file with -o");
	return NULL;
}

// A write error stops the recording, but the sink goes on taking records, to count the lost ones.
static struct error *check_file(struct record_command *command, struct error *err)
{
	if (unlikely(err)) {
		command->file_error = err;
		recorder_stop(command->recorder);
	}
	return NULL;
}

static void tell_what_is_missing(struct record_command *command)
{
	struct nettrace_extent written = nettrace_sink_written(command->file);
	uint64_t recorded = nettrace_sink_event_count(command->file) + command->unwritten_count;
	uint64_t length_ns = sub_or_zero(written.last_ticks, command->counts.trace->start_ns);
	log_warning("the output holds at least the first %s events, of %s; up to %s more were "
		    "recorded, and are lost",
		    text_count(written.event_count).text, text_duration(length_ns).text,
		    text_count(recorded - written.event_count).text);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct record_command *command = CONTAINER_OF(sink, struct record_command, sink);
	trace_counts_add(&command->counts, record);
	command->record_count++;
	if (unlikely(stop_condition_is_set(&command->stop)))
		sink->done = stop_condition_met(&command->stop, command->counts.trace, record);
	if (likely(!command->file_error))
		return check_file(command, command->file->write(command->file, record));
	command->unwritten_count++;
	return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct record_command *command = CONTAINER_OF(sink, struct record_command, sink);
	const struct trace_counts *counts = &command->counts;
	uint64_t now_ns = clock_now_ns();
	// A launched command shares the terminal, and its lines would run into ours.
	if (now_ns >= command->status_due_ns && !command->options.config.target.command) {
		command->status_due_ns = now_ns + STATUS_INTERVAL_NS;
		log_status("%s  %s  %s events  %s lost  %zu .NET  (%s)",
			   text_duration(now_ns - counts->trace->start_ns).text,
			   text_size(writes_trace(command) ? nettrace_sink_size(command->file)
							   : output_size(command->output))
				   .text,
			   text_count(event_count(command)).text, text_count(counts->lost).text,
			   counts->processes.count,
			   recorder_stopping(command->recorder) ? "stopping"
								: "Enter or Ctrl-C stops");
	}
	if (command->file_error)
		return NULL;
	return check_file(command, sink_advance(command->file, time_ns));
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct record_command *command = CONTAINER_OF(sink, struct record_command, sink);
	trace_counts_finish(&command->counts, end_ns);
	struct error *err = command->file->finish(command->file, end_ns);
	err = error_first(take_ptr(&command->file_error), err);
	err = conversion_conclude(&command->conversion, command->output, err);
	if (err && writes_trace(command))
		tell_what_is_missing(command);
	return err;
}

static struct error *record(struct record_command *command)
{
	struct recording_options *options = &command->options;
	options->recorder.output_on_stdout = command->path && strcmp(command->path, "-") == 0;
	// The recorder first: it forks, and blocks signals, before the output has a thread.
	TRY(recorder_create(&options->config, &options->recorder, &command->recorder));
	TRY(open_output(command));
	TRY(recorder_start(command->recorder));
	struct trace *trace = recorder_trace(command->recorder);
	trace->late_names = options->config.rundown == RUNDOWN_END;
	if (writes_trace(command))
		TRY(nettrace_sink_create(trace, command->output, &command->file_options,
					 &command->file));
	else
		command->file = conversion_create_sink(&command->conversion, trace, command->output,
						       command->path);
	const char *destination =
		options->recorder.output_on_stdout ? "standard output" : command->path;
	log_info("recording to %s", destination);

	trace_counts_init(&command->counts, trace);
	command->sink =
		(struct sink){ .write = write_record, .advance = advance, .finish = finish };
	struct error *err = recorder_run(command->recorder, &command->sink);
	log_status_clear();
	recording_summary_print(&command->counts, &options->config);
	TRY(err);
	log_info("recorded %s events in %s, %s; wrote %s to %s",
		 text_count(event_count(command)).text,
		 text_duration(command->counts.end_ns - trace->start_ns).text,
		 lost_text(&command->counts).text, text_size(output_size(command->output)).text,
		 destination);
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(record_command_deinit) struct record_command command = { 0 };
	TRY(parse_arguments(&command, argc, argv));
	struct error *err = record(&command);
	recording_exit_code(&command.options, command.recorder, err, exit_code);
	return err;
}

// clang-format off
COMMAND(record, run, "Record runtime and kernel events into one trace",
	"Usage: braid record TARGET [-o FILE] [OPTIONS]\n"
	"\n"
	TARGET_HELP
	"\n"
	"What to record:\n"
	"      --profile PROFILE,... by default " DEFAULT_PRESETS ".\n"
	"                            Others are gc-verbose, exceptions, jit, allocations, database,\n"
	"                            requests, request-watch, dotnet-sampled-thread-time, sched,\n"
	"                            thread-time, page-faults, memory and memory-growth, as\n"
	"                            `braid list-profiles` describes. +PROFILE adds to the default\n"
	"      --providers LIST      Name[:keywords[:level[:key=value;...]]],...\n"
	"      --clrevents A+B       keywords of the runtime by name, such as gc+contention\n"
	"      --clreventlevel LogAlways|Critical|Error|Warning|Informational|Verbose\n"
	"                            their level; default Informational; Verbose with waithandle\n"
	"      --perf-events LIST    kernel tracepoints, such as syscalls:sys_enter_openat\n"
	"      --event-ids PROVIDER=1,2, --exclude-event-ids PROVIDER=10\n"
	"                            keep only, or leave out, these events\n"
	"      --frequency HZ        CPU samples per second and CPU; default 999\n"
	"      --min-wait TIME       shortest wait with a stack under thread-time; default 100us\n"
	"\n"
	"How:\n"
	"      --session auto|user-events|stream\n"
	"                            how runtimes send their events; default auto\n"
	"      --rundown start|end|none\n"
	"                            when to ask for the names of code compiled earlier\n"
	"      --runtime-stacks true|false\n"
	"                            whether runtimes attach stacks to their events\n"
	"      --keep-literals       leave query strings and SQL as they are in requests\n"
	"      --diagnostic-source true|false\n"
	"                            whether requests get a status, a trace id and EF Core's SQL\n"
	"      --buffersize MB       the buffer inside each runtime; default by its memory limit\n"
	"      --buffering-mode Drop|Block\n"
	"                            what a runtime does when that is full; Block needs .NET 11\n"
	"      --budget PERCENT|off  record less rather than cost more of one core; by default\n"
	"                            only in a storm, and never what --providers names\n"
	"      --ring-size SIZE      each buffer in the kernel, such as 8MiB\n"
	"      --resume-runtime true|false\n"
	"                            whether to resume runtimes that wait at the diagnostic port\n"
	"      --max-connections N   how many runtimes that port traces at once; default 256\n"
	"\n"
	"Until (or Enter, Ctrl-C, SIGTERM, or the targets' end):\n"
	"      --duration TIME       30s, 5m, 500ms, seconds, or [dd:]hh:mm:ss\n"
	"      --stop-after-gcs N    after that many collections\n"
	"      --stopping-event-provider-name NAME, --stopping-event-event-name NAME,\n"
	"      --stopping-event-payload-filter FIELD:VALUE,...\n"
	"                            at the first event that matches\n"
	"\n"
	"Output:\n"
	"  -o, --output FILE         NAME.nettrace[.zst][.age], or - for standard output. An ending\n"
	"                            of `braid convert`, such as .html, writes that and no trace\n"
	"      --format FORMAT       one of `braid convert`, such as speedscope, in place of a trace\n"
	"      --recipient AGE_KEY   encrypt to this public key; may be repeated\n"
	"      --segment-duration TIME\n"
	"                            the length of the file's self-contained parts; default 10s\n"
	"\n"
	"Examples:\n"
	"  braid record -p 1234 --duration 30s -o app.nettrace\n"
	"  braid record --all --profile cpu-sampling,thread-time -o host.nettrace.zst\n"
	"  braid record --providers Shop:0x3:Verbose --profile gc-collect -- dotnet Shop.dll\n");
// clang-format on
