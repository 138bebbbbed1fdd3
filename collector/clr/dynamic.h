// GCDynamicEvents: named blobs whose layouts the runtime changes without notice, and which a
// schema file therefore describes. docs/gc.md has its syntax. One thread only.
#pragma once

#include "collector/record/record.h"
#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

#define GC_SCHEMA_MAX_SIZE MIB
#define GC_SCHEMA_MAX_EVENTS 1024
#define GC_SCHEMA_MAX_FIELDS 256

struct gc_schema;

// A NULL path gives the schema that knows CommittedUsage alone, which every other includes.
struct error *gc_schema_load(const char *path, struct gc_schema **out);
// Errors begin with "line N".
struct error *gc_schema_parse(struct span text, struct gc_schema **out);
void gc_schema_destroy(struct gc_schema *schema); // Accepts NULL.

static inline void gc_schema_destroy_indirect(struct gc_schema **schema)
{
	gc_schema_destroy(*schema);
}
#define scoped_gc_schema scoped(gc_schema_destroy_indirect)

// Replaces the contents of `name`. False if the record is no GCDynamicEvent, or is malformed.
bool gc_dynamic_split(const struct record *record, struct buffer *name, struct span *data);
// The layout that fits the data exactly, its first field being Version; or NULL. Warns once for
// each name whose layouts do not fit.
const struct nettrace_type *gc_schema_find(const struct gc_schema *schema, const char *name,
					   struct span data);
