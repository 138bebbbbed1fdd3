#include <jansson.h>
#include <time.h>

#include "collector/base/json.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/cli/recording_summary.h"
#include "collector/store/replay.h"

enum {
	OPTION_JSON = OPTION_LONG,
	OPTION_IDENTITY
};

struct info_command {
	const char *path;
	bool json;
	struct replay_options replay_options;
	struct replay *replay;
	struct sink sink;
	struct trace_counts counts;
	struct buffer out;
};

static void info_command_deinit(struct info_command *command)
{
	buffer_deinit(&command->out);
	trace_counts_deinit(&command->counts);
	replay_close(command->replay);
}

static struct error *handle_option(void *context, int option, const char *value)
{
	struct info_command *command = context;
	if (option == OPTION_JSON)
		command->json = true;
	else if (option == OPTION_IDENTITY)
		command->replay_options.identity_path = value;
	else if (command->path)
		return error_usage("unexpected word '%s': info reads one file", value);
	else
		command->path = value;
	return NULL;
}

static struct error *count_record(struct sink *sink, const struct record *record)
{
	trace_counts_add(&CONTAINER_OF(sink, struct info_command, sink)->counts, record);
	return NULL;
}

static void count_many(struct sink *sink, const struct record *like, uint64_t count)
{
	trace_counts_add_many(&CONTAINER_OF(sink, struct info_command, sink)->counts, like, count);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	trace_counts_finish(&CONTAINER_OF(sink, struct info_command, sink)->counts, end_ns);
	return NULL;
}

static struct short_text utc_text(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm utc;
	struct short_text result;
	size_t size = strftime(result.text, sizeof(result.text), "%FT%T", gmtime_r(&seconds, &utc));
	snprintf(result.text + size, sizeof(result.text) - size, ".%03uZ",
		 (unsigned)(unix_ns % NS_PER_S / NS_PER_MS));
	return result;
}

static uint64_t total_events(const struct counted_process *entry)
{
	uint64_t total = 0;
	for (size_t i = 0; i < ORIGIN_COUNT; i++)
		total += entry->events[i];
	return total;
}

static void put_text_if_known(struct buffer *out, const char *key, const char *text)
{
	if (*text)
		json_put_text(out, key, text);
}

static void put_number_if_known(struct buffer *out, const char *key, uint64_t number)
{
	if (number)
		json_put_number(out, key, number);
}

// JSON from the file is parsed and written anew, so that a damaged one cannot break ours.
static void put_embedded(struct buffer *out, const char *key, const char *json)
{
	json_t *value = json_loads(json, 0, NULL);
	scoped_free char *text = json_dumps(value, JSON_ENSURE_ASCII);
	json_put_key(out, key);
	buffer_puts(out, text ?: "null");
	json_decref(value);
}

static void put_origins(struct buffer *out, const char *key, const uint64_t *counts)
{
	json_open_member(out, key, '{');
	json_put_number(out, "user_events", counts[ORIGIN_USER_EVENTS]);
	json_put_number(out, "stream", counts[ORIGIN_STREAM]);
	buffer_u8(out, '}');
}

static void put_pod(struct buffer *out, const struct pod *pod)
{
	json_open_member(out, "pod", '{');
	pod_put_json_names(out, pod);
	put_embedded(out, "labels", pod->labels_json);
	buffer_u8(out, '}');
}

static void put_process(struct buffer *out, const struct counted_process *entry)
{
	const struct process *process = &entry->process;
	json_open_element(out);
	json_put_number(out, "pid", process->pid);
	json_put_text(out, "name", process->name);
	json_put_number(out, "events", total_events(entry));
	put_origins(out, "sessions", entry->events);
	put_origins(out, "gc_events", entry->gc_events);
	put_number_if_known(out, "parent_pid", process->parent_pid);
	put_number_if_known(out, "local_pid", process->local_pid);
	put_number_if_known(out, "original_pid", process->original_pid);
	put_number_if_known(out, "start_ns", process->start_ns);
	put_number_if_known(out, "exit_ns", process->exit_ns);
	put_text_if_known(out, "host", process->host);
	put_text_if_known(out, "command_line", process->command_line);
	put_text_if_known(out, "cgroup", process->cgroup);
	put_text_if_known(out, "container_id", process->container_id);
	put_text_if_known(out, "runtime_version", process->runtime_version);
	put_text_if_known(out, "session", process->session_kinds);
	put_number_if_known(out, "collect_tracing", process->session_command);
	if (process->pod)
		put_pod(out, process->pod);
	buffer_u8(out, '}');
}

static void put_lists(struct buffer *out, const struct trace_counts *counts)
{
	json_open_member(out, "processes", '[');
	array_for_each(entry, &counts->processes)
		if (!(*entry)->process.bystander)
			put_process(out, *entry);
	buffer_u8(out, ']');

	json_open_member(out, "providers", '[');
	array_for_each(provider, &counts->providers) {
		json_open_element(out);
		json_put_text(out, "name", provider->name);
		json_put_number(out, "events", provider->count);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');

	json_open_member(out, "configurations", '[');
	array_for_each(config, &counts->configs) {
		json_open_element(out);
		json_put_number(out, "time_ns", config->time_ns);
		json_put_number(out, "offset_ns",
				sub_or_zero(config->time_ns, counts->trace->start_ns));
		put_embedded(out, "settings", config->json);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');

	json_open_member(out, "losses", '[');
	array_for_each(loss, &counts->losses) {
		json_open_element(out);
		json_put_text(out, "source", loss->source);
		json_put_text(out, "reason", loss->reason);
		put_number_if_known(out, "pid", loss->pid);
		json_put_number(out, "count", loss->count);
		json_put_number(out, "from_ns", loss->from_ns);
		json_put_number(out, "to_ns", loss->to_ns);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void write_json(struct info_command *command, const struct error *damage)
{
	const struct trace_counts *counts = &command->counts;
	const struct trace *trace = counts->trace;
	struct buffer *out = &command->out;
	buffer_u8(out, '{');
	json_put_number(out, "events", replay_event_count(command->replay));
	json_put_number(out, "lost", counts->lost);
	json_put_boolean(out, "complete", !damage);
	json_put_text(out, "clock", trace->clock);
	json_put_number(out, "start_ns", trace->start_ns);
	json_put_number(out, "duration_ns", counts->end_ns - trace->start_ns);
	json_put_text(out, "start_time", utc_text(trace->start_unix_ns).text);
	put_text_if_known(out, "host", trace->host);
	put_text_if_known(out, "boot_id", trace->boot_id);
	put_text_if_known(out, "damage", damage ? damage->message : "");
	put_lists(out, counts);
	buffer_puts(out, "}\n");
}

static void text_process(struct buffer *out, const struct counted_process *entry)
{
	const struct process *process = &entry->process;
	buffer_printf(out, "  %7u  %-16s %11s events", process->pid,
		      text_printable(process->name).text, text_count(total_events(entry)).text);
	if (*process->runtime_version)
		buffer_printf(out, "  .NET %s", text_printable(process->runtime_version).text);
	for (unsigned origin = ORIGIN_STREAM; origin <= ORIGIN_USER_EVENTS; origin++)
		if (entry->events[origin])
			buffer_printf(out, "  %s: %s (GC %s)", origin_name(origin),
				      text_count(entry->events[origin]).text,
				      text_count(entry->gc_events[origin]).text);
	if (process->pod)
		buffer_printf(out, "  pod %s/%s", text_printable(process->pod->namespace_name).text,
			      text_printable(process->pod->name).text);
	else if (*process->container_id)
		buffer_printf(out, "  container %.12s", text_printable(process->container_id).text);
	if (*process->host)
		buffer_printf(out, "  on %s", text_printable(process->host).text);
	buffer_u8(out, '\n');
}

static void write_text(struct info_command *command, const struct error *damage)
{
	const struct trace_counts *counts = &command->counts;
	const struct trace *trace = counts->trace;
	struct buffer *out = &command->out;
	const char *state = replay_is_unclosed(command->replay) ? "valid so far" : "complete";
	buffer_printf(out, "%s events in %s, %s lost; the file is %s\nStarted %s%s%s; clock %s\n",
		      text_count(replay_event_count(command->replay)).text,
		      text_duration(counts->end_ns - trace->start_ns).text,
		      text_count(counts->lost).text, damage ? "cut or damaged" : state,
		      utc_text(trace->start_unix_ns).text, *trace->host ? " on " : "",
		      text_printable(trace->host).text, text_printable(trace->clock).text);
	buffer_puts(out, "\nProcesses\n");
	array_for_each(entry, &counts->processes)
		if (!(*entry)->process.bystander)
			text_process(out, *entry);
	buffer_puts(out, "\nProviders\n");
	array_for_each(provider, &counts->providers)
		buffer_printf(out, "  %13s  %s\n", text_count(provider->count).text,
			      text_printable(provider->name).text);
	buffer_puts(out, counts->configs.count ? "\nConfiguration\n" : "");
	array_for_each(config, &counts->configs) {
		buffer_printf(out, "  from %s: ",
			      text_duration(sub_or_zero(config->time_ns, trace->start_ns)).text);
		text_append_printable(out, span_of(config->json));
		buffer_u8(out, '\n');
	}
	buffer_puts(out, counts->losses.count ? "\nLosses\n" : "");
	array_for_each(loss, &counts->losses) {
		buffer_puts(out, "  ");
		loss_append_text(out, loss, trace->start_ns);
		buffer_u8(out, '\n');
	}
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	static const struct option table[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "identity", required_argument, NULL, OPTION_IDENTITY },
		{ 0 },
	};
	scoped(info_command_deinit) struct info_command command = {
		.sink = { .write = count_record, .count = count_many, .finish = finish },
	};
	TRY(options_parse(argc, argv, &(struct option_group){ table, handle_option, &command }, 1,
			  NULL));
	if (!command.path)
		return error_usage("no file: give a trace, or - for standard input");
	TRY(replay_open(command.path, &command.replay_options, &command.replay));
	trace_counts_init(&command.counts, replay_trace(command.replay));
	struct error *err = replay_run(command.replay, &command.sink);
	if (err && err->kind != ERROR_DAMAGED)
		return err;
	if (!err && replay_is_unclosed(command.replay))
		log_warning(
			"the trace was never closed: it is still being recorded, or its recording "
			"failed or was killed; later events are neither here nor counted as lost");
	(command.json ? write_json : write_text)(&command, err);
	if (command.out.failed)
		out_of_memory();
	fwrite(command.out.data, 1, command.out.size, stdout);
	return err;
}

// clang-format off
COMMAND(info, .summary = "Check a trace; show its processes, providers, settings and losses",
	.run = run, .help =
	"Usage: braid info FILE [--json] [--identity FILE]\n"
	"\n"
	"Reads the whole trace. The exit code is 3 if it is cut or damaged.\n"
	"\n"
	"      --json                one JSON object\n"
	"      --identity FILE       the age key of an encrypted trace\n"
	"\n"
	"Examples:\n"
	"  braid info app.nettrace\n"
	"  ssh node cat app.nettrace.zst | braid info - --json\n");
// clang-format on
