#include "collector/analysis/heap/retention/explain.h"

#include "collector/analysis/heap/retention/suspects.h"
#include "collector/analysis/heap/retention/type_names.h"

const char *const suspect_kind_names[SUSPECT_KINDS] = {
	[SUSPECT_EVENT] = "event_handler",
	[SUSPECT_STATIC] = "static_field",
	[SUSPECT_TIMER] = "timer",
	[SUSPECT_FINALIZER] = "finalizer_queue",
	[SUSPECT_LOAD_CONTEXT] = "load_context",
	[SUSPECT_WEAK_TABLE] = "weak_table",
	[SUSPECT_ASYNC] = "async_method",
	[SUSPECT_LOCAL] = "local_variable",
	[SUSPECT_HANDLE] = "handle",
	[SUSPECT_OTHER] = "other",
};

static const struct wording {
	const char *cause; // The title of the step that is to blame follows it, if there is one.
	const char *advice;
} wordings[SUSPECT_KINDS] = {
	[SUSPECT_EVENT] = { "held as event handlers of ",
			    "An event keeps its subscribers alive. Unsubscribe with -= when a "
			    "subscriber is done." },
	[SUSPECT_STATIC] = { "held by the ", "Nothing is collected that a static field leads to. "
					     "If this is a cache, "
					     "bound its size or let its entries expire." },
	[SUSPECT_TIMER] = { "held by a timer that is still scheduled",
			    "A scheduled timer keeps its callback's target and its state alive. "
			    "Dispose it, or the CancellationTokenSource that it is for." },
	[SUSPECT_FINALIZER] = { "held in the finalizer queue",
				"The dump's own collection queues objects too. If a second dump "
				"still has these, the one finalizer thread is blocked or behind: "
				"`braid stacks` shows where." },
	[SUSPECT_LOAD_CONTEXT] = { "so a collectible AssemblyLoadContext cannot unload",
				   "A context unloads only after Unload(), and once none of its "
				   "objects, types or "
				   "assemblies is referred to from outside: each leads to its "
				   "LoaderAllocator. Drop "
				   "the reference on this path." },
	[SUSPECT_WEAK_TABLE] = { "held as values of a ConditionalWeakTable",
				 "A value lives as long as its key. Remove the entry, or let go of "
				 "the key." },
	[SUSPECT_ASYNC] = { "held by the task of ",
			    "An async method keeps its variables until what it awaits is complete. "
			    "Complete or cancel that, or wait with a timeout." },
	[SUSPECT_LOCAL] = { "held by a local variable of a running method", NULL },
	[SUSPECT_HANDLE] = { "held by a GC handle",
			     "Free the GCHandle. But an object[] right under a handle is usually "
			     "the runtime's own, for static fields of generic classes or of "
			     "threads." },
	[SUSPECT_OTHER] = { "held under ", NULL },
};

struct short_text text_size_change(int64_t bytes)
{
	return text_format("%c%s", bytes < 0 ? '-' : '+', text_size(llabs(bytes)).text);
}

struct short_text text_count_change(int64_t count)
{
	return text_format("%c%s", count < 0 ? '-' : '+', text_count(llabs(count)).text);
}

// An event is one step, though it is a delegate, an array, and a delegate for each handler.
static void list_path(const struct retention *retention, struct suspect *suspect)
{
	uint32_t steps[PATH_MAX_DEPTH + 1];
	size_t count = 0;
	for (uint32_t at = retention_group(retention, suspect->group)->parent; at != PATH_TOP;) {
		steps[count++] = at;
		for (int skipped = group_is_handlers(retention, at) ? 3 : 1; skipped; skipped--)
			at = retention_group(retention, at)->parent;
	}
	while (count)
		*array_add(&suspect->path) = steps[--count];
}

struct cause {
	enum suspect_kind kind;
	uint32_t step; // The group to name, or 0.
};

static struct cause root_cause(const struct retention *retention, uint32_t root)
{
	switch (retention_group_type(retention, root)->role) {
	case NODE_STATIC:
		return (struct cause){ SUSPECT_STATIC, root };
	case NODE_HANDLE:
		return (struct cause){ SUSPECT_HANDLE, 0 };
	case NODE_LOCAL:
		return (struct cause){ SUSPECT_LOCAL, 0 };
	default:
		return (struct cause){ SUSPECT_OTHER, root };
	}
}

// A host has one async method, event or weak table on the path to nearly everything. So those
// count only where they are what piles up, or lead to the suspect's objects about one to one.
static bool is_about(const struct retention *retention, const struct suspect *suspect,
		     uint32_t step)
{
	uint64_t wanted = max_u64(retention_group(retention, suspect->group)->now.count / 2, 2);
	for (uint32_t at = suspect->group; step < suspect->pile && at >= step;
	     at = retention_group(retention, at)->parent)
		if (retention_group_type(retention, at)->role == NODE_OBJECT &&
		    retention_group(retention, at)->now.count < wanted)
			return false;
	return true;
}

static struct cause find_cause(const struct retention *retention, const struct suspect *suspect)
{
	const uint32_t *path = suspect->path.items;
	size_t count = suspect->path.count;
	struct cause cause = root_cause(retention, count ? path[0] : suspect->group);
	for (size_t i = 0; i <= count; i++) {
		uint32_t step = i < count ? path[i] : suspect->group;
		const struct dump_type *type = retention_group_type(retention, step);
		if (type->role == NODE_FINALIZER)
			return (struct cause){ SUSPECT_FINALIZER, 0 };
		if (!strcmp(type->name, LOADER_ALLOCATOR))
			return (struct cause){ SUSPECT_LOAD_CONTEXT, 0 };
		if (type->role == NODE_DEPENDENT &&
		    (i + 1 == count || is_about(retention, suspect, path[i + 1])))
			cause = (struct cause){ SUSPECT_WEAK_TABLE, 0 };
		else if (dump_type_is_async(type) && is_about(retention, suspect, step))
			cause = (struct cause){ SUSPECT_ASYNC, step };
		else if (i && group_is_handlers(retention, step) &&
			 is_about(retention, suspect, step))
			cause = (struct cause){ SUSPECT_EVENT,
						path[i < count ? i - 1 : sub_or_zero(i, 3)] };
		else if (!strcmp(type->name, SCHEDULED_TIMER))
			cause = (struct cause){ SUSPECT_TIMER, 0 };
	}
	return group_holds_contexts(retention, suspect->group)
		       ? (struct cause){ SUSPECT_LOAD_CONTEXT, 0 }
		       : cause;
}

// In a service the root is often far off, behind the host and its container of services.
static uint32_t nearest_owner(const struct retention *retention, const struct suspect *suspect)
{
	uint32_t owner = 0;
	array_for_each(step, &suspect->path)
		if (*step < suspect->pile &&
		    dump_type_is_application(retention_group_type(retention, *step)) &&
		    retention_group(retention, *step)->type !=
			    retention_group(retention, suspect->pile)->type)
			owner = *step;
	return owner;
}

void suspect_explain(const struct retention *retention, struct suspect *suspect)
{
	list_path(retention, suspect);
	struct cause cause = find_cause(retention, suspect);
	const struct path_group *group = retention_group(retention, suspect->group);
	scoped_free char *title = dump_type_title(retention_group_type(retention, suspect->group));
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "%s %s ", text_count(group->now.count).text, title);
	if (retention->has_baseline)
		buffer_printf(&text, "(%s) ", text_count_change(GROWTH(group, count)).text);
	buffer_printf(&text, "retain%s %s ", group->now.count == 1 ? "s" : "",
		      text_size(group->now.retained).text);
	if (retention->has_baseline)
		buffer_printf(&text, "(%s), ", text_size_change(GROWTH(group, retained)).text);
	else
		buffer_printf(&text, "(%.0f%% of the heap), ",
			      100.0 * group->now.retained / max_u64(retention->now.bytes, 1));
	scoped_free char *step =
		cause.step ? dump_type_title(retention_group_type(retention, cause.step)) : NULL;
	if (cause.kind == SUSPECT_ASYNC && cause.step == suspect->group)
		buffer_puts(&text, "as the tasks of those calls");
	else
		buffer_printf(&text, "%s%s", wordings[cause.kind].cause, step ?: "");
	uint32_t owner = nearest_owner(retention, suspect);
	if (owner && owner != cause.step) {
		scoped_free char *name = dump_type_title(retention_group_type(retention, owner));
		buffer_printf(&text, ", through %s", name);
	}
	buffer_u8(&text, '.');
	suspect->kind = cause.kind;
	suspect->sentence = must_span_dup(must_be_whole(&text));
	suspect->advice = wordings[cause.kind].advice;
}
