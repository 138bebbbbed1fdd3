#include "collector/analysis/gc/trigger.h"

#include "collector/analysis/profile/activity.h"
#include "collector/model/names.h"

#define MAX_FRAMES 64
#define GC_CLASS "System.GC."

struct trigger *trigger_retain(struct trigger *trigger)
{
	if (trigger)
		trigger->references++;
	return trigger;
}

void trigger_release(struct trigger *trigger)
{
	if (!trigger || --trigger->references)
		return;
	culprit_deinit(&trigger->thread);
	free_all(trigger->method, trigger->caller, trigger->call, trigger);
}

static char *title_of(const char *name)
{
	scoped_buffer struct buffer title = { 0 };
	method_append_title(&title, name);
	return must_strdup(buffer_text(&title));
}

static void find_methods(struct trigger *trigger)
{
	const char *own = NULL, *any = NULL, *call = NULL, *caller = NULL;
	array_for_each(frame, &trigger->thread.stack) {
		// A method that lacks its name may be the one, so none beyond it takes the blame.
		if (!frame->managed && !frame->name && strcmp(frame->module, "[jit]") == 0)
			break;
		if (!frame->managed || strstr(frame->name, "IL_STUB_"))
			continue;
		if (span_starts_with(span_of(frame->name), GC_CLASS) && !caller) {
			call = frame->name + strlen("System.");
			continue;
		}
		caller = caller ?: frame->name;
		if (!any && strcmp(frame->module, "System.Private.CoreLib") != 0)
			any = frame->name;
		if (!own &&
		    frame_role_of(frame->name, frame->module, true, false) == ROLE_APPLICATION)
			own = frame->name;
	}
	own = own ?: any ?: caller;
	trigger->method = own ? title_of(own) : NULL;
	trigger->caller = caller ? title_of(caller) : NULL;
	// Where the public method was inlined, only the runtime's private one is left.
	if (call && span_starts_with(span_of(call), "GC._Collect"))
		call = "GC.Collect";
	trigger->call = call ? title_of(call) : NULL;
}

static bool is_same(const struct trigger *trigger, const struct process *process,
		    const uint64_t *frames, size_t count)
{
	if (!trigger || trigger->layout_version != process->layout_version ||
	    trigger->thread.stack.count != count)
		return false;
	return !array_find(frame, &trigger->thread.stack,
			   frame->address != frames[frame - trigger->thread.stack.items]);
}

void trigger_update(struct trigger **latest, struct model *model, const struct record *record)
{
	const struct process *process = model_process(model, record->pid);
	size_t count = min_u64(record->frame_count, MAX_FRAMES);
	count -= count && record->frames[count - 1] == FRAME_CUT;
	if (is_same(*latest, process, record->frames, count))
		return;
	trigger_release(take_ptr(latest));
	if (!count)
		return;
	struct trigger *trigger = *latest =
		must_make(struct trigger, .references = 1, .thread.pid = record->pid);
	culprit_set_stack(&trigger->thread, model, record->frames, count);
	trigger->layout_version = process->layout_version;
	trigger->bytes = sizeof(*trigger) + culprit_memory(&trigger->thread);
	find_methods(trigger);
}
