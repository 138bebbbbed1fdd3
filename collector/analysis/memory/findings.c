// Memory that keeps growing, and limits that are near or were hit.
#include <signal.h>

#include "collector/analysis/memory/internal.h"
#include "collector/analysis/profile/draft.h"

#define LEAST_WATCHED_NS (1500 * NS_PER_MS)
#define LEAST_GROWTH (8 * MIB)
#define LEAST_GROWTH_PERCENT 1
// A process of this age still loads, compiles and fills its pools.
#define YOUNG_NS (60 * NS_PER_S)
#define ALLOWANCE_OF_THE_YOUNG 4
#define ALLOWANCE_OF_CODE 4
#define LEAST_STEP (64 * MIB) // Worth telling of, even though growth has stopped.
#define SOON_NS (600 * NS_PER_S)
#define NEAR_LIMIT_PERCENT 90
#define NEAR_HEAP_LIMIT_PERCENT 85
#define MANY_ARENAS 8
#define LIMIT_GRAIN (64 * MIB)

enum {
	HEAP_GROWTH,
	NATIVE_GROWTH,
	MEMORY_LIMIT,
};

const struct finding_type memory_findings[] = {
	[HEAP_GROWTH] = { "heap_growth", "heap growth", RECORDED_HEAP_SIZES, "memory-growth",
			  .symptoms = "memory_limit " },
	[NATIVE_GROWTH] = { "native_growth", "native growth", RECORDED_MEMORY, "memory-growth",
			    .symptoms = "memory_limit " },
	[MEMORY_LIMIT] = { "memory_limit", "memory limits", RECORDED_MEMORY, "memory-growth",
			   .symptoms = "gc_paused " },
	{ 0 },
};

static enum memory_owner largest_owner(const struct memory_reading *reading)
{
	enum memory_owner largest = 0;
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		largest = reading->owners[owner] > reading->owners[largest] ? owner : largest;
	return largest;
}

static uint64_t watched_ns(const struct process_memory *memory)
{
	return memory->last_ns - memory->first_ns;
}

static uint64_t least_growth(const struct process_memory *memory, enum memory_owner owner)
{
	uint64_t least = LEAST_GROWTH;
	if (memory->first_ns < memory->start_ns + YOUNG_NS)
		least *= ALLOWANCE_OF_THE_YOUNG;
	if (owner == OWNER_RUNTIME || owner == OWNER_FILES)
		least *= ALLOWANCE_OF_CODE;
	return max_u64(least, memory->last.resident / 100 * LEAST_GROWTH_PERCENT);
}

static void say_toucher(struct draft *draft, struct selection *touched, const char *lead)
{
	const struct profile *profile = draft->context->profile;
	uint64_t whole = selection_total(profile, touched).value;
	struct ranked site = draft_blame(draft, touched);
	if (site.index == PROFILE_NONE)
		return;
	json_put_number(&draft->evidence, "method_bytes", site.total);
	draft_say_site(draft,
		       text_format("%s about %s, %u%% of what was sampled, was first touched in",
				   lead, text_size(site.total).text, percent_of(site.total, whole))
			       .text,
		       site.index);
	const char *library =
		memory_library_of(profile, selection_top(profile, touched, BY_STACK).index);
	json_put_text(&draft->evidence, "library", library);
	if (library)
		buffer_printf(&draft->sentence, ", through %s", library);
	if (draft->finding.type == &memory_findings[HEAP_GROWTH])
		buffer_puts(&draft->sentence, ", which need not be what keeps it");
}

// With the sentence's end, since what it says of the limit decides the severity.
static void put_growth(struct draft *draft, const struct process_memory *memory,
		       enum memory_owner owner, uint64_t bytes, uint64_t room, bool lasting)
{
	json_put_text(&draft->evidence, "owner", owner_words[owner].name);
	json_put_number(&draft->evidence, "growth_bytes", bytes);
	json_put_number(&draft->evidence, "duration_ns", watched_ns(memory));
	struct selection touched;
	memory_select_growth(draft->context->profile, memory->process, owner, &touched);
	say_toucher(draft, &touched, ";");
	double left_ns = share_of(room, bytes) * (double)watched_ns(memory);
	// Mapped files give way when memory is short.
	bool soon = lasting && memory->latest.limit && owner != OWNER_FILES && !memory->ended &&
		    left_ns < SOON_NS;
	if (soon)
		buffer_printf(&draft->sentence, ". At this rate memory runs out in %s",
			      text_duration((uint64_t)left_ns).text);
	draft->finding.severity = !lasting			   ? SEVERITY_INFO
				  : soon || memory->end.oom_killed ? SEVERITY_CRITICAL
								   : SEVERITY_WARNING;
}

static uint64_t room_of(const struct process_memory *memory)
{
	return sub_or_zero(memory->latest.limit, memory->latest.used);
}

static void judge_heap(const struct analysis_context *context, const struct process_memory *memory)
{
	const struct heap_history *heap = &memory->heap;
	struct trend_verdict verdict = trend_judge(&heap->occupied, memory->last_ns);
	uint64_t least = least_growth(memory, OWNER_GC_HEAP);
	if (!verdict.lasting || verdict.growth < least)
		return;
	// Until a full collection, garbage that has grown old looks just like a leak.
	bool proven = heap->proven_growth >= max_u64(least / 2, verdict.growth / 4);
	uint64_t now = heap->latest.size_in_all - heap->latest.free_in_all;
	uint64_t bytes = max_u64(verdict.growth, sub_or_zero(now, heap->least_occupied));
	uint64_t heap_limit =
		context->profile->processes.items[memory->process].settings.heap_limit;
	struct draft draft;
	draft_begin(&draft, context, &memory_findings[HEAP_GROWTH], memory->process,
		    share_of(bytes, 2 * memory->last.resident));
	json_put_number(&draft.evidence, "heap_bytes", now);
	json_put_number(&draft.evidence, "full_gcs", heap->full_collections);
	buffer_printf(&draft.sentence, "What survives collections grew by %s in %s, to %s, and %s",
		      text_size(bytes).text, text_duration(watched_ns(memory)).text,
		      text_size(now).text,
		      proven ? "a full GC did not take it back"
			     : "no full GC has yet shown whether it is garbage");
	put_growth(&draft, memory, OWNER_GC_HEAP, bytes,
		   min_u64(room_of(memory), heap_limit ? sub_or_zero(heap_limit, now) : UINT64_MAX),
		   proven);
	buffer_printf(&draft.advice,
		      "%sFind what holds the objects: take `braid gcdump` twice, and compare "
		      "them with `braid report NEW.gcdump --baseline OLD.gcdump`. New pages go to "
		      "whatever allocates most, garbage too.",
		      proven ? "" : "Watch for longer, with --duration. ");
	draft_yield(&draft);
}

static void advise_on_arenas(struct buffer *advice, const struct memory_reading *reading)
{
	buffer_printf(advice,
		      " glibc has %s for threads, with %s, and none lends what it has free to "
		      "another: if the memory is freed, start the process with MALLOC_ARENA_MAX=2.",
		      text_counted(reading->thread_arena_count, "malloc arena").text,
		      text_size(reading->thread_arenas).text);
}

static void advise_on_owner(struct buffer *advice, enum memory_owner owner)
{
	static const char *const texts[OWNER_COUNT] = {
		[OWNER_GC_HEAP] = "Find what holds the objects, with `braid gcdump`.",
		[OWNER_NATIVE_HEAP] =
			"Free what that code allocates: dispose the objects that wrap native "
			"memory, "
			"and pair AllocHGlobal and NativeMemory.Alloc with their Free. A heap dump "
			"will not show this memory.",
		[OWNER_RUNTIME] = "The runtime keeps making code or types. Keep and reuse compiled "
				  "expressions, regular expressions and XmlSerializers, and load "
				  "plug-ins into a collectible AssemblyLoadContext.",
		[OWNER_STACKS] =
			"Threads pile up, or go ever deeper: `braid stacks` shows what they "
			"are doing.",
		[OWNER_FILES] = "Dispose views of mapped files once they are read. The kernel can "
				"drop pages of a file on disk, but not those of tmpfs or /dev/shm.",
		[OWNER_OTHER] = "Unmap shared memory when done with it.",
	};
	buffer_puts(advice, texts[owner]);
}

static void judge_native(const struct analysis_context *context,
			 const struct process_memory *memory, enum memory_owner owner)
{
	struct trend_verdict verdict = trend_judge(&memory->owners[owner], memory->last_ns);
	uint64_t least = least_growth(memory, owner);
	if (verdict.growth < max_u64(least, verdict.lasting ? 0 : LEAST_STEP))
		return;
	uint64_t bytes = max_u64(verdict.growth, sub_or_zero(memory->last.owners[owner],
							     memory->first.owners[owner]));
	struct draft draft;
	draft_begin(&draft, context, &memory_findings[NATIVE_GROWTH], memory->process,
		    share_of(bytes, 2 * memory->last.resident));
	buffer_printf(&draft.sentence, "The %s grew by %s in %s, to %s, %s",
		      owner_words[owner].title, text_size(bytes).text,
		      text_duration(watched_ns(memory)).text,
		      text_size(memory->last.owners[owner]).text,
		      verdict.lasting ? "and went on growing" : "but not steadily");
	put_growth(&draft, memory, owner, bytes, room_of(memory), verdict.lasting);
	json_put_number(&draft.evidence, "thread_arenas", memory->last.thread_arena_count);
	advise_on_owner(&draft.advice, owner);
	if (owner == OWNER_NATIVE_HEAP && memory->last.thread_arena_count >= MANY_ARENAS &&
	    sub_or_zero(memory->last.thread_arenas, memory->first.thread_arenas) > bytes / 2)
		advise_on_arenas(&draft.advice, &memory->last);
	draft_yield(&draft);
}

static void say_users(struct draft *draft, const struct process_memory *memory)
{
	const struct memory_reading *now = &memory->latest, *last = &memory->last;
	enum memory_owner largest = largest_owner(last);
	json_put_text(&draft->evidence, "owner",
		      memory->first_ns ? owner_words[largest].name : NULL);
	if (memory->first_ns)
		buffer_printf(&draft->sentence,
			      ". At the last look it had %s, %s of that in the %s",
			      text_size(last->resident).text, text_size(last->owners[largest]).text,
			      owner_words[largest].title);
	// The runtime's code is in shared memory, which counts as tmpfs.
	uint64_t tmpfs = sub_or_zero(now->tmpfs, last->owners[OWNER_RUNTIME]);
	uint64_t others = sub_or_zero(now->anonymous, now->resident);
	if (tmpfs > now->limit / 4)
		buffer_printf(&draft->sentence, "; files in tmpfs took %s", text_size(tmpfs).text);
	if (others > now->limit / 4)
		buffer_printf(&draft->sentence, "; other processes had at least %s",
			      text_size(others).text);
	if (tmpfs > max_u64(last->owners[largest], others))
		buffer_puts(&draft->advice,
			    "Delete files from tmpfs, such as /dev/shm or an emptyDir "
			    "in memory: they count against the limit.");
	else if (memory->first_ns && others <= last->owners[largest])
		advise_on_owner(&draft->advice, largest);
	else
		buffer_puts(&draft->advice, "Look at the other processes under the same limit.");
	if (last->thread_arena_count >= MANY_ARENAS && last->thread_arenas > now->limit / 4)
		advise_on_arenas(&draft->advice, last);
}

static void advise_on_limit(struct draft *draft, const struct process_memory *memory)
{
	const struct profile_process *process =
		&draft->context->profile->processes.items[memory->process];
	const struct memory_reading *now = &memory->latest;
	if (process->settings.heap_limit_origin == HEAP_LIMIT_CONFIGURED &&
	    largest_owner(&memory->last) == OWNER_GC_HEAP)
		buffer_printf(&draft->advice, " GCHeapHardLimit is set to %s.",
			      text_size(process->settings.heap_limit).text);
	if (!now->limit_version)
		return;
	buffer_puts(&draft->advice, " If it needs that much, ");
	say_raise_memory_limit(
		&draft->advice,
		(struct confinement){ memory->limit_cgroup, now->limit_version, process->in_pod },
		(now->limit / 2 * 3 + LIMIT_GRAIN - 1) / LIMIT_GRAIN * LIMIT_GRAIN);
	buffer_u8(&draft->advice, '.');
}

static bool is_near_limit(const struct memory_reading *now)
{
	// It is not this process's problem if it has only a small part.
	return now->limit && now->used >= now->limit / 100 * NEAR_LIMIT_PERCENT &&
	       (now->limit_version || now->resident >= now->used / 2);
}

static void judge_limit(const struct analysis_context *context, const struct process_memory *memory)
{
	const struct memory_reading *now = &memory->latest;
	uint64_t heap_limit =
		context->profile->processes.items[memory->process].settings.heap_limit;
	bool killed = memory->end.oom_killed, near = is_near_limit(now);
	bool heap_full = heap_limit &&
			 memory->heap.live_after_full >= heap_limit / 100 * NEAR_HEAP_LIMIT_PERCENT;
	bool aborted = heap_full && memory->end.signal == SIGABRT;
	if (!killed && !near && !heap_full)
		return;
	struct draft draft;
	draft_begin(&draft, context, &memory_findings[MEMORY_LIMIT], memory->process,
		    killed || aborted);
	json_put_boolean(&draft.evidence, "oom_killed", killed);
	json_put_known(&draft.evidence, "limit_bytes", now->limit, now->limit);
	json_put_known(&draft.evidence, "used_bytes", now->limit, now->used);
	json_put_text(&draft.evidence, "cgroup", now->limit_version ? memory->limit_cgroup : NULL);
	json_put_known(&draft.evidence, "heap_limit_bytes", heap_limit, heap_limit);
	if (killed)
		buffer_puts(&draft.sentence,
			    now->limit ? "The kernel killed it for want of memory, under "
				       : "The kernel killed it for want of memory");
	else if (near)
		buffer_printf(&draft.sentence, "%s are in use, %u%% of ", text_size(now->used).text,
			      percent_of(now->used, now->limit));
	else
		buffer_printf(&draft.sentence,
			      "After a full GC %s were live, %u%% of the GC's own limit of %s, at "
			      "which allocations throw",
			      text_size(memory->heap.live_after_full).text,
			      percent_of(memory->heap.live_after_full, heap_limit),
			      text_size(heap_limit).text);
	if (now->limit && (killed || near))
		memory_say_limit(&draft.sentence, now);
	if (aborted)
		buffer_puts(&draft.sentence,
			    "; it then aborted, as a runtime does for an unhandled exception");
	say_users(&draft, memory);
	struct selection touched = selection_of(
		profile_find_measure(context->profile, growth_measures->name), memory->process);
	// A little new memory did not fill the limit.
	if (selection_total(context->profile, &touched).value >= now->limit / 100 ||
	    !now->limit_version)
		say_toucher(&draft, &touched, ". Of its new memory");
	advise_on_limit(&draft, memory);
	draft_yield(&draft);
}

void memory_judge(const struct analysis_context *context, const struct process_memory *memory)
{
	if (watched_ns(memory) >= LEAST_WATCHED_NS) {
		judge_heap(context, memory);
		for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
			if (owner != OWNER_GC_HEAP)
				judge_native(context, memory, owner);
	}
	judge_limit(context, memory);
}
