// Names and fields for the events that carry none on the wire: the runtime's own, and those of
// Universal.System. Any thread; what is returned is never freed.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/builtin.h"
#include "collector/record/fields.h"

// The type to decode a record with: ours where we have one, else the record's own. Take only
// `provider`, `name` and the fields from it. Names are TraceEvent's, such as "GC/Start".
// Later versions of an event only append fields, so a layout is the newest one, and the payload
// of an older version is FIELDS_SHORT.
const struct nettrace_type *event_type_of(const struct record *record, uint32_t pointer_size);

// For an event that has a layout in layouts.c.
static inline struct field_reader event_fields(const struct record *record, uint32_t pointer_size)
{
	const struct nettrace_type *type = event_type_of(record, pointer_size);
	return (struct field_reader){ .c = record_cursor(record),
				      .fields = type->fields,
				      .count = type->field_count };
}

// Appends a field that names a type or a method, within a bound, and returns all of the buffer's
// text; "[unknown]" if that is empty.
const char *event_read_name(struct field_reader *event, const char *field, struct buffer *out);

// Whether a user's word means this event: in any case, with or without its slash, and with the
// manifest's Begin and End for Start and Stop ("GC/Start", "gcstart", "GCEnd", "GCStart_V2").
bool event_name_matches(const char *name, const char *word);

#define LEVEL_CRITICAL 1
#define LEVEL_INFORMATIONAL 4
#define LEVEL_VERBOSE 5

#define KEYWORD_GC UINT64_C(0x1)
#define KEYWORD_JIT UINT64_C(0x10)
#define KEYWORD_CONTENTION UINT64_C(0x4000)
#define KEYWORD_EXCEPTION UINT64_C(0x8000) // It has no verbose events.
#define KEYWORD_ALLOCATION_SAMPLING UINT64_C(0x80000000000)

// Ids of PROVIDER_CLR.
enum clr_event {
	CLR_GC_START = 1,
	CLR_GC_END = 2,
	CLR_GC_RESTART_END = 3,
	CLR_GC_HEAP_STATS = 4,
	CLR_GC_RESTART_BEGIN = 7,
	CLR_GC_SUSPEND_END = 8,
	CLR_GC_SUSPEND_BEGIN = 9,
	CLR_ALLOCATION_TICK = 10,
	CLR_HEAP_TYPES = 15,
	CLR_HEAP_ROOTS = 16,
	CLR_HEAP_DEPENDENTS = 17,
	CLR_HEAP_OBJECTS = 18,
	CLR_HEAP_REFERENCES = 19,
	CLR_GC_TRIGGERED = 35,
	CLR_HEAP_STATICS = 38,
	CLR_GC_DYNAMIC = 39,
	CLR_POOL_SAMPLE = 54,
	CLR_POOL_ADJUSTMENT = 55,
	CLR_POOL_WAIT = 57,
	CLR_EXCEPTION_THROWN = 80,
	CLR_CONTENTION_START = 81,
	CLR_CONTENTION_STOP = 91,
	CLR_METHOD_LOAD = 143,
	CLR_METHOD_UNLOAD = 144,
	CLR_GC_MARK = 202,
	CLR_GC_JOIN = 203,
	CLR_GC_PER_HEAP_HISTORY = 204,
	CLR_GC_GLOBAL_HEAP_HISTORY = 205,
	CLR_EXCEPTION_CATCH_START = 250,
	CLR_EXCEPTION_STOP = 256,
	CLR_ALLOCATION_SAMPLED = 303,
};

// An id of the rundown provider: a module that is loaded when the session ends.
#define RUNDOWN_MODULE_AT_END 154
#define RUNDOWN_GC_SETTINGS 10

#define SAMPLE_IN_MANAGED_CODE 2 // The one field of a RECORD_MANAGED_SAMPLE.

// Ids of PROVIDER_CLR_PRIVATE.
#define PRIVATE_ALLOCATION_WAIT_BEGIN 23
#define PRIVATE_ALLOCATION_WAIT_END 24

// Of a GC/SuspendEEStart: the reason, and whether that is a GC.
uint64_t clr_suspension_reason(const struct record *record, uint32_t pointer_size);
#define CLR_SUSPENDS_FOR_GC(reason) ((reason) == 1 || (reason) == 6)

struct contention_start {
	uint64_t address; // Of the lock; 0 before .NET 8.
	uint32_t owner_tid; // 0 if unknown.
};

struct contention_start contention_start_read(const struct trace *trace,
					      const struct record *record);

// Sets the heap limit and its origin. False if the record is not a rundown's GC/SettingsRundown.
bool clr_read_gc_settings(const struct record *record, uint32_t pointer_size,
			  struct runtime_settings *settings);
