#include <inttypes.h>
#include <jansson.h>
#include <time.h>

#include "collector/cli/command.h"
#include "collector/cli/recording_summary.h"
#include "collector/pipeline/replay.h"
#include "collector/platform/text.h"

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
	struct census census;
	struct buffer out;
};

static void info_command_deinit(struct info_command *command)
{
	buffer_deinit(&command->out);
	census_deinit(&command->census);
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
	census_add(&CONTAINER_OF(sink, struct info_command, sink)->census, record);
	return NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	census_finish(&CONTAINER_OF(sink, struct info_command, sink)->census, end_ns);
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

static uint64_t total_events(const struct census_process *entry)
{
	uint64_t total = 0;
	for (size_t i = 0; i < ORIGIN_COUNT; i++)
		total += entry->events[i];
	return total;
}

// Adds ,"key":"text" unless the text is empty.
static void json_text_if_known(struct buffer *out, const char *key, const char *text)
{
	if (!*text)
		return;
	buffer_printf(out, ",\"%s\":", key);
	text_append_json(out, span_of(text));
}

static void json_number_if_known(struct buffer *out, const char *key, uint64_t number)
{
	if (number)
		buffer_printf(out, ",\"%s\":%" PRIu64, key, number);
}

// JSON from the file is parsed and written anew, so that a damaged one cannot break ours.
static void json_embedded(struct buffer *out, const char *json)
{
	json_t *value = json_loads(json, 0, NULL);
	scoped_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);
	buffer_puts(out, text ?: "null");
	json_decref(value);
}

static void json_origins(struct buffer *out, const char *key, const uint64_t *counts)
{
	buffer_printf(out, ",\"%s\":{\"user_events\":%" PRIu64 ",\"stream\":%" PRIu64 "}", key,
		      counts[ORIGIN_USER_EVENTS], counts[ORIGIN_STREAM]);
}

static void json_pod(struct buffer *out, const struct pod *pod)
{
	buffer_puts(out, ",\"pod\":{\"labels\":");
	json_embedded(out, pod->labels_json);
	json_text_if_known(out, "namespace", pod->namespace_name);
	json_text_if_known(out, "name", pod->name);
	json_text_if_known(out, "uid", pod->uid);
	json_text_if_known(out, "container", pod->container);
	buffer_u8(out, '}');
}

static void json_process(struct buffer *out, const struct census_process *entry)
{
	const struct process *process = &entry->process;
	buffer_printf(out, "{\"pid\":%u,\"name\":", process->pid);
	text_append_json(out, span_of(process->name));
	buffer_printf(out, ",\"events\":%" PRIu64, total_events(entry));
	json_origins(out, "sessions", entry->events);
	json_origins(out, "gc_events", entry->gc_events);
	json_number_if_known(out, "parent_pid", process->parent_pid);
	json_number_if_known(out, "local_pid", process->local_pid);
	json_number_if_known(out, "original_pid", process->original_pid);
	json_number_if_known(out, "start_ns", process->start_ns);
	json_number_if_known(out, "exit_ns", process->exit_ns);
	json_text_if_known(out, "host", process->host);
	json_text_if_known(out, "command_line", process->command_line);
	json_text_if_known(out, "cgroup", process->cgroup);
	json_text_if_known(out, "container_id", process->container_id);
	json_text_if_known(out, "runtime_version", process->runtime_version);
	json_text_if_known(out, "session", process->session_kinds);
	json_number_if_known(out, "collect_tracing", process->session_command);
	if (process->pod)
		json_pod(out, process->pod);
	buffer_u8(out, '}');
}

static void json_separate(struct buffer *out)
{
	if (out->size && out->data[out->size - 1] != '[')
		buffer_u8(out, ',');
}

static void json_lists(struct buffer *out, const struct census *census)
{
	buffer_puts(out, ",\"processes\":[");
	array_for_each(entry, &census->processes) {
		if ((*entry)->process.bystander)
			continue;
		json_separate(out);
		json_process(out, *entry);
	}
	buffer_puts(out, "],\"providers\":[");
	array_for_each(provider, &census->providers) {
		json_separate(out);
		buffer_puts(out, "{\"name\":");
		text_append_json(out, span_of(provider->name));
		buffer_printf(out, ",\"events\":%" PRIu64 "}", provider->count);
	}
	buffer_puts(out, "],\"configurations\":[");
	array_for_each(config, &census->configs) {
		json_separate(out);
		buffer_printf(
			out, "{\"time_ns\":%" PRIu64 ",\"offset_ns\":%" PRIu64 ",\"settings\":",
			config->time_ns, sub_or_zero(config->time_ns, census->trace->start_ns));
		json_embedded(out, config->json);
		buffer_u8(out, '}');
	}
	buffer_puts(out, "],\"losses\":[");
	array_for_each(loss, &census->losses) {
		json_separate(out);
		buffer_printf(out,
			      "{\"count\":%" PRIu64 ",\"from_ns\":%" PRIu64 ",\"to_ns\":%" PRIu64,
			      loss->count, loss->from_ns, loss->to_ns);
		json_number_if_known(out, "pid", loss->pid);
		json_text_if_known(out, "source", loss->source);
		json_text_if_known(out, "reason", loss->reason);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void write_json(struct info_command *command, const struct error *damage)
{
	const struct census *census = &command->census;
	const struct trace *trace = census->trace;
	struct buffer *out = &command->out;
	buffer_printf(out,
		      "{\"events\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"complete\":%s,\"clock\":",
		      replay_event_count(command->replay), census->lost, damage ? "false" : "true");
	text_append_json(out, span_of(trace->clock));
	buffer_printf(out, ",\"start_ns\":%" PRIu64 ",\"duration_ns\":%" PRIu64, trace->start_ns,
		      census->end_ns - trace->start_ns);
	json_text_if_known(out, "start_time", utc_text(trace->start_unix_ns).text);
	json_text_if_known(out, "host", trace->host);
	json_text_if_known(out, "boot_id", trace->boot_id);
	json_text_if_known(out, "damage", damage ? damage->message : "");
	json_lists(out, census);
	buffer_puts(out, "}\n");
}

static void text_process(struct buffer *out, const struct census_process *entry)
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
	const struct census *census = &command->census;
	const struct trace *trace = census->trace;
	struct buffer *out = &command->out;
	buffer_printf(out, "%s events in %s, %s lost; the file is %s\nStarted %s%s%s; clock %s\n",
		      text_count(replay_event_count(command->replay)).text,
		      text_duration(census->end_ns - trace->start_ns).text,
		      text_count(census->lost).text, damage ? "cut or damaged" : "complete",
		      utc_text(trace->start_unix_ns).text, *trace->host ? " on " : "",
		      text_printable(trace->host).text, text_printable(trace->clock).text);
	buffer_puts(out, "\nProcesses\n");
	array_for_each(entry, &census->processes)
		if (!(*entry)->process.bystander)
			text_process(out, *entry);
	buffer_puts(out, "\nProviders\n");
	array_for_each(provider, &census->providers)
		buffer_printf(out, "  %13s  %s\n", text_count(provider->count).text,
			      text_printable(provider->name).text);
	buffer_puts(out, census->configs.count ? "\nConfiguration\n" : "");
	array_for_each(config, &census->configs) {
		buffer_printf(out, "  from %s: ",
			      text_duration(sub_or_zero(config->time_ns, trace->start_ns)).text);
		text_append_printable(out, span_of(config->json));
		buffer_u8(out, '\n');
	}
	buffer_puts(out, census->losses.count ? "\nLosses\n" : "");
	array_for_each(loss, &census->losses) {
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
		.sink = { .write = count_record, .finish = finish },
	};
	TRY(options_parse(argc, argv, &(struct option_group){ table, handle_option, &command }, 1,
			  NULL));
	if (!command.path)
		return error_usage("no file: give a trace, or - for standard input");
	TRY(replay_open(command.path, &command.replay_options, &command.replay));
	census_init(&command.census, replay_trace(command.replay));
	struct error *err = replay_run(command.replay, &command.sink);
	if (err && err->kind != ERROR_DAMAGED)
		return err;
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
