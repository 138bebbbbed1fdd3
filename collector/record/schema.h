// What a record is: its NetTrace type, and what the collector makes of that type.
#pragma once

#include "nettrace/base/map.h"
#include "nettrace/type.h"

#define PROVIDER_CLR "Microsoft-Windows-DotNETRuntime"
#define PROVIDER_CLR_RUNDOWN "Microsoft-Windows-DotNETRuntimeRundown"
#define PROVIDER_CLR_PRIVATE "Microsoft-Windows-DotNETRuntimePrivate"
#define PROVIDER_EVENT_PIPE "Microsoft-DotNETCore-EventPipe"
#define PROVIDER_SAMPLE_PROFILER "Microsoft-DotNETCore-SampleProfiler"
#define PROVIDER_UNIVERSAL_SYSTEM "Universal.System"
#define PROVIDER_UNIVERSAL_EVENTS "Universal.Events"
#define PROVIDER_BRAID "Braid"

enum record_kind {
	RECORD_CPU_SAMPLE,
	RECORD_TARGET_SWITCH,
	RECORD_OTHER_SWITCH,
	RECORD_THROTTLE,
	RECORD_SUSPEND_SIGNAL,
	RECORD_STALL,
	RECORD_PROCESS,
	RECORD_PROCESS_EXIT,
	RECORD_THREAD_START,
	RECORD_THREAD_NAME,
	RECORD_THREAD_EXIT,
	RECORD_MAPPING,
	RECORD_MODULE_UNLOAD,
	RECORD_CODE,
	RECORD_CGROUP,
	RECORD_POD,
	RECORD_SESSION,
	RECORD_CONFIG,
	RECORD_CLOCK,
	RECORD_LOSS,
	RECORD_STEAL,
	RECORD_SETTINGS,
	RECORD_THREAD_STACK,
	RECORD_FAULT_SAMPLE,
	RECORD_MEMORY,
	RECORD_PAGE_TOUCH,
	RECORD_EXIT_STATUS,
	RECORD_DETAIL,
	RECORD_TOTALS,
	// Universal.System events read from a file. Writers declare afresh from the model.
	RECORD_UNIVERSAL_SYSTEM,
	RECORD_CLR,
	RECORD_CLR_RUNDOWN,
	RECORD_MANAGED_SAMPLE, // The runtime's own sample profiler.
	RECORD_OTHER,
	RECORD_KIND_COUNT,
};

_Static_assert(RECORD_KIND_COUNT <= 64, "sets of kinds have 64 bits");

// Channel n, from 1 on, is bit n - 1 of enum channel.
enum stored_channel {
	STORED_CHANNEL_DECLARATIONS,
	STORED_CHANNEL_RUNTIME,
	STORED_CHANNEL_SAMPLES,
	STORED_CHANNEL_SCHEDULING,
};

struct kind_properties {
	enum stored_channel channel;
	bool builtin; // builtin.h has its payload.
	bool reserved; // A traced program may not send it.
	bool declares; // The model learns from it.
	bool life_cycle; // The start, the name or the end of a process or a thread.
};

extern const struct kind_properties record_kinds[RECORD_KIND_COUNT];

// The way that an event came. A trace keeps it in the event's type, under SCHEMA_ORIGIN_KEY.
enum origin {
	ORIGIN_NONE,
	ORIGIN_STREAM,
	ORIGIN_USER_EVENTS,
	ORIGIN_TRACEPOINT,
};

#define SCHEMA_ORIGIN_KEY "braid.origin"
#define SCHEMA_MAX_COUNT 65536

struct schema {
	uint32_t index; // Dense and below SCHEMA_MAX_COUNT, so that tables can be arrays.
	enum record_kind kind;
	enum origin origin;
	struct nettrace_type type;
};

const char *origin_name(enum origin origin); // "stream", "user_events", "tracepoint" or "".

// A registry of schemas, in which equal types are one. Any thread may use it.
struct schemas;

struct schemas *schemas_create(void);
void schemas_destroy(struct schemas *schemas); // Accepts NULL.
// Copies the type. With ORIGIN_NONE the origin is the one that the type states, if any.
// NULL once the registry is full.
const struct schema *schemas_intern(struct schemas *schemas, const struct nettrace_type *type,
				    enum origin origin);

// The types of one process. All zeros is an empty one, and the registry's lock guards it.
struct schema_holder {
	struct map entries;
	uint32_t units, runtime_units;
};

// The same for a process, which gets NULL for a new type once it has had its share: the less room
// is left the smaller that is, so that later processes find some.
const struct schema *schemas_intern_for(struct schemas *schemas, struct schema_holder *holder,
					const struct nettrace_type *type, enum origin origin);
void schemas_release(struct schemas *schemas, struct schema_holder *holder, uint64_t time_ns);
// Frees the schemas whose last holder was released before that time, and reuses their indexes. The
// caller knows that no record and no table has them any more.
void schemas_forget(struct schemas *schemas, uint64_t before_ns);
