#include "collector/source/stacks/spaces.h"

#include "collector/base/lock.h"

// Reached only if the stage's thread hangs. What is dropped then leaves stacks cut.
#define MAX_WAITING_CHANGES (256 * 1024)

enum change_kind {
	CHANGE_FOUND,
	CHANGE_FORKED,
	CHANGE_EXECUTED,
	CHANGE_MAPPED,
	CHANGE_EXITED,
};

struct change {
	uint64_t time_ns, sequence;
	enum change_kind kind;
	uint32_t pid, parent_pid;
	struct mapping_info mapping; // Owns its path until the change is taken in.
	struct module_file *file;
};

struct changes {
	struct change *items;
	size_t count, capacity;
};

struct space_history {
	struct module_store *modules;

	pthread_mutex_t lock;
	struct changes fed;
	uint64_t last_sequence, published_ns;

	struct changes due; // In order, from `applied` on.
	size_t applied;
	uint64_t complete_ns;
	struct map spaces; // By pid.
	uint64_t last_serial;
};

struct space_history *space_history_create(struct module_store *modules)
{
	struct space_history *history = must_make(struct space_history, .modules = modules);
	pthread_mutex_init(&history->lock, NULL);
	return history;
}

static void drop_path(struct change *change)
{
	free((void *)change->mapping.path.data);
	change->mapping.path = (struct span){ 0 };
}

void space_history_destroy(struct space_history *history)
{
	array_for_each(change, &history->fed)
		drop_path(change);
	// The pipeline still has samples to name, so the files stay for as long as the store.
	for (size_t i = history->applied; i < history->due.count; i++)
		module_file_release(history->due.items[i].file, UINT64_MAX);
	map_for_each(slot, &history->spaces)
		unwind_space_destroy(slot->value, UINT64_MAX);
	map_deinit(&history->spaces);
	array_deinit(&history->fed);
	array_deinit(&history->due);
	pthread_mutex_destroy(&history->lock);
	free(history);
}

static bool describe_process(const struct record *record, struct change *change)
{
	struct process_info info;
	if (!builtin_decode(record, &info) || info.bystander || info.reason == PROCESS_UPDATED)
		return false;
	change->parent_pid = (uint32_t)info.parent_pid;
	if (info.reason != PROCESS_EXISTING)
		change->kind = info.reason == PROCESS_FORKED ? CHANGE_FORKED : CHANGE_EXECUTED;
	return true;
}

static bool describe(const struct record *record, struct change *change)
{
	switch (record_kind(record)) {
	case RECORD_PROCESS:
		return describe_process(record, change);
	case RECORD_PROCESS_EXIT:
		change->kind = CHANGE_EXITED;
		return true;
	case RECORD_MAPPING:
		if (!builtin_decode(record, &change->mapping) ||
		    change->mapping.start >= KERNEL_START)
			return false;
		change->kind = CHANGE_MAPPED;
		change->mapping.path = span_of(must_span_dup(change->mapping.path));
		change->mapping.build_id = (struct span){ 0 };
		return true;
	default:
		return false;
	}
}

bool space_history_feed(struct space_history *history, const struct record *record)
{
	struct change change = { .time_ns = record->time_ns, .pid = record->pid };
	if (!describe(record, &change))
		return false;
	SCOPED_LOCK(&history->lock);
	change.sequence = ++history->last_sequence;
	if (history->fed.count < MAX_WAITING_CHANGES)
		*array_add(&history->fed) = change;
	else
		drop_path(&change);
	return true;
}

void space_history_publish(struct space_history *history, uint64_t watermark_ns)
{
	SCOPED_LOCK(&history->lock);
	history->published_ns = watermark_ns;
}

ORDER(compare_changes, struct change,
      COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->sequence, b->sequence));

static void open_files(struct module_store *modules, struct change *change)
{
	if (change->kind == CHANGE_MAPPED)
		change->file = module_store_acquire(modules, change->pid, &change->mapping,
						    change->time_ns);
	else if (change->kind == CHANGE_EXITED)
		module_store_note_exit(modules, change->pid, change->time_ns);
	else
		module_store_note_process(modules, change->pid, change->parent_pid);
	drop_path(change);
}

uint64_t space_history_take_in(struct space_history *history)
{
	pthread_mutex_lock(&history->lock);
	struct changes fresh = history->fed;
	history->fed = (struct changes){ 0 };
	history->complete_ns = history->published_ns;
	pthread_mutex_unlock(&history->lock);
	if (!fresh.count)
		return history->complete_ns;

	array_sort(&fresh, compare_changes);
	array_for_each(change, &fresh)
		open_files(history->modules, change);
	if (history->applied < history->due.count) {
		for (size_t i = history->applied; i < history->due.count; i++)
			*array_add(&fresh) = history->due.items[i];
		array_sort(&fresh, compare_changes);
	}
	array_deinit(&history->due);
	history->due = fresh;
	history->applied = 0;
	return history->complete_ns;
}

struct unwind_space *space_history_find(const struct space_history *history, uint32_t pid)
{
	return map_get(&history->spaces, pid);
}

static void apply(struct space_history *history, const struct change *change)
{
	if (change->kind != CHANGE_FOUND && change->kind != CHANGE_MAPPED)
		unwind_space_destroy(map_remove(&history->spaces, change->pid), change->time_ns);
	if (change->kind == CHANGE_EXITED)
		return;
	struct unwind_space *space = space_history_find(history, change->pid);
	if (!space) {
		const struct unwind_space *parent =
			change->kind == CHANGE_FORKED
				? space_history_find(history, change->parent_pid)
				: NULL;
		space = unwind_space_create(change->pid, ++history->last_serial, parent);
		must_put(&history->spaces, change->pid, space);
	}
	if (change->kind == CHANGE_MAPPED)
		unwind_space_map(space, &change->mapping, change->file, change->time_ns);
}

void space_history_advance(struct space_history *history, uint64_t time_ns)
{
	for (; history->applied < history->due.count; history->applied++) {
		const struct change *change = &history->due.items[history->applied];
		if (change->time_ns > time_ns || change->time_ns >= history->complete_ns)
			break;
		apply(history, change);
	}
}
