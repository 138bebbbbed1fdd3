#include "collector/source/stacks/changes.h"

#include "collector/base/lock.h"

// Reached only if a reader hangs. What is dropped then leaves stacks cut.
#define MAX_WAITING_CHANGES (256 * 1024)

struct change_feed {
	struct module_store *modules;
	pthread_mutex_t opening; // Keeps the batches in order.

	pthread_mutex_t lock;
	struct changes fed; // Each owns its path.
	uint64_t last_sequence, published_ns, opened_ns;
	unsigned reader_count;
	struct changes *unread; // For each reader.
};

struct change_feed *change_feed_create(struct module_store *modules, unsigned reader_count)
{
	return must_make(struct change_feed, .modules = modules,
			 .opening = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER,
			 .reader_count = reader_count,
			 .unread = must_new_array(struct changes, reader_count));
}

static void drop_path(struct change *change)
{
	free((void *)change->mapping.path.data);
	change->mapping.path = (struct span){ 0 };
}

void changes_deinit(struct changes *changes)
{
	// The pipeline still has samples to name, so the files stay for as long as the store.
	array_for_each(change, changes)
		module_file_release(change->file, UINT64_MAX);
	array_deinit(changes);
}

void change_feed_destroy(struct change_feed *feed)
{
	array_deinit_each(&feed->fed, drop_path);
	for (unsigned reader = 0; reader < feed->reader_count; reader++)
		changes_deinit(&feed->unread[reader]);
	free_all(feed->unread, feed);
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

bool change_feed_add(struct change_feed *feed, const struct record *record)
{
	struct change change = { .time_ns = record->time_ns, .pid = record->pid };
	if (!describe(record, &change))
		return false;
	SCOPED_LOCK(&feed->lock);
	change.sequence = ++feed->last_sequence;
	if (feed->fed.count < MAX_WAITING_CHANGES)
		*array_add(&feed->fed) = change;
	else
		drop_path(&change);
	return true;
}

void change_feed_publish(struct change_feed *feed, uint64_t watermark_ns)
{
	SCOPED_LOCK(&feed->lock);
	feed->published_ns = watermark_ns;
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

static void hand_out(struct change_feed *feed, const struct changes *opened, uint64_t until_ns)
{
	SCOPED_LOCK(&feed->lock);
	for (unsigned reader = 0; reader < feed->reader_count; reader++) {
		struct changes *unread = &feed->unread[reader];
		array_for_each(change, opened) {
			if (unread->count == MAX_WAITING_CHANGES)
				break;
			*array_add(unread) = *change;
			module_file_retain(change->file);
		}
	}
	feed->opened_ns = until_ns;
}

static void open_published(struct change_feed *feed)
{
	pthread_mutex_lock(&feed->lock);
	struct changes fresh = feed->fed;
	feed->fed = (struct changes){ 0 };
	uint64_t published_ns = feed->published_ns;
	pthread_mutex_unlock(&feed->lock);

	array_sort(&fresh, compare_changes);
	array_for_each(change, &fresh)
		open_files(feed->modules, change);
	hand_out(feed, &fresh, published_ns);
	array_for_each(change, &fresh)
		module_file_release(change->file, change->time_ns);
	array_deinit(&fresh);
}

static bool has_ended(struct change_feed *feed)
{
	SCOPED_LOCK(&feed->lock);
	return feed->published_ns == UINT64_MAX;
}

uint64_t change_feed_read(struct change_feed *feed, unsigned reader, struct changes *changes)
{
	// A reader has a ring to drain, so it waits for another's files only at the very end.
	if ((has_ended(feed) ? pthread_mutex_lock : pthread_mutex_trylock)(&feed->opening) == 0) {
		open_published(feed);
		pthread_mutex_unlock(&feed->opening);
	}
	pthread_mutex_lock(&feed->lock);
	struct changes unread = feed->unread[reader];
	feed->unread[reader] = (struct changes){ 0 };
	uint64_t opened_ns = feed->opened_ns;
	pthread_mutex_unlock(&feed->lock);

	if (unread.count) {
		array_for_each(change, changes)
			*array_add(&unread) = *change;
		array_deinit(changes);
		array_sort(&unread, compare_changes);
		*changes = unread;
	}
	return opened_ns;
}
