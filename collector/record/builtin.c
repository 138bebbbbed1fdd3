#include "collector/record/builtin.h"

#include <assert.h>
#include <pthread.h>

#include "collector/base/memory.h"
#include "collector/record/stored.h"

#define MAX_FIELDS 24
// Keeps a payload of several long spans within the 64 KiB that TraceEvent reads.
#define MAX_SPAN_SIZE (16 * KIB)
#define MAX_JSON_SIZE (60 * KIB)

struct field_layout {
	const char *name;
	uint16_t offset;
	enum nettrace_code element; // Of a span; 0 for a number.
};

struct layout {
	const char *provider, *name;
	uint32_t id;
	enum builtin_tag tag;
	struct field_layout fields[MAX_FIELDS + 1];
};

// clang-format off
#define OF(type) TAG_##type
#define NUMBER(type, member, name) { name, offsetof(struct type, member), 0 }
#define TEXT(type, member, name) { name, offsetof(struct type, member), NETTRACE_UTF8_UNIT }
#define BYTES(type, member, name) { name, offsetof(struct type, member), NETTRACE_UINT8 }
#define THREAD_FIELDS OF(thread_info), { \
	TEXT(thread_info, name, "Name"), \
	NUMBER(thread_info, local_tid, "LocalThreadId"), \
	NUMBER(thread_info, original_tid, "OriginalThreadId") }

static const struct layout layouts[RECORD_KIND_COUNT] = {
	[RECORD_CPU_SAMPLE] = { PROVIDER_UNIVERSAL_EVENTS, "cpu", 1, OF(cpu_sample), {
		NUMBER(cpu_sample, weight, "Value") } },
	[RECORD_TARGET_SWITCH] = { PROVIDER_UNIVERSAL_EVENTS, "cswitch", 2, OF(context_switch), {
		NUMBER(context_switch, off_ns, "Value"),
		NUMBER(context_switch, ready_ns, "ReadyNs"),
		NUMBER(context_switch, waker_tid, "WakerThreadId"),
		NUMBER(context_switch, previous_tid, "PreviousThreadId"),
		NUMBER(context_switch, previous_state, "PreviousState") } },
	[RECORD_OTHER_SWITCH] = { PROVIDER_BRAID, "Switch", 1, OF(context_switch), {
		NUMBER(context_switch, previous_tid, "PreviousThreadId"),
		NUMBER(context_switch, previous_state, "PreviousState") } },
	[RECORD_THROTTLE] = { PROVIDER_BRAID, "Throttle", 2, OF(throttle), {
		NUMBER(throttle, ended_ago_ns, "EndedAgoNs"),
		NUMBER(throttle, duration_ns, "DurationNs"),
		NUMBER(throttle, cgroup_id, "CgroupId") } },
	[RECORD_SUSPEND_SIGNAL] = { PROVIDER_BRAID, "SuspendSignal", 17, TAG_NONE, { { 0 } } },
	[RECORD_STALL] = { PROVIDER_BRAID, "Stall", 3, OF(stall), {
		NUMBER(stall, kind, "Kind"),
		NUMBER(stall, span_ns, "SpanNs"),
		NUMBER(stall, duration_ns, "DurationNs"),
		NUMBER(stall, count, "Count") } },
	[RECORD_PROCESS] = { PROVIDER_BRAID, "Process", 4, OF(process_info), {
		NUMBER(process_info, reason, "Reason"),
		NUMBER(process_info, start_ns, "StartNs"),
		NUMBER(process_info, parent_pid, "ParentProcessId"),
		NUMBER(process_info, local_pid, "LocalProcessId"),
		NUMBER(process_info, bystander, "Bystander"),
		TEXT(process_info, name, "Name"),
		TEXT(process_info, command_line, "CommandLine"),
		TEXT(process_info, cgroup, "Cgroup"),
		TEXT(process_info, container_id, "ContainerId"),
		TEXT(process_info, host, "Host"),
		NUMBER(process_info, original_pid, "OriginalProcessId") } },
	[RECORD_PROCESS_EXIT] = { PROVIDER_UNIVERSAL_SYSTEM, "ProcessExit", 2, TAG_NONE, { { 0 } } },
	[RECORD_THREAD_START] = { PROVIDER_BRAID, "ThreadStart", 5, THREAD_FIELDS },
	[RECORD_THREAD_NAME] = { PROVIDER_BRAID, "ThreadName", 6, THREAD_FIELDS },
	[RECORD_THREAD_EXIT] = { PROVIDER_BRAID, "ThreadExit", 7, TAG_NONE, { { 0 } } },
	[RECORD_MAPPING] = { PROVIDER_BRAID, "Mapping", 8, OF(mapping_info), {
		NUMBER(mapping_info, start, "StartAddress"),
		NUMBER(mapping_info, end, "EndAddress"),
		TEXT(mapping_info, path, "FileName"),
		NUMBER(mapping_info, file_offset, "FileOffset"),
		NUMBER(mapping_info, device, "Device"),
		NUMBER(mapping_info, inode, "Inode"),
		BYTES(mapping_info, build_id, "BuildId") } },
	[RECORD_MODULE_UNLOAD] = { PROVIDER_BRAID, "ModuleUnload", 9, OF(mapping_info), {
		NUMBER(mapping_info, start, "StartAddress"),
		NUMBER(mapping_info, end, "EndAddress"),
		TEXT(mapping_info, path, "FileName") } },
	[RECORD_CODE] = { PROVIDER_BRAID, "Code", 10, OF(code_info), {
		NUMBER(code_info, reason, "Reason"),
		NUMBER(code_info, start, "StartAddress"),
		NUMBER(code_info, size, "Size"),
		TEXT(code_info, module, "Module"),
		TEXT(code_info, name, "Name"),
		TEXT(code_info, tier, "Tier"),
		NUMBER(code_info, token, "Token"),
		TEXT(code_info, path, "Path"),
		BYTES(code_info, pdb_id, "PdbId") } },
	[RECORD_CGROUP] = { PROVIDER_BRAID, "Cgroup", 11, OF(cgroup_info), {
		NUMBER(cgroup_info, id, "CgroupId"),
		NUMBER(cgroup_info, quota_us, "QuotaUs"),
		NUMBER(cgroup_info, period_us, "PeriodUs"),
		TEXT(cgroup_info, path, "Path") } },
	[RECORD_POD] = { PROVIDER_BRAID, "Pod", 12, OF(pod_info), {
		TEXT(pod_info, namespace_name, "Namespace"),
		TEXT(pod_info, name, "Name"),
		TEXT(pod_info, uid, "Uid"),
		TEXT(pod_info, container, "Container"),
		TEXT(pod_info, labels_json, "Labels") } },
	[RECORD_SESSION] = { PROVIDER_BRAID, "Session", 13, OF(session_info), {
		TEXT(session_info, kinds, "Kinds"),
		TEXT(session_info, runtime_version, "RuntimeVersion"),
		NUMBER(session_info, command, "Command"),
		NUMBER(session_info, gc_joins, "GcJoins"),
		NUMBER(session_info, gc_events, "GcEvents") } },
	[RECORD_STEAL] = { PROVIDER_BRAID, "Steal", 18, OF(steal), {
		NUMBER(steal, span_ns, "SpanNs"),
		NUMBER(steal, duration_ns, "DurationNs") } },
	[RECORD_SETTINGS] = { PROVIDER_BRAID, "Settings", 19, OF(runtime_settings), {
		NUMBER(runtime_settings, cpus, "Cpus"),
		NUMBER(runtime_settings, server_threads, "ServerThreads"),
		NUMBER(runtime_settings, pinned_threads, "PinnedThreads"),
		NUMBER(runtime_settings, cgroup_version, "CgroupVersion"),
		NUMBER(runtime_settings, memory_limit, "MemoryLimit"),
		NUMBER(runtime_settings, heap_limit, "HeapLimit"),
		NUMBER(runtime_settings, heap_limit_origin, "HeapLimitOrigin") } },
	[RECORD_THREAD_STACK] = { PROVIDER_BRAID, "ThreadStack", 20, OF(thread_stack), {
		NUMBER(thread_stack, state, "State"),
		NUMBER(thread_stack, waited_ns, "WaitedNs") } },
	[RECORD_FAULT_SAMPLE] = { PROVIDER_BRAID, "PageFault", 21, OF(fault_sample), {
		NUMBER(fault_sample, count, "Count"),
		NUMBER(fault_sample, major, "Major") } },
	[RECORD_MEMORY] = { PROVIDER_BRAID, "Memory", 22, OF(memory_reading), {
		NUMBER(memory_reading, resident, "Resident"),
		NUMBER(memory_reading, swapped, "Swapped"),
		NUMBER(memory_reading, limit, "Limit"),
		NUMBER(memory_reading, limit_version, "LimitCgroupVersion"),
		TEXT(memory_reading, limit_cgroup, "LimitCgroup"),
		NUMBER(memory_reading, used, "Used"),
		NUMBER(memory_reading, anonymous, "Anonymous"),
		NUMBER(memory_reading, tmpfs, "Tmpfs"),
		NUMBER(memory_reading, page_cache, "PageCache"),
		NUMBER(memory_reading, basis, "Basis"),
		NUMBER(memory_reading, owners[OWNER_GC_HEAP], "GcHeap"),
		NUMBER(memory_reading, owners[OWNER_NATIVE_HEAP], "NativeHeap"),
		NUMBER(memory_reading, owners[OWNER_RUNTIME], "Runtime"),
		NUMBER(memory_reading, owners[OWNER_STACKS], "Stacks"),
		NUMBER(memory_reading, owners[OWNER_FILES], "Files"),
		NUMBER(memory_reading, owners[OWNER_OTHER], "Other"),
		NUMBER(memory_reading, gc_committed, "GcCommitted"),
		NUMBER(memory_reading, main_arena, "MainArena"),
		NUMBER(memory_reading, thread_arenas, "ThreadArenas"),
		NUMBER(memory_reading, thread_arena_count, "ThreadArenaCount"),
		NUMBER(memory_reading, threads, "Threads") } },
	[RECORD_PAGE_TOUCH] = { PROVIDER_BRAID, "PageTouch", 23, OF(page_touch), {
		NUMBER(page_touch, step, "Step"),
		NUMBER(page_touch, address, "Address"),
		NUMBER(page_touch, bytes, "Bytes"),
		NUMBER(page_touch, owner, "Owner") } },
	[RECORD_EXIT_STATUS] = { PROVIDER_BRAID, "ExitStatus", 24, OF(exit_status), {
		NUMBER(exit_status, code, "Code"),
		NUMBER(exit_status, signal, "Signal"),
		NUMBER(exit_status, oom_killed, "OomKilled") } },
	[RECORD_DETAIL] = { PROVIDER_BRAID, "Detail", 25, OF(detail), {
		NUMBER(detail, subject, "Subject"),
		NUMBER(detail, level, "Level"),
		NUMBER(detail, weight, "Weight") } },
	[RECORD_TOTALS] = { PROVIDER_BRAID, "Totals", 26, OF(totals), {
		NUMBER(totals, switches, "Switches"),
		NUMBER(totals, running_ns, "RunningNs"),
		NUMBER(totals, ready_ns, "ReadyNs"),
		NUMBER(totals, blocked_ns, "BlockedNs") } },
	[RECORD_CONFIG] = { PROVIDER_BRAID, "Configuration", 14, OF(config_info), {
		TEXT(config_info, json, "Json"),
		NUMBER(config_info, sample_period_ns, "SamplePeriodNs"),
		NUMBER(config_info, scheduling, "Scheduling"),
		NUMBER(config_info, clr_keywords, "RuntimeKeywords"),
		NUMBER(config_info, requests, "Requests"),
		NUMBER(config_info, since_ns, "SinceNs") } },
	[RECORD_CLOCK] = { PROVIDER_BRAID, "Clock", 15, OF(clock_info), {
		NUMBER(clock_info, unix_ns, "UnixNs"),
		NUMBER(clock_info, uncertainty_ns, "UncertaintyNs") } },
	[RECORD_LOSS] = { PROVIDER_BRAID, "Loss", 16, OF(loss), {
		NUMBER(loss, count, "Count"),
		NUMBER(loss, from_ns, "FromNs"),
		NUMBER(loss, to_ns, "ToNs"),
		TEXT(loss, source, "Source"),
		TEXT(loss, reason, "Reason") } },
};
// clang-format on

#define OURS .builtin = true, .reserved = true
#define DECLARATION STORED_CHANNEL_DECLARATIONS, OURS, .declares = true

const struct kind_properties record_kinds[RECORD_KIND_COUNT] = {
	[RECORD_CPU_SAMPLE] = { STORED_CHANNEL_SAMPLES, OURS },
	[RECORD_TARGET_SWITCH] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_OTHER_SWITCH] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_THROTTLE] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_SUSPEND_SIGNAL] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_STALL] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_STEAL] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_TOTALS] = { STORED_CHANNEL_SCHEDULING, OURS },
	[RECORD_THREAD_STACK] = { STORED_CHANNEL_SAMPLES, OURS },
	[RECORD_FAULT_SAMPLE] = { STORED_CHANNEL_SAMPLES, OURS },
	[RECORD_MEMORY] = { STORED_CHANNEL_SAMPLES, OURS },
	[RECORD_PAGE_TOUCH] = { STORED_CHANNEL_SAMPLES, OURS },
	[RECORD_EXIT_STATUS] = { STORED_CHANNEL_DECLARATIONS, OURS },
	[RECORD_PROCESS] = { DECLARATION, .life_cycle = true },
	[RECORD_PROCESS_EXIT] = { DECLARATION, .life_cycle = true },
	[RECORD_THREAD_START] = { DECLARATION, .life_cycle = true },
	[RECORD_THREAD_NAME] = { DECLARATION, .life_cycle = true },
	[RECORD_THREAD_EXIT] = { DECLARATION, .life_cycle = true },
	[RECORD_MAPPING] = { DECLARATION },
	[RECORD_MODULE_UNLOAD] = { DECLARATION },
	[RECORD_CODE] = { DECLARATION },
	[RECORD_CGROUP] = { DECLARATION },
	[RECORD_POD] = { DECLARATION },
	[RECORD_SESSION] = { DECLARATION },
	[RECORD_SETTINGS] = { DECLARATION },
	[RECORD_DETAIL] = { DECLARATION },
	[RECORD_CONFIG] = { DECLARATION },
	[RECORD_CLOCK] = { STORED_CHANNEL_DECLARATIONS, OURS },
	[RECORD_LOSS] = { STORED_CHANNEL_DECLARATIONS, OURS },
	[RECORD_UNIVERSAL_SYSTEM] = { STORED_CHANNEL_DECLARATIONS, .reserved = true },
	[RECORD_CLR] = { .channel = STORED_CHANNEL_RUNTIME },
	[RECORD_CLR_RUNDOWN] = { .channel = STORED_CHANNEL_RUNTIME },
	[RECORD_MANAGED_SAMPLE] = { .channel = STORED_CHANNEL_SAMPLES },
	[RECORD_OTHER] = { .channel = STORED_CHANNEL_RUNTIME },
};

const char *const scheduling_names[] = { "none", "switches", "full" };
const char *const detail_subject_names[] = { "exceptions", "contention", "allocations", "switches",
					     "samples" };
const char *const detail_level_names[] = { "full", "few_stacks", "sampled", "in_pauses",
					   "long_waits" };

// Derived from the layouts once, and constant after that.
static struct schema builtins[RECORD_KIND_COUNT];
static struct nettrace_field builtin_fields[RECORD_KIND_COUNT][MAX_FIELDS];

static struct nettrace_field describe_field(const struct field_layout *layout)
{
	static const struct nettrace_field text = { .name = "", .code = NETTRACE_UTF8_UNIT };
	static const struct nettrace_field byte = { .name = "", .code = NETTRACE_UINT8 };
	if (!layout->element)
		return (struct nettrace_field){ .name = layout->name, .code = NETTRACE_VARUINT };
	return (struct nettrace_field){
		.name = layout->name,
		.code = NETTRACE_ARRAY,
		.child_count = 1,
		.children = layout->element == NETTRACE_UINT8 ? &byte : &text,
	};
}

static void describe_builtins(void)
{
	for (unsigned kind = 0; kind < RECORD_KIND_COUNT; kind++) {
		const struct layout *layout = &layouts[kind];
		uint16_t count = 0;
		for (; layout->fields[count].name; count++)
			builtin_fields[kind][count] = describe_field(&layout->fields[count]);
		builtins[kind] = (struct schema){
			.index = kind,
			.kind = kind,
			.type = { .provider = layout->provider,
				  .name = layout->name,
				  .id = layout->id,
				  .field_count = count,
				  .fields = builtin_fields[kind] },
		};
	}
}

const struct schema *builtin_schema(enum record_kind kind)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, describe_builtins);
	return &builtins[kind];
}

enum record_kind builtin_kind_of(const struct nettrace_type *type)
{
	static const struct {
		const char *provider;
		enum record_kind kind;
	} providers[] = {
		{ PROVIDER_UNIVERSAL_SYSTEM, RECORD_UNIVERSAL_SYSTEM },
		{ PROVIDER_CLR, RECORD_CLR },
		{ PROVIDER_CLR_RUNDOWN, RECORD_CLR_RUNDOWN },
		{ PROVIDER_SAMPLE_PROFILER, RECORD_MANAGED_SAMPLE },
	};
	if (type->id == FUNCTION_ID && strcmp(type->provider, PROVIDER_BRAID) == 0)
		return RECORD_UNIVERSAL_SYSTEM;
	// Other writers number the events of Universal.Events as they like.
	bool by_name = strcmp(type->provider, PROVIDER_UNIVERSAL_EVENTS) == 0;
	for (unsigned kind = 0; kind < RECORD_KIND_COUNT; kind++) {
		const struct layout *layout = &layouts[kind];
		if (record_kinds[kind].builtin && strcmp(type->provider, layout->provider) == 0 &&
		    (by_name ? strcmp(type->name, layout->name) == 0 : type->id == layout->id))
			return kind;
	}
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
		if (strcmp(type->provider, providers[i].provider) == 0)
			return providers[i].kind;
	return RECORD_OTHER;
}

struct record builtin_record(enum record_kind kind, uint64_t time_ns, uint32_t pid, uint32_t tid,
			     const void *fields, struct buffer *storage)
{
	storage->size = 0;
	for (const struct field_layout *field = layouts[kind].fields; field->name; field++) {
		const void *member = (const char *)fields + field->offset;
		if (field->element) {
			const struct span *span = member;
			size_t limit = kind == RECORD_CONFIG ? MAX_JSON_SIZE : MAX_SPAN_SIZE;
			size_t size = min_u64(span->size, limit);
			buffer_le16(storage, (uint16_t)size);
			buffer_append(storage, span->data, size);
		} else {
			buffer_varuint(storage, *(const uint64_t *)member);
		}
	}
	must_be_whole(storage);
	return (struct record){
		.time_ns = time_ns,
		.schema = builtin_schema(kind),
		.pid = pid,
		.tid = tid,
		.cpu = CPU_UNKNOWN,
		.payload = buffer_span(storage),
	};
}

bool builtin_decode_as(const struct record *record, void *fields, enum builtin_tag tag)
{
	const struct layout *layout = &layouts[record_kind(record)];
	struct cursor c = record_cursor(record);
	assert(tag == layout->tag || tag == TAG_ANY);
	for (const struct field_layout *field = layout->fields; field->name && cursor_left(&c);
	     field++) {
		void *member = (char *)fields + field->offset;
		if (field->element)
			*(struct span *)member = cursor_span(&c, cursor_le16(&c));
		else
			*(uint64_t *)member = cursor_varuint(&c);
	}
	return !c.failed;
}
