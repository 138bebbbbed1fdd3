#include "collector/base/json.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/cli/shared/recording_summary.h"
#include "collector/http/json_tree.h"
#include "collector/kubernetes/pods.h"
#include "collector/model/names.h"
#include "collector/store/replay.h"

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

static struct error *set_path(void *context, const char *value)
{
	struct info_command *command = context;
	if (command->path)
		return error_usage("unexpected word '%s': info reads one file", value);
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

static uint64_t total_events(const struct counted_process *entry)
{
	uint64_t total = 0;
	for (size_t i = 0; i < ORIGIN_COUNT; i++)
		total += entry->events[i];
	return total;
}

static void put_text_if_known(struct json *json, const char *key, const char *text)
{
	if (*text)
		json_put_text(json, key, text);
}

static void put_number_if_known(struct json *json, const char *key, uint64_t number)
{
	if (number)
		json_put_number(json, key, number);
}

static void put_origins(struct json *json, const char *key, const uint64_t *counts)
{
	json_open(json, key, '{');
	json_put_number(json, "user_events", counts[ORIGIN_USER_EVENTS]);
	json_put_number(json, "stream", counts[ORIGIN_STREAM]);
	json_close(json, "}");
}

static void put_process(struct json *json, const struct counted_process *entry)
{
	const struct process *process = &entry->process;
	json_open(json, NULL, '{');
	json_put_number(json, "pid", process->pid);
	json_put_text(json, "name", process->name);
	json_put_number(json, "events", total_events(entry));
	put_origins(json, "sessions", entry->events);
	put_origins(json, "gc_events", entry->gc_events);
	put_number_if_known(json, "parent_pid", process->parent_pid);
	put_number_if_known(json, "local_pid", process->local_pid);
	put_number_if_known(json, "original_pid", process->original_pid);
	put_number_if_known(json, "start_ns", process->start_ns);
	put_number_if_known(json, "exit_ns", process->exit_ns);
	put_text_if_known(json, "host", process->host);
	put_text_if_known(json, "command_line", process->command_line);
	put_text_if_known(json, "cgroup", process->cgroup);
	put_text_if_known(json, "container_id", process->container_id);
	put_text_if_known(json, "runtime_version", process->runtime_version);
	put_text_if_known(json, "session", process->session_kinds);
	put_number_if_known(json, "collect_tracing", process->session_command);
	if (process->pod)
		pod_put_json(json, process->pod);
	json_close(json, "}");
}

static void put_lists(struct json *json, const struct trace_counts *counts)
{
	json_for_each(json, "processes", entry, &counts->processes)
		if (!(*entry)->process.bystander)
			put_process(json, *entry);

	json_for_each_object(json, "providers", provider, &counts->providers) {
		json_put_text(json, "name", provider->name);
		json_put_number(json, "events", provider->count);
	}

	json_for_each_object(json, "configurations", config, &counts->configs) {
		json_put_number(json, "time_ns", config->time_ns);
		json_put_number(json, "offset_ns",
				sub_or_zero(config->time_ns, counts->trace->start_ns));
		json_put_reparsed(json, "settings", config->json);
	}

	omissions_put_json(json, &counts->omissions);
	json_for_each_object(json, "losses", loss, &counts->losses) {
		json_put_text(json, "source", loss->source);
		json_put_text(json, "reason", loss->reason);
		put_number_if_known(json, "pid", loss->pid);
		json_put_number(json, "count", loss->count);
		json_put_number(json, "from_ns", loss->from_ns);
		json_put_number(json, "to_ns", loss->to_ns);
	}
}

static void write_json(struct info_command *command, const struct error *damage)
{
	const struct trace_counts *counts = &command->counts;
	const struct trace *trace = counts->trace;
	struct json *json = &(struct json){ .out = &command->out };
	json_open(json, NULL, '{');
	json_put_number(json, "events", replay_event_count(command->replay));
	json_put_number(json, "lost", counts->lost);
	json_put_boolean(json, "cut_short", counts->cut_short);
	json_put_boolean(json, "complete", !damage);
	json_put_text(json, "clock", trace->clock);
	json_put_number(json, "start_ns", trace->start_ns);
	json_put_number(json, "duration_ns", counts->end_ns - trace->start_ns);
	json_put_text(json, "start_time", text_utc(trace->start_unix_ns).text);
	put_text_if_known(json, "host", trace->host);
	put_text_if_known(json, "boot_id", trace->boot_id);
	put_text_if_known(json, "architecture", trace->architecture);
	// Other traces have a guess.
	put_number_if_known(json, "page_size", *trace->architecture ? trace->page_size : 0);
	put_text_if_known(json, "damage", damage ? damage->message : "");
	put_lists(json, counts);
	json_close(json, "}\n");
}

static void text_process(struct buffer *out, const struct counted_process *entry)
{
	const struct process *process = &entry->process;
	buffer_printf(out, "  %7u  %-16s %11s events", process->pid,
		      text_printable(process_title(process)).text,
		      text_count(total_events(entry)).text);
	if (*process->runtime_version)
		buffer_printf(out, "  .NET %s", text_printable(process->runtime_version).text);
	if (*process->session_kinds && !process_has_session(process))
		buffer_puts(out, "  no session");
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
	buffer_printf(out, "%s events in %s, %s; the file is %s\nStarted %s%s%s; clock %s\n",
		      text_count(replay_event_count(command->replay)).text,
		      text_duration(counts->end_ns - trace->start_ns).text, lost_text(counts).text,
		      damage ? "cut or damaged" : state, text_utc(trace->start_unix_ns).text,
		      *trace->host ? " on " : "", text_printable(trace->host).text,
		      text_printable(trace->clock).text);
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
	buffer_puts(out, counts->omissions.list.count ? "\nLeft out to bound the cost\n" : "");
	array_for_each(omission, &counts->omissions.list) {
		buffer_puts(out, "  ");
		omission_append_text(out, omission, trace->start_ns);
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
	scoped(info_command_deinit) struct info_command command = {
		.sink = { .write = count_record, .count = count_many, .finish = finish },
	};
	const struct command_option table[] = {
		{ OPERANDS, .read = set_path, .context = &command },
		{ "json", .flag = &command.json },
		{ "identity", .text = &command.replay_options.identity_path },
		{ 0 },
	};
	TRY(options_parse(argc, argv, table, NULL));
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
	fwrite(command.out.data, 1, must_be_whole(&command.out).size, stdout);
	return err;
}

// clang-format off
COMMAND(info, run, "Check a trace; show its processes, providers, settings and losses",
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
