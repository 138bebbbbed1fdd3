// A run of records, into the report with its pauses and into an export. Each is a kind, a step in
// time, a thread, a CPU, a stack, a size and a payload. The first byte chooses the export.
#include "collector/clr/events.h"
#include "collector/output/export/export.h"
#include "collector/output/html/page.h"
#include "collector/record/builtin.h"
#include "tests/fuzz/seeds.h"

#define CPUS 4
#define THREADS_OF_A_PROCESS 8
#define RUNTIME_EVENT 0xff // As a kind. Its id and version follow.
#define PRIVATE_EVENT 0x80 // Bits of the version.
#define RUNDOWN_EVENT 0x40

static const struct schema *take_schema(struct cursor *c, struct schemas *schemas)
{
	uint8_t kind = cursor_u8(c);
	if (kind != RUNTIME_EVENT)
		return builtin_schema(record_kinds[kind % RECORD_KIND_COUNT].builtin
					      ? kind % RECORD_KIND_COUNT
					      : RECORD_TARGET_SWITCH);
	struct nettrace_type type = { .provider = PROVIDER_CLR, .name = "", .id = cursor_u8(c) };
	uint8_t version = cursor_u8(c);
	type.version = version % 8;
	if (version & PRIVATE_EVENT)
		type.provider =
			version & RUNDOWN_EVENT ? PROVIDER_CLR_RUNDOWN : PROVIDER_CLR_PRIVATE;
	return schemas_intern(schemas, &type, ORIGIN_STREAM);
}

static void play(struct cursor c, struct trace *trace, struct sink *const sinks[2])
{
	static const uint64_t frames[] = { 0xffff800000001000, 0x10, 0x20, FRAME_CUT };
	uint64_t now_ns = trace->start_ns;
	while (cursor_left(&c)) {
		struct record record = { .schema = take_schema(&c, trace->schemas) };
		uint64_t step = cursor_u8(&c);
		record.time_ns = now_ns += step * step * step * NS_PER_US;
		record.tid = cursor_u8(&c);
		record.pid = record.tid - record.tid % THREADS_OF_A_PROCESS;
		uint8_t cpu = cursor_u8(&c);
		record.cpu = cpu < CPUS ? cpu : CPU_UNKNOWN;
		record.frames = frames;
		record.frame_count = cursor_u8(&c) % (ARRAY_SIZE(frames) + 1);
		record.payload = cursor_span(&c, cursor_u8(&c));
		if (record_properties(&record)->declares)
			model_apply(trace->model, &record);
		for (size_t i = 0; i < 2 && record_kind(&record) != RECORD_CODE; i++)
			error_free(sinks[i]->write(sinks[i], &record));
	}
	for (size_t i = 0; i < 2; i++)
		error_free(sinks[i]->finish(sinks[i], now_ns));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trace trace = { .start_ns = NS_PER_S,
			       .clock = "",
			       .host = "",
			       .boot_id = "",
			       .cpu_count = CPUS,
			       .pointer_size = 8,
			       .schemas = schemas_create(),
			       .model = model_create(NULL) };
	scoped_file FILE *text = must(fopen("/dev/null", "we"));
	scoped_output struct output *page = NULL;
	scoped_output struct output *exported = NULL;
	if (output_open("/dev/null", NULL, &page) || output_open("/dev/null", NULL, &exported))
		abort();
	struct cursor c = cursor_of(data, size);
	struct export_options format = { .format = cursor_u8(&c) % (EXPORT_PERFETTO + 1) };
	struct sink *exporter = exporter_create(&trace, exported, &format);
	struct report_options options = { .title = "", .top = 5, .lanes = true };
	struct report *report = report_create(&trace, &options);

	play(c, &trace, (struct sink *[]){ &report->sink, exporter });
	report_print_text(report, text);
	report_print_json(report, text);
	error_free(html_report_write(report, page));

	sink_destroy(&report->sink);
	sink_destroy(exporter);
	model_destroy(trace.model);
	schemas_destroy(trace.schemas);
	return 0;
}

static void add_rest(struct buffer *out, uint8_t tid, struct span payload)
{
	buffer_append(out, (uint8_t[]){ 20, tid, 0, 3, (uint8_t)payload.size }, 5);
	buffer_append(out, payload.data, payload.size);
}

static void add_builtin(struct buffer *out, enum record_kind kind, uint8_t tid, const void *fields)
{
	scoped_buffer struct buffer storage = { 0 };
	buffer_u8(out, kind);
	add_rest(out, tid, builtin_record(kind, 0, 0, 0, fields, &storage).payload);
}

static void add_event(struct buffer *out, enum clr_event id, uint8_t tid, uint32_t first_word)
{
	uint32_t words[32] = { first_word };
	buffer_append(out, (uint8_t[]){ RUNTIME_EVENT, id, 2 }, 3);
	add_rest(out, tid, (struct span){ (const uint8_t *)words, sizeof(words) });
}

// It grows until it is killed.
static void add_memory(struct buffer *out, uint8_t tid)
{
	struct memory_reading reading = { .limit = 4096 * MIB,
					  .limit_version = 2,
					  .limit_cgroup = span_of("/a"),
					  .basis = OWNERS_COUNTED,
					  .gc_committed = MIB };
	for (uint64_t i = 0; i < 4; i++) {
		reading.used = reading.resident = reading.owners[OWNER_NATIVE_HEAP] =
			i * 1024 * MIB;
		add_builtin(out, RECORD_MEMORY, tid, &reading);
		add_builtin(out, RECORD_PAGE_TOUCH, tid,
			    &(struct page_touch){ i % 3, 4096, MIB, OWNER_NATIVE_HEAP });
	}
	add_builtin(out, RECORD_EXIT_STATUS, tid, &(struct exit_status){ 0, 9, 1 });
}

// One pause, in which the GC's thread loses its CPU, is throttled and faults.
void fuzz_make_seeds(void)
{
	enum {
		GC = 8,
		OTHER,
		RIVAL = 16
	};
	static const enum clr_event rest[] = {
		CLR_GC_JOIN,
		CLR_GC_MARK,
		CLR_GC_PER_HEAP_HISTORY,
		CLR_GC_GLOBAL_HEAP_HISTORY,
		CLR_GC_DYNAMIC,
		CLR_GC_END,
		CLR_GC_HEAP_STATS,
		CLR_GC_RESTART_BEGIN,
		CLR_GC_RESTART_END,
	};
	scoped_buffer struct buffer run = { 0 };
	buffer_u8(&run, 0);
	add_builtin(
		&run, RECORD_CONFIG, 0,
		&(struct config_info){ span_of("{}"), NS_PER_MS, .scheduling = SCHEDULING_FULL });
	add_builtin(&run, RECORD_PROCESS, GC, &(struct process_info){ .name = span_of("shop") });
	add_builtin(&run, RECORD_CGROUP, 0, &(struct cgroup_info){ 1, 20, 100, span_of("/a") });
	add_memory(&run, GC);
	add_builtin(&run, RECORD_TARGET_SWITCH, GC, &(struct context_switch){ 0 });
	add_event(&run, CLR_GC_SUSPEND_BEGIN, GC, 1);
	add_builtin(&run, RECORD_SUSPEND_SIGNAL, OTHER, NULL);
	add_builtin(&run, RECORD_CPU_SAMPLE, OTHER, &(struct cpu_sample){ 1 });
	add_event(&run, CLR_GC_SUSPEND_END, GC, 0);
	add_event(&run, CLR_GC_TRIGGERED, GC, 1);
	add_event(&run, CLR_GC_START, GC, 1);
	add_builtin(&run, RECORD_SETTINGS, GC,
		    &(struct runtime_settings){ 2, 2, 2, 1, MIB, MIB, 3 });
	add_builtin(&run, RECORD_STEAL, GC, &(struct steal){ NS_PER_MS, NS_PER_US });
	for (uint8_t id = PRIVATE_ALLOCATION_WAIT_BEGIN; id <= PRIVATE_ALLOCATION_WAIT_END; id++) {
		buffer_append(&run, (uint8_t[]){ RUNTIME_EVENT, id, PRIVATE_EVENT }, 3);
		add_rest(&run, OTHER, span_of("large"));
	}
	add_builtin(&run, RECORD_OTHER_SWITCH, RIVAL,
		    &(struct context_switch){ .previous_tid = GC });
	add_builtin(&run, RECORD_THROTTLE, GC, &(struct throttle){ 0, NS_PER_MS, 1 });
	add_builtin(&run, RECORD_TARGET_SWITCH, GC,
		    &(struct context_switch){ 16 * NS_PER_MS, 16 * NS_PER_MS, 0, RIVAL,
					      THREAD_SLEEPING });
	add_builtin(&run, RECORD_STALL, GC, &(struct stall){ 0, NS_PER_MS, NS_PER_MS, 1 });
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		add_event(&run, rest[i], GC, 1);
	add_builtin(&run, RECORD_LOSS, GC, &(struct loss){ .count = 1 });
	for (int format = 0; format <= EXPORT_PERFETTO; format++) {
		run.data[0] = (uint8_t)format;
		fuzz_seed(run.data, run.size);
	}
}
