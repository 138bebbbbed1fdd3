// braid memory: who owns the resident memory, and who is growing.
#include "collector/base/log.h"
#include "collector/cli/shared/trace_input.h"
#include "collector/output/memory/review.h"

// A runtime sends its first counters after a second; one that is stopped never does.
#define LONGEST_LOOK_NS (3 * NS_PER_S)
#define SHORTEST_LOOK_NS (400 * NS_PER_MS) // For runtimes to be found.

struct request {
	struct trace_input input;
	bool json, growth;
	struct profile_filter filter;
	struct review *review;
	struct sink patience; // Ends a look once all is known.
};

static void request_deinit(struct request *request)
{
	review_destroy(request->review);
	trace_input_deinit(&request->input);
}

static bool awaits_counters(const struct process *process, const struct process_memory *memory)
{
	if (!process_has_session(process) || process->exit_ns)
		return false;
	return !memory || !(memory->heap.latest.time_ns || heap_has_all_counters(&memory->heap));
}

static struct error *stop_when_known(struct sink *sink, uint64_t time_ns)
{
	struct request *request = CONTAINER_OF(sink, struct request, patience);
	const struct memory_state *state = memory_of(request->review->analyses);
	struct recorder *recorder = request->input.recorder;
	const struct trace *trace = recorder_trace(recorder);
	bool known = time_ns >= trace->start_ns + SHORTEST_LOOK_NS && state->processes.count;
	map_for_each_value(const struct process, process, model_processes(trace->model))
		known &= !awaits_counters(process, map_get(&state->by_serial, process->serial));
	if (known && !recorder_stopping(recorder))
		recorder_stop(recorder);
	return NULL;
}

static struct error *prepare_look(struct recording_options *recording)
{
	struct recording_config *config = &recording->config;
	scoped(counter_selection_deinit) struct counter_selection counters = { 0 };
	TRY(counter_selection_add(&counters, HEAP_COUNTERS));
	counter_selection_providers(&counters, &config->providers);
	config->rundown = RUNDOWN_NONE;
	config->no_runtime_stacks = true;
	recording->recorder.duration_ns = LONGEST_LOOK_NS;
	return NULL;
}

static struct error *parse(struct request *request, int argc, char **argv)
{
	const struct command_option table[] = { { "json", .flag = &request->json }, { 0 } };
	struct trace_input *input = &request->input;
	struct recording_config *config = &input->recording.config;
	input->name_selects = true;
	TRY(trace_input_parse(input, argc, argv, table));
	request->growth =
		input->path || input->recording.recorder.duration_ns || config->target.command;
	if (input->path) {
		request->filter.pids.items = config->target.pids.items;
		request->filter.pids.count = config->target.pids.count;
		request->filter.process_name = config->target.name;
		input->replay_options.need_names = true;
		return NULL;
	}
	if (config->rundown == RUNDOWN_END)
		return error_usage("with --rundown end the names come too late");
	config->memory = true;
	// Each user_events session would leave a descriptor behind in the target.
	if (config->session == SESSION_AUTO)
		config->session = SESSION_STREAM;
	return request->growth ? NULL : prepare_look(&input->recording);
}

static struct error *present(const struct request *request)
{
	const struct memory_state *state = memory_review_conclude(request->review);
	if (!state->processes.count)
		return error_new(
			request->input.path
				? "the trace has no readings of such a process's memory; "
				  "record with --profile +memory-growth"
				: "no memory could be read: the target has ended, or has no "
				  "runtime under --all");
	struct terminal terminal = terminal_of(stdout);
	array_for_each(memory, &state->processes) {
		scoped_buffer struct buffer line = { 0 };
		if (request->json)
			memory_review_put_json(&(struct json){ .out = &line }, NULL,
					       request->review, *memory, request->growth);
		if (request->json || memory != state->processes.items)
			puts(buffer_text(&line));
		if (!request->json)
			memory_review_print(&terminal, request->review, *memory, request->growth);
	}
	if (request->review->profile->overflowed)
		log_warning("there were too many processes or stacks; later ones are missing");
	return array_find(memory, &state->processes, (*memory)->first_ns)
		       ? NULL
		       : error_new("no process's mappings could be read");
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(request_deinit) struct request request = { .patience.advance = stop_when_known };
	TRY(parse(&request, argc, argv));
	struct trace *trace;
	TRY(trace_input_open(&request.input,
			     request.growth ? memory_analysis.presets : "gc-collect", &trace,
			     exit_code));
	request.review = review_create_for(trace, &request.filter, &memory_analysis);
	struct tee tee;
	struct sink *both[] = { request.review->analyses, &request.patience, NULL };
	struct error *damage = request.growth
				       ? trace_input_run(&request.input, both[0], exit_code)
				       : recorder_run(request.input.recorder, tee_init(&tee, both));
	if (damage && damage->kind != ERROR_DAMAGED)
		return damage;
	return error_first(present(&request), damage);
}

// clang-format off
COMMAND(memory, run, "Show who owns the resident memory, and who is growing",
	"Usage: braid memory FILE|TARGET [--duration TIME] [--json]\n"
	"\n"
	"Shows who owns each process's resident memory: the GC's heap, the native heap, the\n"
	"runtime, stacks and files; and how near its limit is. The target is not stopped.\n"
	"\n"
	"      --duration TIME       watch for that long, and say which owners grew, and which\n"
	"                            methods first touched the memory that stayed\n"
	"      --json                an object a line, for each process\n"
	"  -p PID, -n NAME           with a FILE: only these processes\n"
	SYMBOLS_OPTION_HELP
	"      --identity FILE       the key of an encrypted FILE\n"
	"\n"
	TARGET_HELP
	"A command is watched until it ends. A FILE is a snapshot of the agent's, or was recorded\n"
	"with --profile +memory-growth.\n"
	"\n"
	"Examples:\n"
	"  braid memory -p 1234\n"
	"  braid memory -n Shop --duration 1m\n"
	"  braid memory /var/lib/braid/20261224T031502.118Z_killed_4711.nettrace.zst\n");
// clang-format on
