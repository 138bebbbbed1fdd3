#include <inttypes.h>
#include <xxhash.h>

#include "collector/output/memory/view.h"

#define MAX_METHODS 20
#define MAX_FRAMES 64

// Samples weigh the same, so ties are common. Names break them, since indexes depend on what else
// a command has analysed.
ORDER(largest_first, struct grower,
      COMPARE(b->bytes, a->bytes) ?: COMPARE(a->owner, b->owner) ?: strcmp(a->name, b->name));

static uint64_t hash_of_names(const struct profile *profile, enum grouping by, uint32_t index)
{
	if (by == BY_THREAD)
		return profile->threads.items[index].tid;
	uint32_t frames[PROFILE_MAX_DEPTH];
	uint64_t hash = 0;
	for (size_t i = profile_stack_frames(profile, index, frames); i--;) {
		const char *name = profile->frames.items[frames[i]].name;
		hash = XXH3_64bits_withSeed(name, strlen(name), hash);
	}
	return hash;
}

static uint32_t heaviest(const struct profile *profile, const struct selection *selection,
			 enum grouping by)
{
	scoped_ranking struct ranking rows = selection_rank(profile, selection, by);
	uint32_t best = rows.items[0].index;
	for (size_t i = 1; i < rows.count && rows.items[i].total == rows.items[0].total; i++)
		if (hash_of_names(profile, by, rows.items[i].index) <
		    hash_of_names(profile, by, best))
			best = rows.items[i].index;
	return best;
}

struct grower_list memory_rank_growers(const struct profile *profile, uint32_t process, size_t most)
{
	struct grower_list growers = { 0 };
	struct selection touched;
	for (unsigned owner = 0; owner <= OWNER_UNKNOWN; owner++) {
		if (!memory_select_growth(profile, process, owner, &touched))
			continue;
		scoped_ranking struct ranking sites = selection_rank(profile, &touched, BY_SITE);
		ranking_limit(&sites, most);
		array_for_each(site, &sites) {
			touched.site = site->index;
			*array_add(&growers) =
				(struct grower){ owner,
						 site->index,
						 heaviest(profile, &touched, BY_STACK),
						 heaviest(profile, &touched, BY_THREAD),
						 site->total,
						 profile->frames.items[site->index].name };
		}
	}
	array_sort(&growers, largest_first);
	growers.count = min_u64(growers.count, most);
	return growers;
}

static void put_signed(struct json *json, const char *key, int64_t number)
{
	buffer_printf(json_put(json, key), "%" PRId64, number);
}

static void put_stack(struct json *json, const struct profile *profile, uint32_t stack)
{
	uint32_t frames[PROFILE_MAX_DEPTH];
	size_t count = profile_stack_frames(profile, stack, frames);
	json_open(json, "stack", '[');
	for (size_t i = 1; i < count && i <= MAX_FRAMES; i++) // The first is the owner.
		json_put_text(json, NULL, profile->frames.items[frames[i]].title);
	json_close(json, "]");
}

static void put_growth(struct json *json, const struct profile *profile,
		       const struct process_memory *memory)
{
	json_open(json, "growth", '{');
	json_put_number(json, "duration_ns", memory->last_ns - memory->first_ns);
	put_signed(json, "resident_bytes",
		   (int64_t)(memory->last.resident - memory->first.resident));
	json_open(json, "owners_bytes", '{');
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		put_signed(json, owner_words[owner].name, owner_growth(memory, owner));
	json_close(json, "}");
	struct grower_list growers = memory_rank_growers(profile, memory->process, MAX_METHODS);
	if (!memory->has_touches) {
		json_put_raw(json, "methods", NULL);
	} else {
		json_for_each_object(json, "methods", grower, &growers) {
			const struct profile_frame *site = &profile->frames.items[grower->site];
			json_put_text(json, "name", site->title);
			json_put_text(json, "source", site->source);
			json_put_text(json, "owner", owner_words[grower->owner].name);
			json_put_number(json, "bytes", grower->bytes);
			json_put_text(json, "thread", profile->threads.items[grower->thread].name);
			json_put_text(json, "library", memory_library_of(profile, grower->stack));
			put_stack(json, profile, grower->stack);
		}
	}
	array_deinit(&growers);
	json_close(json, "}");
}

static void put_sizes(struct json *json, bool known, bool free_known, uint64_t size, uint64_t free)
{
	json_put_known(json, "size_bytes", known, size);
	json_put_known(json, "live_bytes", known && free_known, size - free);
	json_put_known(json, "free_bytes", known && free_known, free);
}

static void put_gc_heap(struct json *json, const struct process_memory *memory, uint64_t limit)
{
	const struct heap_sizes *heap = &memory->heap.latest;
	if (!memory->last.gc_committed)
		return json_put_raw(json, "gc_heap", NULL);
	json_open(json, "gc_heap", '{');
	json_put_number(json, "committed_bytes", memory->last.gc_committed);
	json_put_known(json, "limit_bytes", limit, limit);
	put_sizes(json, heap->time_ns, heap->free_known, heap->size_in_all, heap->free_in_all);
	json_open(json, "generations", '{');
	for (unsigned i = 0; i < GENERATION_COUNT; i++) {
		json_open(json, generation_names[i], '{');
		put_sizes(json, heap->time_ns, heap->free_by_generation, heap->sizes[i],
			  heap->free[i]);
		json_close(json, "}");
	}
	json_close(json, "}}");
}

static void put_owners(struct json *json, const struct memory_reading *last)
{
	if (!last->basis) {
		json_put_raw(json, "owners_bytes", NULL);
		return json_put_raw(json, "native_heap", NULL);
	}
	json_open(json, "owners_bytes", '{');
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		json_put_number(json, owner_words[owner].name, last->owners[owner]);
	json_close(json, "}");
	json_open(json, "native_heap", '{');
	json_put_number(json, "main_arena_bytes", last->main_arena);
	json_put_number(json, "thread_arenas_bytes", last->thread_arenas);
	json_put_number(json, "thread_arenas", last->thread_arena_count);
	json_put_number(json, "mapped_bytes",
			sub_or_zero(last->owners[OWNER_NATIVE_HEAP],
				    last->main_arena + last->thread_arenas));
	json_close(json, "}");
}

static void put_limit(struct json *json, const struct process_memory *memory)
{
	const struct memory_reading *now = &memory->latest;
	if (!now->limit)
		return json_put_raw(json, "limit", NULL);
	json_open(json, "limit", '{');
	json_put_text(json, "cgroup", now->limit_version ? memory->limit_cgroup : NULL);
	json_put_number(json, "size_bytes", now->limit);
	json_put_number(json, "used_bytes", now->used);
	json_put_number(json, "anonymous_bytes", now->anonymous);
	json_put_number(json, "tmpfs_bytes", now->tmpfs);
	json_put_number(json, "kernel_bytes", sub_or_zero(now->used, now->anonymous + now->tmpfs));
	json_put_number(json, "page_cache_bytes", now->page_cache);
	json_close(json, "}");
}

void memory_put_members(struct json *json, const struct profile *profile,
			const struct process_memory *memory, bool growth)
{
	const struct profile_process *process = &profile->processes.items[memory->process];
	const struct memory_reading *last = memory->first_ns ? &memory->last : &memory->latest;
	json_put_number(json, "pid", process->pid);
	json_put_text(json, "name", process->name);
	json_put_text(json, "title", process->title);
	json_put_number(json, "resident_bytes", last->resident);
	json_put_known(json, "limit_bytes", memory->latest.limit_version, memory->latest.limit);
	put_owners(json, last);
	json_put_boolean(json, "estimated", last->basis == OWNERS_SAMPLED);
	json_put_number(json, "swapped_bytes", last->swapped);
	json_put_number(json, "threads", last->threads);
	put_gc_heap(json, memory, process->settings.heap_limit);
	put_limit(json, memory);
	if (growth && memory->first_ns)
		put_growth(json, profile, memory);
	else
		json_put_raw(json, "growth", NULL);
	if (!memory->ended)
		return json_put_raw(json, "exit", NULL);
	json_open(json, "exit", '{');
	exit_status_put_members(json, &memory->end);
	json_close(json, "}");
}

void exit_status_put_members(struct json *json, const struct exit_status *status)
{
	json_put_known(json, "code", !status->signal, status->code);
	json_put_text(json, "signal",
		      status->signal ? memory_signal_name(status->signal).text : NULL);
	json_put_boolean(json, "oom_killed", status->oom_killed);
}

void memory_put_list(struct json *json, const char *key, const struct memory_state *state)
{
	if (!state || !state->processes.count)
		return;
	json_for_each_object(json, key, memory, &state->processes)
		memory_put_members(json, state->context->profile, *memory, true);
}
