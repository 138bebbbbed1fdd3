// What the name of a type in a heap dump tells.
#pragma once

#include "collector/analysis/heap/retention/dump.h"

#define OBJECT_ARRAY "System.Object[]"
// Each collectible load context has one, to which every object of its types refers.
#define LOADER_ALLOCATOR "System.Reflection.LoaderAllocator"
#define SCHEDULED_TIMER "System.Threading.TimerQueueTimer"

bool dump_type_is_array(const struct dump_type *type);
// Not of .NET's own libraries, no array, and not made by the compiler.
bool dump_type_is_application(const struct dump_type *type);
// The object that holds the state of an async method from its first wait on.
bool dump_type_is_async(const struct dump_type *type);
// Whether it is only how a collection or a callback holds on to something else.
bool dump_type_is_link(const struct dump_type *type);
// By its whole name, its title, or the last parts of either.
bool dump_type_is_named(const struct dump_type *type, const char *name);

// As C# has them. Use free().
char *dump_type_title(const struct dump_type *type);
char *dump_type_async_method(const struct dump_type *type);
