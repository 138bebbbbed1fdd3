#include "collector/analysis/heap/retention/async.h"

#include "collector/analysis/heap/retention/type_names.h"

// A task that is complete refers to the object in this static field.
#define COMPLETION_MARK "s_taskCompletionSentinel"

static uint32_t find_completion_mark(const struct heap_dump *dump)
{
	for (uint32_t node = 0; node < dump->count; node++) {
		const struct dump_type *type = node_type(dump, node);
		if (type->role == NODE_STATIC &&
		    span_ends_with(span_of(type->name), COMPLETION_MARK))
			node_for_each_edge(edge, dump, node) return *edge;
	}
	return DUMP_NONE;
}

// The box of a method with a pooling builder is no task. Back in its pool, it keeps just the
// delegate that resumes it.
static bool is_waiting(const struct heap_dump *dump, uint32_t box, uint32_t completion_mark)
{
	bool holds_state = false;
	node_for_each_edge(edge, dump, box)
	{
		if (*edge == completion_mark)
			return false;
		holds_state |= strcmp(node_type(dump, *edge)->name, "System.Action") != 0;
	}
	return holds_state || strstr(node_type(dump, box)->name, "AsyncStateMachineBox<");
}

void async_count_waiting(struct heap_dump *dump, const struct dominators *tree)
{
	size_t others = dump->types.count;
	scoped_free bool *is_box = must_new_array(bool, others);
	bool any = false;
	for (size_t type = 0; type < others; type++)
		any |= is_box[type] = dump_type_is_async(&dump->types.items[type]);
	if (!any)
		return;
	uint32_t completion_mark = find_completion_mark(dump);
	scoped_free uint32_t *class_of = node_array(dump->count);
	for (uint32_t node = 0; node < dump->count; node++) {
		uint32_t type = dump->type_of[node];
		bool waits = is_box[type] && is_waiting(dump, node, completion_mark);
		class_of[node] = waits ? type : others;
		dump->types.items[type].waiting.count += waits;
	}
	scoped_free uint64_t *retained = dominators_retained(tree, dump, class_of, others + 1);
	for (size_t type = 0; type < others; type++)
		dump->types.items[type].waiting.retained = retained[type];
}

ORDER(by_name, struct async_method, strcmp(a->name, b->name));

ORDER(by_growth, struct async_method,
      COMPARE(GROWTH(b, count), GROWTH(a, count)) ?: COMPARE(b->now.retained, a->now.retained) ?: by_name(a, b));

void async_list_methods(struct retention *retention)
{
	__auto_type methods = &retention->async_methods;
	array_for_each(type, &retention->dump.types)
		if (type->waiting.count || type->waiting_before.count)
			*array_add(methods) =
				(struct async_method){ dump_type_async_method(type), type->waiting,
						       type->waiting_before };
	// Overloads have one name.
	array_sort(methods, by_name);
	struct async_method *first = NULL;
	array_for_each(method, methods) {
		if (!first || by_name(first, method) != 0) {
			first = method;
			continue;
		}
		first->now.count += method->now.count;
		first->before.count += method->before.count;
		// One may call the other, and then retains it.
		first->now.retained = max_u64(first->now.retained, method->now.retained);
		first->before.retained = max_u64(first->before.retained, method->before.retained);
		free(take_ptr(&method->name));
	}
	array_keep(method, methods, method->name);
	array_sort(methods, by_growth);
}
