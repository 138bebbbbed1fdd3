// replay_node PID SECONDS CASE...: records a process for so long, and then plays that as a large
// node through the collector's own unwinders, merger, model and sinks. Each CASE is
// `record|agent,CPUS,PROCESSES,SWITCHES`, and gives a line of JSON; the first line is of the tape.
//
// Time is simulated, and the threads take turns, so any machine can show what each would need.
#include <malloc.h>

#include "collector/agent/config/config.h"
#include "collector/analysis/analysis.h"
#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/platform/files/proxy.h"
#include "collector/platform/thread.h"
#include "collector/source/kernel/sched_records.h"
#include "collector/source/stacks/output.h"
#include "collector/source/stacks/sizing.h"
#include "collector/store/flight/flight.h"
#include "collector/symbols/live_namer.h"
#include "tests/bench/node/meter.h"
#include "tests/bench/node/node.h"

#define TICK_NS (50 * NS_PER_MS)
#define WARM_UP_NS (2 * NS_PER_S)
#define MEASURED_NS (2 * NS_PER_S)
// The agent's samples are rare, and its ring has to be full.
#define AGENT_WARM_UP_RECORDS 4000000
#define LONGEST_WARM_UP_NS (30 * NS_PER_S)

struct unwinder {
	struct replay *replay;
	unsigned index;
	pthread_t thread;
	struct stack_output *output;
	uint64_t cpu_ns;
};

struct tally {
	double pipeline_ns[STAGE_COUNT];
	uint64_t sched_ns, records, samples, whole, lost, episodes, metrics;
};

struct replay {
	struct node node;
	struct agent_config *agent; // NULL for `record`.
	struct recording_config config;
	struct source_context context;
	struct stack_sizing sizing;
	struct change_feed *feed;
	struct rule_pool *rules;
	struct unwinder unwinders[MAX_UNWINDERS];
	pthread_barrier_t turn;
	struct sched_records sched;
	struct slot_list slots;
	struct merger_input *slowest; // Holds the merge back by as much as when it was recorded.
	struct namer *namer;
	struct trace trace;
	struct output *output;
	struct flight *flight;
	struct sink *analyses, *store;
	uint64_t now_ns, peak_bytes;
	bool ended;
	struct tally tally;
};

static void check(struct error *err)
{
	if (!err)
		return;
	log_error(err);
	exit(1);
}

static void *unwind_ticks(void *context)
{
	struct unwinder *self = context;
	struct replay *replay = self->replay;
	struct sample_list samples = { 0 };
	while (pthread_barrier_wait(&replay->turn), !replay->ended) {
		node_samples(&replay->node, self->index, replay->sizing.unwinders,
			     replay->now_ns - TICK_NS, replay->now_ns, &samples);
		uint64_t began_ns = clock_thread_cpu_ns();
		stack_output_catch_up(self->output);
		array_for_each(sample, &samples)
			stack_output_take(self->output, sample);
		stack_output_publish(self->output, replay->now_ns, &(struct sample_consumer){ 0 });
		self->cpu_ns += clock_thread_cpu_ns() - began_ns;
		pthread_barrier_wait(&replay->turn);
	}
	array_deinit(&samples);
	return NULL;
}

static void deliver(struct replay *replay, const struct record *record)
{
	meter_stage = STAGE_MODEL;
	model_apply(replay->trace.model, record);
	if (record->flags & RECORD_INTERNAL)
		return;
	meter_stage = STAGE_ANALYSES;
	if (replay->analyses)
		check(replay->analyses->write(replay->analyses, record));
	meter_stage = STAGE_STORE;
	check(replay->store->write(replay->store, record));
}

static void count(struct tally *tally, const struct record *record)
{
	struct loss loss;
	tally->records++;
	tally->samples += record->frame_count > 0;
	tally->whole += record->frame_count && record->frames[record->frame_count - 1] != FRAME_CUT;
	if (record_kind(record) == RECORD_LOSS && builtin_decode(record, &loss))
		tally->lost += loss.count;
}

static void run_pipeline(struct replay *replay)
{
	struct merger *merger = replay->context.merger;
	meter_start();
	meter_stage = STAGE_MERGER;
	merger_collect(merger, replay->now_ns, 0);
	for (struct record *record; (record = merger_next(merger));) {
		node_set_apart(&replay->node, record);
		count(&replay->tally, record);
		deliver(replay, record);
		meter_stage = STAGE_MERGER;
	}
	meter_stage = STAGE_ANALYSES;
	if (replay->analyses)
		check(sink_advance(replay->analyses, merger_position(merger)));
	meter_stage = STAGE_STORE;
	check(sink_advance(replay->store, merger_position(merger)));
	meter_stop(replay->tally.pipeline_ns);
}

static void run_tick(struct replay *replay)
{
	replay->now_ns += TICK_NS;
	change_feed_publish(replay->feed, replay->now_ns);
	pthread_barrier_wait(&replay->turn);
	pthread_barrier_wait(&replay->turn);

	node_slots(&replay->node, replay->now_ns - TICK_NS, replay->now_ns, &replay->slots);
	uint64_t began_ns = clock_thread_cpu_ns();
	array_for_each(taped, &replay->slots)
		sched_records_push(&replay->sched, &taped->slot, taped->cpu);
	kernel_input_publish(&replay->sched.in, replay->now_ns, 0);
	replay->tally.sched_ns += clock_thread_cpu_ns() - began_ns;

	merger_publish(replay->slowest, replay->now_ns - replay->node.tape->delay_ns);
	run_pipeline(replay);
	replay->peak_bytes = max_u64(replay->peak_bytes, meter_resident_bytes());
}

static void on_episode(void *taker, const struct episode *episode)
{
	((struct tally *)taker)->episodes++;
}

static void on_metric(void *taker, const struct metric *metric, uint64_t serial, const char *label,
		      uint64_t value)
{
	((struct tally *)taker)->metrics++;
}

static void on_shedding(void *context, const struct loss *loss)
{
}

static struct error *make_sinks(struct replay *replay)
{
	if (!replay->agent) {
		TRY(output_open("/dev/null", NULL, &replay->output));
		return nettrace_sink_create(&replay->trace, replay->output, NULL, &replay->store);
	}
	replay->analyses = analyses_create(&(struct analysis_context){ .trace = &replay->trace,
								       .endless = true,
								       .on_episode = on_episode,
								       .on_metric = on_metric,
								       .taker = &replay->tally });
	struct flight_options options = { .window_ns = replay->agent->window_ns,
					  .max_size = replay->agent->ring_size,
					  .on_loss = on_shedding };
	TRY(flight_create(&replay->trace, &options, &replay->flight));
	replay->store = flight_sink(replay->flight);
	return NULL;
}

static struct error *configure(struct replay *replay, const char *words)
{
	struct node *node = &replay->node;
	char *at = strchr(words, ',') ?: "";
	unsigned *numbers[] = { &node->cpus, &node->processes, &node->switches };
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && *at == ','; i++)
		*numbers[i] = (unsigned)strtoul(at + 1, &at, 10);
	if (!node->cpus || !node->processes || node->cpus % (TAPE_CPUS * node->processes))
		return error_usage("%s: each process needs the same even number of CPUs", words);
	if (span_starts_with(span_of(words), "agent,")) {
		TRY(config_parse(span_of("targets: {all: true}"), &replay->agent));
		replay->config = replay->agent->recording;
	} else {
		recording_config_init(&replay->config);
		TRY(presets_apply(&replay->config, DEFAULT_PRESETS));
	}
	node->hz = replay->config.frequency_hz;
	replay->sizing = stack_sizing_choose(&replay->config, node->cpus);
	return NULL;
}

static void declare(void *context, const struct record *record)
{
	struct replay *replay = context;
	change_feed_add(replay->feed, record);
	deliver(replay, record);
}

static struct error *start(struct replay *replay, struct module_store *modules)
{
	uint64_t start_ns = replay->now_ns = replay->node.start_ns = clock_now_ns();
	struct source_context *context = &replay->context;
	*context = (struct source_context){
		.config = &replay->config,
		.start_ns = start_ns,
		.merger = merger_create(&(struct merger_options){
			.memory_budget = merger_budget_for(replay->node.cpus),
			.max_wait_ns = 10 * NS_PER_S }),
	};
	replay->namer = live_namer_create(modules);
	replay->trace = (struct trace){ .start_ns = start_ns,
					.cpu_count = replay->node.cpus,
					.pointer_size = sizeof(void *),
					.live = true,
					.schemas = schemas_create(),
					.model = model_create(replay->namer) };
	TRY(make_sinks(replay));
	replay->slowest = merger_add_input(context->merger, "stream", 0, INPUT_ESSENTIAL, 0);
	replay->sched.in = kernel_input_open(context, "sched", INPUT_ESSENTIAL);

	unsigned count = replay->sizing.unwinders;
	replay->feed = change_feed_create(modules, count);
	replay->rules = rule_pool_create(count);
	node_declare(&replay->node, declare, replay);
	file_proxies_expect(count);
	pthread_barrier_init(&replay->turn, NULL, count + 1);
	change_feed_publish(replay->feed, start_ns + 1);
	for (unsigned i = 0; i < count; i++) {
		struct unwinder *unwinder = &replay->unwinders[i];
		struct stack_output_options options = { replay->feed, i, replay->rules,
							replay->sizing.cpus_each };
		*unwinder = (struct unwinder){
			.replay = replay,
			.index = i,
			.output = stack_output_create(context, &options),
		};
		stack_output_catch_up(unwinder->output);
		TRY(thread_start(&unwinder->thread, "unwinder", unwind_ticks, unwinder));
	}
	return NULL;
}

static void stop(struct replay *replay)
{
	replay->ended = true;
	pthread_barrier_wait(&replay->turn);
	for (unsigned i = 0; i < replay->sizing.unwinders; i++) {
		pthread_join(replay->unwinders[i].thread, NULL);
		stack_output_destroy(replay->unwinders[i].output);
	}
	change_feed_destroy(replay->feed);
	rule_pool_destroy(replay->rules);
	sched_records_deinit(&replay->sched);
	merger_close_input(replay->slowest);
	merger_destroy(replay->context.merger);
	sink_destroy(replay->analyses);
	if (replay->flight)
		flight_destroy(replay->flight);
	else
		sink_destroy(replay->store);
	output_destroy(replay->output);
	model_destroy(replay->trace.model);
	live_namer_destroy(replay->namer);
	schemas_destroy(replay->trace.schemas);
	array_deinit(&replay->slots);
}

struct unwinding {
	double all, busiest, proxies; // In percent of a core.
};

static struct unwinding run_for(struct replay *replay, uint64_t duration_ns)
{
	replay->tally = (struct tally){ 0 };
	for (unsigned i = 0; i < replay->sizing.unwinders; i++)
		replay->unwinders[i].cpu_ns = 0;
	uint64_t proxies_ns = meter_children_cpu_ns(), all_ns = 0, busiest_ns = 0;
	for (uint64_t end_ns = replay->now_ns + duration_ns; replay->now_ns < end_ns;)
		run_tick(replay);
	proxies_ns = sub_or_zero(meter_children_cpu_ns(), proxies_ns);
	for (unsigned i = 0; i < replay->sizing.unwinders; i++) {
		all_ns += replay->unwinders[i].cpu_ns;
		busiest_ns = max_u64(busiest_ns, replay->unwinders[i].cpu_ns);
	}
	// An unwinder waits while a proxy works for it.
	busiest_ns += proxies_ns / replay->sizing.unwinders;
	double percent = 100.0 / (double)duration_ns;
	return (struct unwinding){ (double)all_ns * percent, (double)busiest_ns * percent,
				   (double)proxies_ns * percent };
}

static void print_pair(const char *key, double value)
{
	printf(", \"%s\": %.3f", key, value);
}

static void measure(struct replay *replay, uint64_t bytes_before)
{
	static const char *const stages[] = { "merger", "model", "analyses", "store" };
	const struct node *node = &replay->node;
	uint64_t rate = (uint64_t)node->cpus * (node->hz + node->switches);
	uint64_t filling_ns = min_u64(AGENT_WARM_UP_RECORDS * NS_PER_S / rate, LONGEST_WARM_UP_NS);
	struct unwinding cold = run_for(replay, NS_PER_S);
	run_for(replay, max_u64(WARM_UP_NS - NS_PER_S, replay->agent ? filling_ns : 0));
	uint64_t duration_ns = max_u64(MEASURED_NS, replay->agent ? filling_ns / 2 : 0);
	duration_ns -= duration_ns % TICK_NS;
	struct unwinding warm = run_for(replay, duration_ns);

	const struct tally *tally = &replay->tally;
	double percent = 100.0 / (double)duration_ns, pipeline = 0;
	printf("{\"unwinders\": %u", replay->sizing.unwinders);
	print_pair("records/s", (double)tally->records * NS_PER_S / (double)duration_ns);
	print_pair("lost", (double)tally->lost);
	print_pair("% whole", 100.0 * (double)tally->whole / (double)tally->samples);
	print_pair("unwinding", warm.all);
	print_pair("proxies", warm.proxies);
	print_pair("busiest unwinder", warm.busiest);
	print_pair("the same at first", cold.busiest);
	print_pair("sched", (double)tally->sched_ns * percent);
	for (size_t i = 0; i < STAGE_COUNT; i++) {
		print_pair(stages[i], tally->pipeline_ns[i] * percent);
		pipeline += tally->pipeline_ns[i] * percent;
	}
	print_pair("pipeline", pipeline);
	uint64_t own_bytes = bytes_before + array_memory(&replay->slots);
	print_pair("MiB", (double)sub_or_zero(replay->peak_bytes, own_bytes) / MIB);
	print_pair("rings MiB",
		   (double)(replay->sizing.ring_size * replay->sizing.unwinders) / MIB);
	if (replay->flight)
		print_pair("window s", (double)flight_usage(replay->flight).whole_ns / NS_PER_S);
	puts("}");
	fflush(stdout);
}

// Under the real pid, and for good: the copies then find the files open.
static struct module_store *open_modules(const struct tape *tape)
{
	struct module_store *modules = module_store_create();
	module_store_note_process(modules, tape->pid, 0);
	struct mapping_info mapping;
	array_for_each(record, &tape->declarations)
		if (record_kind(record) == RECORD_MAPPING && builtin_decode(record, &mapping))
			module_store_acquire(modules, tape->pid, &mapping, 0);
	return modules;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], FILE_PROXY_ARGUMENT) == 0) {
		file_proxy_serve();
		return 0;
	}
	if (argc < 3)
		return 2;
	file_proxies_allow();
	const struct tape *tape;
	check(tape_record((uint32_t)strtoul(argv[1], NULL, 10),
			  strtoull(argv[2], NULL, 10) * NS_PER_S, &tape));
	printf("{\"samples\": %zu", tape->samples.count);
	print_pair("switches", (double)tape->slots.count);
	print_pair("KiB a stack", (double)tape->stack_bytes / KIB / (double)tape->samples.count);
	print_pair("ms in the merger", (double)tape->delay_ns / NS_PER_MS);
	puts("}");
	fflush(stdout);

	struct module_store *modules = open_modules(tape);
	tape_stand_in_for_all();
	for (int i = 3; i < argc; i++) {
		struct replay replay = { .node.tape = tape };
		malloc_trim(0);
		uint64_t bytes_before = meter_resident_bytes();
		check(configure(&replay, argv[i]) ?: start(&replay, modules));
		measure(&replay, bytes_before);
		stop(&replay);
	}
	return 0;
}
