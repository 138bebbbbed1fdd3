// Follows the runtime's GC events, and makes suspensions of them.
#include "collector/clr/events.h"
#include "collector/analysis/gc/internal.h"
#include "collector/record/fields.h"

#define MAX_OPEN 64
#define MAX_DYNAMIC_EVENTS 1024
#define MAX_DYNAMIC_BYTES (256 * KIB)
#define MAX_SIGHTED_FRAMES 65536
#define MAX_BACKGROUND_SWEEP_NS (60 * NS_PER_S)
#define AFTER_BACKGROUND_END_NS (50 * NS_PER_MS)

enum {
	GC_BLOCKING,
	GC_BACKGROUND,
	GC_FOREGROUND
};

static const char *const gc_reasons[] = {
	"alloc_small",
	"induced",
	"low_memory",
	"empty",
	"alloc_large",
	"out_of_space_soh",
	"out_of_space_loh",
	"induced_not_forced",
	"internal",
	"induced_low_memory",
	"induced_compacting",
	"low_memory_host",
	"provisional_full",
	"low_memory_host_blocking",
	"background_tuning_soh",
	"background_tuning_loh",
	"background_stepping",
	"induced_aggressive",
};

// For suspensions in which no GC ran.
static const char *const suspend_reasons[] = {
	"other",    "gc_not_started", "appdomain_shutdown", "code_pitching",
	"shutdown", "debugger",	      "gc_preparation",	    "debugger_sweep",
};

#define NAME_IN(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : "unknown")

static void begin_suspending(struct pauses *pauses, struct gc_process *process,
			     const struct record *record)
{
	size_t count = 0;
	for (struct suspension *open = process->open, *next; open; open = next) {
		next = open->next;
		// Another thread restarts after the start of a background GC, and may be slow to.
		bool replaced =
			open->phases.suspender_tid == record->tid &&
			(!open->phases.restarting_ns || open->phases.restarter_tid == record->tid);
		if (replaced || ++count == MAX_OPEN)
			suspension_abandon(pauses, open);
	}
	struct field_reader event = event_fields(record, pauses->trace->pointer_size);
	struct suspension *suspension = must_make(struct suspension, .owner = process);
	suspension->reason = (uint32_t)field_read(&event, "Reason").integer;
	suspension->native = record->schema->origin != ORIGIN_NONE;
	suspension->phases = (struct phases){
		.start_ns = record->time_ns,
		.pid = record->pid,
		.suspender_tid = record->tid,
	};
	suspension->pause.kind = PAUSE_NOT_GC;
	suspension->pause.reason = NAME_IN(suspend_reasons, suspension->reason);
	suspension->next = process->open;
	process->open = suspension;
	process->suspensions++;
	pauses->suspending++;
	pauses->history.holds++;
}

// The same reason is given when DATAS changes the number of heaps, outside any background GC.
static bool is_final_marking(const struct pauses *pauses, const struct suspension *suspension)
{
	if (suspension->reason != SUSPEND_FOR_GC_PREPARATION)
		return false;
	const struct thread *thread =
		model_find_thread(pauses->trace->model, suspension->phases.suspender_tid);
	return suspension->owner->background.running ||
	       (thread && thread->name && strcmp(thread->name, ".NET BGC") == 0);
}

static void begin_final_marking(struct gc_process *process, struct suspension *suspension)
{
	struct pause *pause = &suspension->pause;
	pause->kind = PAUSE_BACKGROUND_END;
	pause->generation = 2;
	pause->gc = process->background.running ? process->background.gc : 0;
	pause->reason = process->background.running ? process->background.reason : "unknown";
	pause->trigger = take_ptr(&process->background.trigger);
	suspension->new_trigger = pause->trigger;
	pause->waits = process->background.waits;
	process->background.waits = (struct allocation_waits){ 0 };
	process->background_seen = true;
	release_final_pause(process);
	process->background.final_pause = suspension;
	suspension->held_until_ns = suspension->phases.start_ns + MAX_BACKGROUND_SWEEP_NS;
}

static void end_suspending(struct pauses *pauses, struct gc_process *process,
			   const struct record *record)
{
	struct suspension *open = process->open;
	while (open && (open->phases.suspender_tid != record->tid || open->phases.suspended_ns))
		open = open->next;
	if (!open)
		return;
	if (process->holder)
		suspension_abandon(pauses, process->holder);
	open->phases.suspended_ns = record->time_ns ?: 1;
	pauses->suspending--;
	process->holder = open;
	if (is_final_marking(pauses, open))
		begin_final_marking(process, open);
}

static void begin_restarting(struct gc_process *process, const struct record *record)
{
	struct suspension *holder = take_ptr(&process->holder);
	if (!holder)
		return;
	holder->phases.restarting_ns = record->time_ns ?: 1;
	holder->phases.restarter_tid = record->tid;
}

// Without the events in between, which may be lost or filtered out, a thread ends its own.
static struct suspension *find_restarted(const struct gc_process *process, uint32_t tid)
{
	struct suspension *own = NULL;
	for (struct suspension *open = process->open; open; open = open->next) {
		if (open->phases.restarting_ns && open->phases.restarter_tid == tid)
			return open;
		if (!open->phases.restarting_ns && open->phases.suspender_tid == tid)
			own = open;
	}
	return own;
}

static void end_restarting(struct pauses *pauses, struct gc_process *process,
			   const struct record *record)
{
	struct suspension *suspension = find_restarted(process, record->tid);
	if (!suspension)
		return;
	suspension_unlink(pauses, suspension);
	struct phases *phases = &suspension->phases;
	phases->restarter_tid = record->tid;
	phases->end_ns = max_u64(record->time_ns, phases->start_ns);
	phases->suspended_ns =
		min_u64(max_u64(phases->suspended_ns, phases->start_ns), phases->end_ns);
	phases->restarting_ns =
		min_u64(max_u64(phases->restarting_ns ?: phases->end_ns, phases->suspended_ns),
			phases->end_ns);
	uint64_t unwatched_ns;
	if (suspension->pause.kind == PAUSE_NOT_GC && suspension->reason == SUSPEND_FOR_GC &&
	    sched_history_has_gap(&pauses->history, phases->pid, phases_interval(phases),
				  &unwatched_ns)) {
		suspension->pause.kind = PAUSE_BLOCKING;
		suspension->pause.reason = "unknown";
	}
	suspension->pause.heap_count = process->summary.heap_count;
	process->last_ended = suspension;
	suspension_enqueue(pauses, suspension);
}

// The suspension in which a GC's event falls.
static struct suspension *collecting(const struct gc_process *process)
{
	struct suspension *open = process->holder ?: process->open;
	bool stopped = open && (open == process->holder || !open->phases.suspended_ns);
	return stopped && open->reason == SUSPEND_FOR_GC ? open : NULL;
}

// The same, for events that the end of a background GC may fire while a suspension begins.
static struct suspension *in_gc(const struct gc_process *process)
{
	struct suspension *suspension = collecting(process);
	return suspension && suspension->pause.kind != PAUSE_NOT_GC ? suspension : NULL;
}

static void adopt_stray_events(struct gc_process *process, struct suspension *suspension)
{
	array_for_each(event, &process->stray_dynamic)
		*array_add(&suspension->pause.dynamic) = *event;
	suspension->dynamic_bytes += process->stray_dynamic_bytes;
	process->stray_dynamic.count = process->stray_dynamic_bytes = 0;
}

static void note_number(struct gc_process *process, uint32_t gc)
{
	if (process->highest_gc && gc > process->highest_gc + 1) {
		for (struct suspension *open = process->open; open; open = open->next)
			open->near_missing_gcs = true;
		if (process->last_ended)
			process->last_ended->near_missing_gcs = true;
	}
	process->highest_gc = max_u64(process->highest_gc, gc);
}

static void start_gc(struct gc_process *process, struct field_reader *event, uint64_t time_ns)
{
	struct trigger *trigger = process->triggered ? process->trigger : NULL;
	process->triggered = false;
	marking_begin(&process->marking, time_ns);
	uint32_t gc = (uint32_t)field_read(event, "Count").integer;
	uint32_t generation = (uint32_t)field_read(event, "Depth").integer;
	uint64_t reason = field_read(event, "Reason").integer;
	uint64_t type = field_read(event, "Type").integer;
	if (event->c.failed)
		return;
	note_number(process, gc);
	if (type != GC_FOREGROUND)
		release_final_pause(process);
	if (type == GC_BACKGROUND) {
		process->background.running = true;
		process->background.gc = gc;
		process->background.reason = NAME_IN(gc_reasons, reason);
		trigger_release(process->background.trigger);
		process->background.trigger = trigger_retain(trigger);
	}
	struct suspension *suspension = collecting(process);
	if (!suspension)
		return;
	struct pause *pause = &suspension->pause;
	if (trigger && !pause->trigger) {
		suspension->new_trigger =
			!process->last_gc || process->last_gc->pause.trigger != trigger;
		pause->trigger = trigger_retain(trigger);
	}
	process->last_gc = suspension;
	adopt_stray_events(process, suspension);
	if (pause->kind == PAUSE_BACKGROUND_START) {
		pause->ephemeral_gc = gc;
		pause->ephemeral_generation = generation;
		return;
	}
	// In provisional mode a full GC follows an ephemeral one in the same pause.
	pause->ephemeral_gc = pause->gc;
	pause->ephemeral_generation = pause->generation;
	pause->kind = type == GC_BACKGROUND   ? PAUSE_BACKGROUND_START
		      : type == GC_FOREGROUND ? PAUSE_FOREGROUND
					      : PAUSE_BLOCKING;
	pause->gc = gc;
	pause->generation = generation;
	pause->reason = NAME_IN(gc_reasons, reason);
}

static void end_gc(struct gc_process *process, uint32_t gc, uint64_t time_ns)
{
	note_number(process, gc);
	struct suspension *current = in_gc(process);
	if (current && (gc == current->pause.gc || gc == current->pause.ephemeral_gc)) {
		// A GC announced as background runs blocking if its threads cannot be had.
		if (current->pause.kind == PAUSE_BACKGROUND_START && gc == current->pause.gc) {
			current->pause.kind = PAUSE_BLOCKING;
			process->background.running = false;
		}
		process->ending = current;
		return;
	}
	process->ending = NULL;
	if (process->background.running && gc != process->background.gc)
		return;
	process->background.running = false;
	process->ending = process->background.final_pause;
	if (process->ending) {
		process->last_gc = process->ending;
		process->ending->pause.gc = gc;
		process->ending->held_until_ns = time_ns + AFTER_BACKGROUND_END_NS;
	}
}

static void add_heap_stats(struct gc_process *process, struct field_reader *event)
{
	static const char *const names[][2] = { { "GenerationSize0", "TotalPromotedSize0" },
						{ "GenerationSize1", "TotalPromotedSize1" },
						{ "GenerationSize2", "TotalPromotedSize2" },
						{ "GenerationSize3", "TotalPromotedSize3" } };
	struct suspension *ending = take_ptr(&process->ending);
	uint64_t size = 0, promoted = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size += field_read(event, names[i][0]).integer;
		promoted += field_read(event, names[i][1]).integer;
	}
	if (!ending || event->c.failed)
		return;
	struct collection *collection = &ending->pause.collection;
	collection->finalizable = field_read(event, "FinalizationPromotedCount").integer;
	collection->pinned_objects = field_read(event, "PinnedObjectCount").integer;
	collection->handles = field_read(event, "GCHandleCount").integer;
	// Runtimes before the pinned object heap lack these.
	ending->pause.heap_after = size + field_read(event, "GenerationSize4").integer;
	ending->pause.promoted = promoted + field_read(event, "TotalPromotedSize4").integer;
	ending->pause.has_sizes = true;
}

// That of a background GC comes outside any pause, after the GC's end.
static struct suspension *owner_of_history(const struct gc_process *process)
{
	return in_gc(process) ?: process->background.final_pause;
}

static void add_heap_history(struct gc_process *process, struct field_reader *event)
{
	struct suspension *owner = owner_of_history(process);
	if (!owner)
		return;
	struct pause *pause = &owner->pause;
	uint64_t size_before = collection_add_heap(&pause->collection, pause->generation, event);
	const struct collection *gc = &pause->collection;
	if (gc->freed_large_bytes || gc->freed_pinned_heap_bytes)
		process->pinned_heap_leads = gc->freed_pinned_heap_bytes > gc->freed_large_bytes;
	// Of two GCs in one pause, the first has the size before.
	if (!pause->has_sizes || !pause->ephemeral_gc)
		pause->heap_before += size_before;
}

static void add_history(struct pauses *pauses, struct gc_process *process,
			struct field_reader *event)
{
	uint32_t count = (uint32_t)field_read(event, "NumHeaps").integer;
	if (event->c.failed)
		return;
	gc_stalls_set_heap_count(pauses, process, count);
	struct suspension *owner = owner_of_history(process);
	if (!owner)
		return;
	owner->pause.heap_count = count;
	collection_add_history(&owner->pause.collection, owner->pause.generation, event);
}

static void add_mark(struct gc_process *process, const struct record *record,
		     struct field_reader *event)
{
	struct suspension *owner = in_gc(process);
	if (owner)
		collection_add_mark(&owner->pause.collection, &process->marking, record, event);
}

static struct suspension *owner_of_dynamic_event(const struct gc_process *process, uint32_t tid)
{
	struct suspension *current = in_gc(process), *last = process->last_gc;
	if (current || (last && last->phases.restarter_tid == tid))
		return current ?: last;
	return (process->background.running ? process->background.final_pause : NULL) ?: last;
}

static void add_dynamic_event(struct pauses *pauses, struct gc_process *process,
			      const struct record *record)
{
	scoped_buffer struct buffer text = { 0 };
	struct span data;
	struct suspension *owner = owner_of_dynamic_event(process, record->tid);
	size_t count = owner ? owner->pause.dynamic.count : process->stray_dynamic.count;
	size_t *bytes = owner ? &owner->dynamic_bytes : &process->stray_dynamic_bytes;
	if (!gc_dynamic_split(record, &text, &data))
		return;
	if (count >= MAX_DYNAMIC_EVENTS || *bytes + record->payload.size > MAX_DYNAMIC_BYTES) {
		pauses->dropped_dynamic_events++;
		return;
	}
	*bytes += record->payload.size;
	struct dynamic_event *event =
		owner ? array_add(&owner->pause.dynamic) : array_add(&process->stray_dynamic);
	event->time_ns = record->time_ns;
	event->name = must_strdup(buffer_text(&text));
	buffer_append(&event->payload, data.data, data.size);
	const struct nettrace_type *type =
		gc_schema_find(pauses->options.schema, event->name, data);
	if (type) {
		text.size = 0;
		fields_append_json(&text, type, data);
		event->fields_json = must_strdup(buffer_text(&text));
	}
	if (owner && owner->counted_bytes)
		suspension_weigh(pauses, owner);
}

void gc_events_add_stack(struct gc_process *process, const struct record *record)
{
	for (struct suspension *open = process->open; open; open = open->next) {
		if (open->phases.suspended_ns || open->phases.suspender_tid == record->tid ||
		    open->frames.count > MAX_SIGHTED_FRAMES)
			continue;
		*array_add(&open->sightings) =
			(struct sighting){ record->time_ns, record->tid, record->frame_count,
					   open->frames.count };
		for (uint32_t i = 0; i < record->frame_count; i++)
			*array_add(&open->frames) = record->frames[i];
	}
}

static void mark_gc_thread(struct pauses *pauses, const struct record *record,
			   struct field_reader *event)
{
	struct sched_mark mark = { .ran = true, .tag = MARK_GC_THREAD };
	if (pauses->history.holds && record->schema->type.id == CLR_GC_JOIN) {
		mark.tag = MARK_JOIN;
		mark.values[0] = (uint32_t)field_read(event, "JoinTime").integer;
		mark.values[1] = (uint32_t)field_read(event, "JoinType").integer;
		mark.values[2] = (uint32_t)field_read(event, "JoinID").integer;
	}
	sched_history_mark(&pauses->history, record, mark);
}

void gc_events_write(struct pauses *pauses, const struct record *record)
{
	struct field_reader event = event_fields(record, pauses->trace->pointer_size);
	if (record->schema->type.id == CLR_GC_JOIN)
		return mark_gc_thread(pauses, record, &event);
	struct gc_process *process = gc_process_of(pauses, record);
	switch (record->schema->type.id) {
	case CLR_GC_MARK:
		add_mark(process, record, &event);
		return mark_gc_thread(pauses, record, &event);
	case CLR_GC_TRIGGERED:
		process->triggered = true;
		return trigger_update(&process->trigger, pauses->trace->model, record);
	case CLR_GC_SUSPEND_BEGIN:
		process->gc_seen = true;
		process->native |= record->schema->origin != ORIGIN_NONE;
		return begin_suspending(pauses, process, record);
	case CLR_GC_SUSPEND_END:
		return end_suspending(pauses, process, record);
	case CLR_GC_RESTART_BEGIN:
		return begin_restarting(process, record);
	case CLR_GC_RESTART_END:
		return end_restarting(pauses, process, record);
	case CLR_GC_START:
		return start_gc(process, &event, record->time_ns);
	case CLR_GC_END:
		return end_gc(process, (uint32_t)field_read(&event, "Count").integer,
			      record->time_ns);
	case CLR_GC_HEAP_STATS:
		return add_heap_stats(process, &event);
	case CLR_GC_PER_HEAP_HISTORY:
		return add_heap_history(process, &event);
	case CLR_GC_GLOBAL_HEAP_HISTORY:
		return add_history(pauses, process, &event);
	case CLR_GC_DYNAMIC:
		return add_dynamic_event(pauses, process, record);
	default:
		return;
	}
}
