#include "collector/analysis/heap/retention/type_names.h"

#include "collector/analysis/profile/activity.h"
#include "collector/model/names.h"

// Without the arguments.
static struct span stem(const char *name)
{
	size_t size = 0;
	while (name[size] && (name[size] != '<' || !size || strchr("+.<", name[size - 1])))
		size++;
	return (struct span){ (const uint8_t *)name, size };
}

static bool ends_in_parts(struct span text, const char *parts)
{
	size_t before = text.size - strlen(parts);
	return span_ends_with(text, parts) && (!before || strchr(".+ ", text.data[before - 1]));
}

static bool is_library(const struct dump_type *type)
{
	const char *module = *type->module ? type->module : type->name;
	return frame_role_of(type->name, module, true, false) != ROLE_APPLICATION;
}

static bool is_closure(const struct dump_type *type)
{
	struct span name = stem(type->name);
	return memmem(name.data, name.size, "<>c", strlen("<>c"));
}

bool dump_type_is_array(const struct dump_type *type)
{
	return span_ends_with(span_of(type->name), "]");
}

bool dump_type_is_application(const struct dump_type *type)
{
	return type->role == NODE_OBJECT && !is_library(type) && !dump_type_is_array(type) &&
	       !is_closure(type);
}

bool dump_type_is_async(const struct dump_type *type)
{
	struct span name = stem(type->name);
	// The second is that of a pooling builder.
	return type->role == NODE_OBJECT && span_ends_with(span_of(type->name), ">") &&
	       (span_ends_with(name, "AsyncStateMachineBox") ||
		ends_in_parts(name, "StateMachineBox"));
}

bool dump_type_is_link(const struct dump_type *type)
{
	static const char *const endings[] = { "Node",	   "Entry",	 "Segment",
					       "Action",   "Func",	 "Handler",
					       "Callback", "TimerQueue", SCHEDULED_TIMER };
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (is_library(type) && span_ends_with(stem(type->name), endings[i]))
			return true;
	return type->role != NODE_OBJECT || is_closure(type);
}

// A dump writes arguments in the angle brackets that generated names have too. This gives them
// the runtime's square ones again.
static char *runtime_name(const char *name)
{
	char *copy = must_strdup(name);
	uint64_t is_list = 0; // A bit for each bracket that is open.
	for (char *at = copy; *at; at++) {
		if (*at == '<') {
			is_list = is_list << 1 | (at > copy && !strchr("+.,<[", at[-1]));
			*at = is_list & 1 ? '[' : '<';
		} else if (*at == '>') {
			*at = is_list & 1 ? ']' : '>';
			is_list >>= 1;
		}
	}
	return copy;
}

// The state machine is the last argument.
char *dump_type_async_method(const struct dump_type *type)
{
	scoped_free char *name = runtime_name(type->name);
	char *end = name + strlen(name) - 1, *start = end;
	for (int depth = 0; start > name && (depth || !strchr("[,", start[-1])); start--)
		depth += (start[-1] == ']') - (start[-1] == '[');
	scoped_free char *method = must_format("%.*s.MoveNext()", (int)(end - start), start);
	scoped_buffer struct buffer title = { 0 };
	method_append_title(&title, method);
	return must_span_dup(must_be_whole(&title));
}

char *dump_type_title(const struct dump_type *type)
{
	if (dump_type_is_async(type)) {
		scoped_free char *method = dump_type_async_method(type);
		return must_format("async %s", method);
	}
	if (type->role != NODE_OBJECT)
		return must_strdup(type->name);
	scoped_free char *name = runtime_name(type->name);
	scoped_buffer struct buffer title = { 0 };
	type_append_title(&title, name);
	bool has_none = span_equals(must_be_whole(&title), name);
	return has_none ? must_strdup(type->name) : must_span_dup(buffer_span(&title));
}

bool dump_type_is_named(const struct dump_type *type, const char *name)
{
	scoped_free char *title = dump_type_title(type);
	return ends_in_parts(span_of(type->name), name) || ends_in_parts(span_of(title), name) ||
	       (!dump_type_is_array(type) && ends_in_parts(stem(type->name), name));
}
