#include "collector/cli/shared/recording_summary.h"

#include <fnmatch.h>

#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/model/names.h"

#define MAX_LINES 20

struct short_text lost_text(const struct trace_counts *counts)
{
	return text_format(counts->cut_short ? "%s known to be lost, but a stream was cut short"
					     : "%s lost",
			   text_count(counts->lost).text);
}

static void cut_append_text(struct buffer *out, const struct counted_loss *loss, uint64_t start_ns)
{
	buffer_printf(out,
		      "the stream of %s was cut short (" LOSS_CUT_SHORT "), as by a crash or a "
		      "kill: events after %s may be missing, and cannot be counted",
		      loss->pid ? text_format("pid %u", loss->pid).text : "a process",
		      text_duration(sub_or_zero(loss->from_ns, start_ns)).text);
}

// A runtime numbers the events that it drops, but does not say why it dropped them.
static const char *explanation_of(const struct counted_loss *loss)
{
	if (strcmp(loss->reason, "event_too_large") == 0)
		return ": the runtime drops any event of more than 64 KiB, and its buffer had room";
	if (strcmp(loss->reason, "buffer_full") == 0 && strcmp(loss->source, "stream") == 0)
		return ": the runtime's buffer was full, or an event had more than 64 KiB";
	return "";
}

void loss_append_text(struct buffer *out, const struct counted_loss *loss, uint64_t start_ns)
{
	if (strcmp(loss->reason, LOSS_CUT_SHORT) == 0) {
		cut_append_text(out, loss, start_ns);
		return;
	}
	buffer_printf(out, "%s events lost by %s", text_count(loss->count).text,
		      text_printable(loss->source).text);
	if (loss->pid)
		buffer_printf(out, " in pid %u", loss->pid);
	buffer_printf(out, " (%s) between %s and %s", text_printable(loss->reason).text,
		      text_duration(sub_or_zero(loss->from_ns, start_ns)).text,
		      text_duration(sub_or_zero(loss->to_ns, start_ns)).text);
	buffer_puts(out, explanation_of(loss));
}

static void print_processes(const struct trace_counts *counts)
{
	for (size_t i = 0; i < min_u64(counts->processes.count, MAX_LINES); i++) {
		const struct counted_process *entry = counts->processes.items[i];
		const struct process *process = &entry->process;
		log_info("pid %u (%s, .NET %s): %s events by user_events, %s by stream",
			 process->pid, text_printable(process_title(process)).text,
			 *process->runtime_version ? process->runtime_version : "unknown",
			 text_count(entry->events[ORIGIN_USER_EVENTS]).text,
			 text_count(entry->events[ORIGIN_STREAM]).text);
	}
	if (counts->processes.count > MAX_LINES)
		log_info("`braid info` lists the other .NET processes");
}

static void print_losses(const struct trace_counts *counts)
{
	for (size_t i = 0; i < min_u64(counts->losses.count, MAX_LINES); i++) {
		scoped_buffer struct buffer line = { 0 };
		loss_append_text(&line, &counts->losses.items[i], counts->trace->start_ns);
		log_warning("%s", buffer_text(&line));
	}
	if (counts->losses.count > MAX_LINES)
		log_warning("`braid info` lists the other losses");
}

static void print_omissions(const struct trace_counts *counts)
{
	const struct omissions *omissions = &counts->omissions;
	for (size_t i = 0; i < min_u64(omissions->list.count, MAX_LINES); i++) {
		scoped_buffer struct buffer line = { 0 };
		omission_append_text(&line, &omissions->list.items[i], counts->trace->start_ns);
		log_info("to bound the cost, %s", buffer_text(&line));
	}
	if (omissions->list.count)
		log_info("%s--budget off records all",
			 omissions->list.count > MAX_LINES ? "`braid info` lists the rest; " : "");
}

static bool has_tracepoint_events(const struct trace_counts *counts, const char *pattern)
{
	array_for_each(type, &counts->types) {
		if (!type->schema || type->schema->origin != ORIGIN_TRACEPOINT)
			continue;
		scoped_free char *seen =
			must_format("%s:%s", type->schema->type.provider, type->schema->type.name);
		if (fnmatch(pattern, seen, 0) == 0)
			return true;
	}
	return false;
}

// The private provider comes with gc-collect, and has nothing to say of most collections.
static bool is_silent(const struct trace_counts *counts, const struct recording_config *config,
		      const char *provider)
{
	bool is_companion = strcmp(provider, PROVIDER_CLR_PRIVATE) == 0 &&
			    providers_find(&config->providers, PROVIDER_CLR);
	return !is_companion && !trace_counts_provider_count(counts, provider);
}

static void warn_of_silence(const struct trace_counts *counts,
			    const struct recording_config *config)
{
	array_for_each(provider, &config->providers) {
		if (provider->for_requests || !is_silent(counts, config, provider->name))
			continue;
		log_warning("the provider %s gave no events: %s", provider->name,
			    array_find(entry, &counts->processes,
				       process_has_session(&(*entry)->process))
				    ? "nothing happened, or its name, keywords or level is wrong"
				    : "no .NET runtime was attached");
	}
	array_for_each(name, &config->perf_events)
		if (!has_tracepoint_events(counts, *name))
			log_warning("the tracepoint %s gave no events", *name);
}

void recording_summary_print(const struct trace_counts *counts,
			     const struct recording_config *config)
{
	print_processes(counts);
	warn_of_silence(counts, config);
	print_omissions(counts);
	print_losses(counts);
}
