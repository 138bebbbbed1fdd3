#include "collector/analysis/episode.h"
#include "collector/output/memory/view.h"

#define METHODS_SHOWN 5
#define FRAMES_SHOWN 8
#define PROCESSES_IN_BRIEF 5
#define LEAST_SHOWN_CHANGE (64 * KIB)
#define DETAIL "      "

static struct short_text change_text(int64_t bytes)
{
	uint64_t size = (uint64_t)(bytes < 0 ? -bytes : bytes);
	return size < LEAST_SHOWN_CHANGE
		       ? text_format("%s", "")
		       : text_format("%c%s", bytes < 0 ? '-' : '+', text_size(size).text);
}

static void say_gc_heap(struct buffer *text, const struct process_memory *memory)
{
	const struct heap_sizes *heap = &memory->heap.latest;
	buffer_printf(text, "%s committed", text_size(memory->last.gc_committed).text);
	if (!heap->time_ns)
		return buffer_puts(text, "; no collection has told what is live");
	buffer_puts(text, ". After the last GC ");
	if (heap->free_known)
		buffer_printf(text, "%s were live and %s free: ",
			      text_size(heap->size_in_all - heap->free_in_all).text,
			      text_size(heap->free_in_all).text);
	for (unsigned i = 0; i < GENERATION_COUNT; i++) {
		buffer_printf(text, "%s%s %s", i ? ", " : "", generation_names[i],
			      text_size(heap->sizes[i]).text);
		if (heap->free[i] >= LEAST_SHOWN_CHANGE)
			buffer_printf(text, " (%s free)", text_size(heap->free[i]).text);
	}
}

static void print_detail(const struct terminal *terminal, const struct process_memory *memory,
			 enum memory_owner owner)
{
	const struct memory_reading *last = &memory->last;
	scoped_buffer struct buffer text = { 0 };
	uint64_t arenas = last->main_arena + last->thread_arenas;
	if (owner == OWNER_GC_HEAP)
		say_gc_heap(&text, memory);
	else if (owner == OWNER_NATIVE_HEAP && last->thread_arena_count) // Only glibc has them.
		buffer_printf(&text,
			      "%s in malloc's main arena, %s in %s for threads, %s mapped apart",
			      text_size(last->main_arena).text, text_size(last->thread_arenas).text,
			      text_counted(last->thread_arena_count, "arena").text,
			      text_size(sub_or_zero(last->owners[owner], arenas)).text);
	else if (owner == OWNER_STACKS)
		buffer_puts(&text, text_counted(last->threads, "thread").text);
	terminal_wrap(terminal, DETAIL, buffer_text(&text));
}

static void print_owners(const struct terminal *terminal, const struct process_memory *memory,
			 bool growth, bool details)
{
	const struct memory_reading *last = &memory->last;
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++) {
		struct short_text change = change_text(growth ? owner_growth(memory, owner) : 0);
		if (!last->owners[owner] && !*change.text)
			continue;
		fprintf(terminal->out, "  %-14s %10s %4u%%%*s\n", owner_words[owner].title,
			text_size(last->owners[owner]).text,
			percent_of(last->owners[owner], last->resident), *change.text ? 13 : 0,
			change.text);
		if (details)
			print_detail(terminal, memory, owner);
	}
}

static void print_heading(const struct terminal *terminal, const struct profile *profile,
			  const struct process_memory *memory, bool growth, const char *lead)
{
	const struct profile_process *process = &profile->processes.items[memory->process];
	const struct memory_reading *last = memory->first_ns ? &memory->last : &memory->latest;
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "%s%s (pid %u): %s resident", lead, process->title, process->pid,
		      text_size(last->resident).text);
	if (growth && memory->last_ns > memory->first_ns) {
		struct short_text change =
			change_text((int64_t)(last->resident - memory->first.resident));
		buffer_printf(&text, ", %s in %s", *change.text ? change.text : "unchanged",
			      text_duration(memory->last_ns - memory->first_ns).text);
	}
	if (last->swapped)
		buffer_printf(&text, "; %s more in swap", text_size(last->swapped).text);
	if (last->basis != OWNERS_COUNTED)
		buffer_puts(&text, last->basis ? "; its owners are estimated from samples"
					       : "; its owners could not be read");
	if (memory->end.signal)
		buffer_printf(&text, "; then ended by %s",
			      memory->end.oom_killed ? "the OOM killer"
						     : memory_signal_name(memory->end.signal).text);
	terminal_wrap(terminal, "", buffer_text(&text));
}

static void print_limit(const struct terminal *terminal, const struct memory_reading *now)
{
	scoped_buffer struct buffer text = { 0 };
	if (!now->limit)
		return;
	buffer_printf(&text, "In use: %s, %u%% of ", text_size(now->used).text,
		      percent_of(now->used, now->limit));
	memory_say_limit(&text, now);
	buffer_printf(
		&text,
		". Of that, processes have %s, tmpfs and shared memory %s, and the kernel %s. "
		"Another %s is page cache, which gives way.",
		text_size(now->anonymous).text, text_size(now->tmpfs).text,
		text_size(sub_or_zero(now->used, now->anonymous + now->tmpfs)).text,
		text_size(now->page_cache).text);
	fputc('\n', terminal->out);
	terminal_wrap(terminal, "", buffer_text(&text));
}

// From the application's method down, by the frames that have names.
static void print_calls(const struct terminal *terminal, const struct profile *profile,
			const struct grower *grower)
{
	uint32_t frames[PROFILE_MAX_DEPTH];
	size_t count = profile_stack_frames(profile, grower->stack, frames), depth = 0;
	while (depth < count && frames[depth] != grower->site)
		depth++;
	const char *module = "";
	for (size_t shown = 0; depth > 1 && shown < FRAMES_SHOWN;) {
		const struct profile_frame *frame = &profile->frames.items[frames[--depth]];
		if (frame->named || strcmp(frame->module, module) != 0) {
			terminal_row(
				terminal, "                  ",
				frame->named ? frame->title : text_bracketed(frame->module).text,
				frame->named && frame->kind == FRAME_NATIVE ? frame->module : NULL);
			shown++;
		}
		module = frame->module;
	}
}

static void print_growers(const struct terminal *terminal, const struct profile *profile,
			  const struct process_memory *memory)
{
	struct grower_list growers = memory_rank_growers(profile, memory->process, METHODS_SHOWN);
	if (growers.count)
		fputs("\nWho first touched the memory that stayed, estimated from samples\n",
		      terminal->out);
	array_for_each(grower, &growers) {
		const struct profile_frame *site = &profile->frames.items[grower->site];
		if (grower->bytes < growers.items[0].bytes / 100)
			break;
		// In a runtime, a native site is only the start of one of its own threads.
		bool nameless = site->kind != FRAME_MANAGED &&
				profile->processes.items[memory->process].dotnet;
		terminal_row(terminal,
			     text_format("  %10s    ", text_size(grower->bytes).text).text,
			     nameless ? text_format("[thread %s]",
						    profile->threads.items[grower->thread].name)
						.text
				      : site->title,
			     text_format("%s%s(%s)", site->source ?: "", site->source ? " " : "",
					 owner_words[grower->owner].title)
				     .text);
		if (grower->bytes >= growers.items[0].bytes / 4)
			print_calls(terminal, profile, grower);
	}
	array_deinit(&growers);
}

void memory_print(const struct terminal *terminal, const struct profile *profile,
		  const struct process_memory *memory, bool growth)
{
	print_heading(terminal, profile, memory, growth, "");
	print_owners(terminal, memory, growth, true);
	print_limit(terminal, &memory->latest);
	if (growth)
		print_growers(terminal, profile, memory);
}

void memory_print_brief(const struct terminal *terminal, const struct memory_state *state)
{
	for (size_t i = 0; state && i < min_u64(state->processes.count, PROCESSES_IN_BRIEF); i++) {
		fputc('\n', terminal->out);
		print_heading(terminal, state->context->profile, state->processes.items[i], true,
			      "Memory of ");
		print_owners(terminal, state->processes.items[i], true, false);
	}
}
