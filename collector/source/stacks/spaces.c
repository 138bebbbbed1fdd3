#include "collector/source/stacks/spaces.h"

struct space_history {
	struct change_feed *feed;
	unsigned reader;
	struct changes due; // In order, from `applied` on.
	size_t applied;
	uint64_t complete_ns;
	struct map spaces; // By pid.
};

struct space_history *space_history_create(struct change_feed *feed, unsigned reader)
{
	return must_make(struct space_history, .feed = feed, .reader = reader);
}

static void forget_applied(struct space_history *history)
{
	if (history->applied)
		array_remove(&history->due, 0, history->applied);
	history->applied = 0;
}

void space_history_destroy(struct space_history *history)
{
	forget_applied(history);
	changes_deinit(&history->due);
	map_for_each(slot, &history->spaces)
		unwind_space_destroy(slot->value, UINT64_MAX);
	map_deinit(&history->spaces);
	free(history);
}

uint64_t space_history_take_in(struct space_history *history)
{
	forget_applied(history);
	history->complete_ns = change_feed_read(history->feed, history->reader, &history->due);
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
		// Every history gives it the same serial, so its rules can be shared.
		space = unwind_space_create(change->pid, change->sequence, parent);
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
