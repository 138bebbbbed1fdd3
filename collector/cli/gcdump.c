#include "collector/pipeline/gcdump.h"

#include "collector/base/json.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/shared/dump_command.h"
#include "collector/model/names.h"
#include "collector/output/heap/heap_report.h"

#define DEFAULT_TOP 20

static void put_json(struct json *json, const struct dump_command *command,
		     const struct gcdump_summary *summary, size_t rows,
		     const struct heap_report *suspects)
{
	json_open(json, NULL, '{');
	json_put_number(json, "pid", command->endpoint->pid);
	json_put_text(json, "file", command->path);
	json_put_number(json, "objects", summary->objects);
	json_put_number(json, "references", summary->references);
	json_put_number(json, "bytes", summary->bytes);
	json_put_number(json, "pause_ns", summary->pause_ns);
	json_open(json, "types", '[');
	for (size_t i = 0; i < rows; i++) {
		const struct heap_total *type = &summary->types.items[i];
		json_open(json, NULL, '{');
		json_put_text(json, "name", type->name);
		json_put_text(json, "module", type->module);
		json_put_number(json, "count", type->count);
		json_put_number(json, "bytes", type->bytes);
		json_close(json, "}");
	}
	json_close(json, "]");
	if (suspects)
		heap_report_put_suspects(suspects, json);
	else
		json_put_raw(json, "suspects", NULL);
	json_close(json, "}\n");
}

static void put_table(struct buffer *out, const struct gcdump_summary *summary, size_t rows)
{
	buffer_printf(out, "%10s %6s %12s  %s\n", "Size", "Share", "Objects", "Type");
	for (size_t i = 0; i < rows; i++) {
		const struct heap_total *type = &summary->types.items[i];
		buffer_printf(out, "%10s %5.1f%% %12s  ", text_size(type->bytes).text,
			      100.0 * type->bytes / max_u64(summary->bytes, 1),
			      text_count(type->count).text);
		scoped_buffer struct buffer title = { 0 };
		type_append_title(&title, type->name);
		text_append_printable(out, buffer_span(&title));
		buffer_u8(out, '\n');
	}
}

static void report(const struct dump_command *command, const struct gcdump_summary *summary,
		   uint64_t top, bool json, const struct heap_report *suspects)
{
	FILE *stream = strcmp(command->path, "-") == 0 ? stderr : stdout;
	scoped_buffer struct buffer out = { 0 };
	size_t rows = min_u64(top ?: json ? UINT64_MAX : DEFAULT_TOP, summary->types.count);
	if (json)
		put_json(&(struct json){ .out = &out }, command, summary, rows, suspects);
	else
		put_table(&out, summary, rows);
	fputs(buffer_text(&out), stream);
	if (suspects && !json)
		heap_report_print_suspects(suspects, stream);
	fflush(stdout);
	log_info("wrote %s: all %s objects (%s) of %s types; the walk paused the target for %s",
		 command->path, text_count(summary->objects).text, text_size(summary->bytes).text,
		 text_count(summary->types.count).text, text_duration(summary->pause_ns).text);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	struct gcdump_options options = { 0 };
	uint64_t top = 0;
	bool json = false, no_suspects = false;
	const struct command_option table[] = {
		{ "buffersize", .u32 = &options.buffer_mb, .min = 1, .max = GCDUMP_MAX_BUFFER_MB },
		{ "top", .u64 = &top, .min = 1, .max = UINT32_MAX },
		{ "json", .flag = &json },
		{ "no-suspects", .flag = &no_suspects },
		{ 0 },
	};
	scoped(dump_command_deinit) struct dump_command command = { 0 };
	TRY(dump_command_parse(&command, argc, argv, table));
	TRY(dump_command_open(&command, ".gcdump"));

	options.timeout_ns = command.timeout_ns;
	options.cancel = command.cancel;
	scoped(retention_deinit) struct retention retention = { 0 };
	options.graph = no_suspects ? NULL : &retention.dump;
	scoped(gcdump_summary_deinit) struct gcdump_summary summary = { 0 };
	log_status("walking the heap of pid %u", command.endpoint->pid);
	struct error *err = gcdump_take(command.endpoint, &options, command.output, &summary);
	log_status_clear();
	if (summary.may_drop)
		log_warning(
			"before .NET 11 a runtime has no Block buffering, and may drop a part of a "
			"large heap; braid fails if it did");
	TRY(dump_command_explain(&command, err));
	TRY(output_finish(command.output));
	bool has_graph = retention.dump.count;
	if (has_graph)
		TRY(retention_analyse(&retention, &(struct retention_options){ 0 }));
	else if (!no_suspects)
		log_warning(
			"braid has too little memory here to look for suspects; run `braid report` "
			"on the file elsewhere");
	report(&command, &summary, top, json,
	       has_graph ? &(struct heap_report){ .retention = &retention } : NULL);
	return NULL;
}

// clang-format off
COMMAND(gcdump, run, "Write the graph of a managed heap, and show what keeps it alive",
	"Usage: braid gcdump TARGET [-o FILE] [OPTIONS]\n"
	"\n"
	"Forces a full collection, and writes the live objects, their references and the\n"
	"roots for PerfView, Visual Studio or dotnet-gcdump. The target is paused meanwhile.\n"
	"A dump that is not proved complete is not written. It ends with the largest types and\n"
	"the suspects for a leak; `braid report FILE` says more.\n"
	"\n"
	DUMP_TARGET_HELP
	"\n"
	"Options:\n"
	"  -o, --output FILE         default NAME_yyyyMMdd_HHmmss.gcdump; - is standard output\n"
	"      --top N               show N types; default 20, or all with --json\n"
	"      --json                print the totals and the suspects as one JSON object\n"
	"      --no-suspects         save the time and memory that finding them takes\n"
	"      --buffersize MB       the buffer inside the target; by default, enough for its\n"
	"                            heap, within half of the memory that it has left\n"
	"      --timeout TIME        give up on the target after this long; default 5m\n"
	"\n"
	"Examples:\n"
	"  braid gcdump -p 1234 -o app.gcdump\n"
	"  braid gcdump -n Shop --json | jq '.types[0]'\n");
// clang-format on
