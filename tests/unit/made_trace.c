#include "tests/unit/made_trace.h"

#include <inttypes.h>
#include <xxhash.h>

#include "collector/record/stored.h"
#include "nettrace/labels.h"

#define PROCESS_COUNT 3
#define FIRST_PID 100
#define NATIVE_BASE UINT64_C(0x7f0000000000)
#define JIT_BASE UINT64_C(0x7e0000000000)
#define FUNCTION_COUNT 12
#define FUNCTION_SIZE UINT64_C(64)
#define CGROUP_ID 77

static void describe_switch(struct transcript *transcript, const struct record *record,
			    struct buffer *line)
{
	struct context_switch change;
	builtin_decode(record, &change);
	const struct model *model = transcript->trace->model;
	const struct thread *previous = model_find_thread(model, (uint32_t)change.previous_tid);
	const struct thread *waker = model_find_thread(model, (uint32_t)change.waker_tid);
	buffer_printf(line, " %" PRIu64 " after %s woken by %s", change.off_ns,
		      previous ? previous->name : "?", waker ? waker->name : "?");
}

static void describe_payload(struct transcript *transcript, const struct record *record,
			     struct buffer *line)
{
	struct throttle throttle;
	if (record_kind(record) == RECORD_TARGET_SWITCH) {
		describe_switch(transcript, record, line);
	} else if (record_kind(record) == RECORD_THROTTLE && builtin_decode(record, &throttle)) {
		const struct cgroup *cgroup =
			model_find_cgroup(transcript->trace->model, throttle.cgroup_id);
		buffer_printf(line, " %s", cgroup ? cgroup->path : "?");
	} else {
		buffer_printf(line, " %zu:%" PRIx64, record->payload.size,
			      XXH3_64bits(record->payload.data, record->payload.size));
	}
	buffer_printf(line, " %" PRIx64, XXH3_64bits(record->labels.data, record->labels.size));
}

static void describe_stack(struct model *model, const struct record *record, struct buffer *line)
{
	for (uint32_t i = 0; i < record->frame_count; i++) {
		struct frame frame =
			model_resolve(model, model_process(model, record->pid), record->frames[i]);
		buffer_printf(line, " | %s!", frame_module(frame));
		frame_append_name(line, frame, record->frames[i]);
		if (frame.symbol && frame.symbol->tier)
			buffer_printf(line, "[%s]", frame.symbol->tier);
		if (frame.mapping && frame.mapping->build_id)
			buffer_printf(line, "@%s", frame.mapping->build_id);
	}
}

static void describe(struct transcript *transcript, const struct record *record,
		     struct buffer *line)
{
	struct model *model = transcript->trace->model;
	const struct process *process = model_process(model, record->pid);
	const struct thread *thread = model_find_thread(model, record->tid);
	bool original = transcript->original_ids;
	uint32_t tid =
		original && thread && thread->original_tid ? thread->original_tid : record->tid;
	buffer_printf(line, "%" PRIu64 " %s/%s v%u %u/%u %s/%s", record->time_ns,
		      record->schema->type.provider, record->schema->type.name,
		      record->schema->type.version, original ? process->original_pid : record->pid,
		      tid, process->name, thread ? thread->name : "");
	buffer_printf(line, " %s %s cpu %d %" PRIu64, process->pod ? process->pod->name : "",
		      process->runtime_version,
		      record->cpu == CPU_UNKNOWN ? -1 : (int)(record->cpu % 4),
		      model_config(model)->sample_period_ns);
	describe_payload(transcript, record, line);
	describe_stack(model, record, line);
}

static bool is_noted(const struct transcript *transcript, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	if (transcript->host)
		return record_kinds[kind].channel != STORED_CHANNEL_DECLARATIONS &&
		       strcmp(model_process(transcript->trace->model, record->pid)->host,
			      transcript->host) == 0;
	if (transcript->original_ids)
		return record_kinds[kind].channel != STORED_CHANNEL_DECLARATIONS;
	return kind != RECORD_UNIVERSAL_SYSTEM && kind != RECORD_MAPPING &&
	       !(record->flags & RECORD_RESTATED);
}

static struct error *note_record(struct sink *sink, const struct record *record)
{
	struct transcript *transcript = CONTAINER_OF(sink, struct transcript, sink);
	if (is_noted(transcript, record)) {
		scoped_buffer struct buffer line = { 0 };
		describe(transcript, record, &line);
		*array_add(&transcript->lines) = must_strdup(buffer_text(&line));
	}
	return transcript->next ? transcript->next->write(transcript->next, record) : NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct sink *next = CONTAINER_OF(sink, struct transcript, sink)->next;
	return next ? next->finish(next, end_ns) : NULL;
}

void transcript_init(struct transcript *transcript, struct trace *trace, struct sink *next)
{
	transcript->sink.write = note_record;
	transcript->sink.finish = finish;
	transcript->trace = trace;
	transcript->next = next;
}

void transcript_deinit(struct transcript *transcript)
{
	array_for_each(line, &transcript->lines)
		free(*line);
	array_deinit(&transcript->lines);
}

void made_trace_init(struct trace *trace, const char *host)
{
	*trace = (struct trace){ .start_ns = MADE_START_NS,
				 .start_unix_ns = UINT64_C(1700000000123456789),
				 .clock = "CLOCK_MONOTONIC",
				 .host = host,
				 .boot_id = host,
				 .architecture = "",
				 .cpu_count = 4,
				 .pointer_size = 8,
				 .schemas = schemas_create(),
				 .model = model_create(NULL) };
}

void made_trace_deinit(struct trace *trace)
{
	model_destroy(trace->model);
	schemas_destroy(trace->schemas);
}

struct player {
	struct trace *trace;
	struct sink *sink;
	unsigned seed;
	uint64_t time_ns;
	struct buffer payload;
	struct error *error;
};

static uint32_t below(struct player *player, uint32_t limit)
{
	return (uint32_t)rand_r(&player->seed) % limit;
}

static void play(struct player *player, const struct record *record)
{
	if (record_properties(record)->builtin)
		model_apply(player->trace->model, record);
	if (record_kind(record) != RECORD_CODE && !player->error)
		player->error = player->sink->write(player->sink, record);
}

static void play_builtin(struct player *player, enum record_kind kind, uint32_t pid, uint32_t tid,
			 const void *fields)
{
	struct record record =
		builtin_record(kind, player->time_ns, pid, tid, fields, &player->payload);
	play(player, &record);
}

static void compile_method(struct player *player, uint32_t pid, uint32_t slot)
{
	static const char *const shapes[] = { "Shop.Cart.Add%u(int32)", "Shop.Cart%u..ctor()",
					      "List`1[System.__Canon].Get%u(class A.B)", "stub%u",
					      "Odd::Name%u[x] y" };
	char name[64];
	snprintf(name, sizeof(name), shapes[below(player, ARRAY_SIZE(shapes))],
		 below(player, 1000));
	play_builtin(player, RECORD_CODE, pid, pid,
		     &(struct code_info){ CODE_LOADED, JIT_BASE + slot * FUNCTION_SIZE,
					  FUNCTION_SIZE, span_of(slot % 5 ? "Shop" : ""),
					  span_of(name),
					  .tier = span_of(slot % 3 == 1 ? "" : "Tier0") });
}

static void add_native_code(struct player *player, uint32_t pid, uint64_t base, const char *path)
{
	play_builtin(player, RECORD_MAPPING, pid, pid,
		     &(struct mapping_info){ base, base + 0x10000, span_of(path), 0x1000, 1, 2,
					     span_of("\x12\xab") });
	struct model *model = player->trace->model;
	for (uint32_t slot = 0; slot < FUNCTION_COUNT - 1; slot++) {
		char name[32];
		snprintf(name, sizeof(name), "ns::function%u", slot);
		model_add_symbol(model, model_process(model, pid), base + slot * FUNCTION_SIZE,
				 FUNCTION_SIZE, span_of(name), span_of(""), span_of(""));
	}
}

static void name_thread(struct player *player, uint32_t pid, uint32_t tid)
{
	char name[32];
	snprintf(name, sizeof(name), "worker %u", below(player, 1000));
	play_builtin(player, RECORD_THREAD_NAME, pid, tid,
		     &(struct thread_info){ span_of(name), tid, 0 });
}

static void start_process(struct player *player, uint32_t pid)
{
	char name[32];
	snprintf(name, sizeof(name), "app%u", pid);
	play_builtin(player, RECORD_PROCESS, pid, pid,
		     &(struct process_info){ .start_ns = NS_PER_S, .name = span_of(name) });
	play_builtin(player, RECORD_POD, pid, pid,
		     &(struct pod_info){ .name = span_of("cart"), .labels_json = span_of("{}") });
	play_builtin(player, RECORD_SESSION, pid, pid,
		     &(struct session_info){ span_of("stream"), span_of("10.0"), 5, 0, 1 });
	for (uint32_t tid = pid; tid < pid + 3; tid++)
		name_thread(player, pid, tid);
	add_native_code(player, pid, NATIVE_BASE, "/lib/libc.so.6");
	// Half of the managed code has no mapping.
	play_builtin(
		player, RECORD_MAPPING, pid, pid,
		&(struct mapping_info){ .start = JIT_BASE,
					.end = JIT_BASE + FUNCTION_COUNT / 2 * FUNCTION_SIZE });
	for (uint32_t slot = 0; slot < FUNCTION_COUNT; slot++)
		compile_method(player, pid, slot);
}

static uint32_t any_tid(struct player *player)
{
	return FIRST_PID * (1 + below(player, PROCESS_COUNT)) + below(player, 3);
}

static void play_with_stack(struct player *player, struct record record)
{
	static const uint64_t bases[] = { KERNEL_START, NATIVE_BASE, JIT_BASE, JIT_BASE };
	uint64_t frames[ARRAY_SIZE(bases) + 1] = { [ARRAY_SIZE(bases)] = FRAME_CUT };
	for (size_t i = 0; i < ARRAY_SIZE(bases); i++)
		frames[i] = bases[i] + below(player, FUNCTION_COUNT) * FUNCTION_SIZE +
			    (FUNCTION_SIZE - 1) * below(player, 2);
	record.frames = frames;
	record.frame_count = below(player, ARRAY_SIZE(frames) + 1);
	record.cpu = below(player, 5) ? (uint16_t)below(player, 4) : CPU_UNKNOWN;
	play(player, &record);
}

static void play_runtime_event(struct player *player, uint32_t pid, uint32_t tid)
{
	static const struct nettrace_field field = { .name = "Count", .code = NETTRACE_INT32 };
	struct nettrace_type type = { .provider = "Shop",
				      .name = "Order",
				      .id = below(player, 4),
				      .version = (uint8_t)below(player, 2),
				      .field_count = 1,
				      .fields = &field };
	uint8_t payload[200], labels[NETTRACE_ACTIVITY_LABELS_SIZE];
	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = (uint8_t)below(player, 256);
	uint8_t activity[NETTRACE_GUID_SIZE] = { (uint8_t)below(player, 3) };
	play_with_stack(
		player,
		(struct record){
			.time_ns = player->time_ns,
			.schema = schemas_intern(player->trace->schemas, &type, ORIGIN_STREAM),
			.pid = pid,
			.tid = tid,
			.payload = { payload, below(player, sizeof(payload)) },
			.labels = nettrace_activity_labels(labels, activity, NULL) });
}

static void play_any(struct player *player)
{
	// A third of the records share their time with the one before.
	player->time_ns += below(player, 3) ? below(player, 30000) : 0;
	uint32_t tid = any_tid(player), pid = tid - tid % FIRST_PID, choice = below(player, 100);
	struct context_switch change = { below(player, 99999), 5, any_tid(player), any_tid(player),
					 1 };
	if (choice < 40)
		play_runtime_event(player, pid, tid);
	else if (choice < 65)
		play_with_stack(player,
				builtin_record(RECORD_CPU_SAMPLE, player->time_ns, pid, tid,
					       &(struct cpu_sample){ 1 }, &player->payload));
	else if (choice < 90)
		play_with_stack(player, builtin_record(RECORD_TARGET_SWITCH, player->time_ns, pid,
						       tid, &change, &player->payload));
	else if (choice < 93)
		play_builtin(player, RECORD_THROTTLE, pid, tid,
			     &(struct throttle){ 1, 2, CGROUP_ID });
	else if (choice < 96)
		compile_method(player, pid, below(player, FUNCTION_COUNT));
	else if (choice < 99)
		name_thread(player, pid, tid);
	else
		play_builtin(player, RECORD_LOSS, 0, 0,
			     &(struct loss){ 3, 1, 2, span_of("sched"), span_of("buffer_full") });
}

struct error *made_trace_play(struct trace *trace, unsigned seed, size_t count, struct sink *sink)
{
	struct player player = {
		.trace = trace, .sink = sink, .seed = seed, .time_ns = trace->start_ns
	};
	play_builtin(
		&player, RECORD_CONFIG, 0, 0,
		&(struct config_info){ span_of("{}"), NS_PER_MS, .scheduling = SCHEDULING_FULL });
	play_builtin(&player, RECORD_CGROUP, 0, 0,
		     &(struct cgroup_info){ CGROUP_ID, 1, 2, span_of("/shop") });
	for (uint32_t i = 1; i <= PROCESS_COUNT; i++)
		start_process(&player, i * FIRST_PID);
	add_native_code(&player, FIRST_PID, KERNEL_START, "vmlinux");
	for (size_t i = 0; i < count; i++)
		play_any(&player);
	buffer_deinit(&player.payload);
	return error_first(player.error, sink->finish(sink, player.time_ns));
}

struct error *made_trace_write(const char *path, const char *host, unsigned seed, size_t count,
			       struct transcript *transcript)
{
	static const char *const recipients[] = { MADE_RECIPIENT };
	struct nettrace_sink_options options = { .segment_ns = MADE_SEGMENT_NS,
						 .recipients = recipients,
						 .recipient_count =
							 span_ends_with(span_of(path), ".age") };
	TRY(nettrace_sink_choose_wrapping(path, &options));
	scoped_output struct output *output = NULL;
	TRY(output_open(path, NULL, &output));
	scoped(made_trace_deinit) struct trace trace;
	made_trace_init(&trace, host);
	struct sink *sink;
	TRY(nettrace_sink_create(&trace, output, &options, &sink));
	if (transcript)
		transcript_init(transcript, &trace, sink);
	struct error *err =
		made_trace_play(&trace, seed, count, transcript ? &transcript->sink : sink);
	sink_destroy(sink);
	return err;
}

struct error *made_identity_write(const char *path)
{
	static const char text[] = "# for tests\n" MADE_IDENTITY "\n";
	scoped_output struct output *output = NULL;
	TRY(output_open(path, NULL, &output));
	TRY(output_write(output, text, strlen(text)));
	return output_finish(output);
}

void read_whole_file(const char *path, struct buffer *out)
{
	scoped_file FILE *file = must(fopen(path, "re"));
	out->size = 0;
	for (size_t got = 1; got; out->size += got)
		got = fread(must(buffer_reserve(out, MIB)), 1, MIB, file);
}
