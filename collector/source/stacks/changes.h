// Changes of processes and mappings, on their way from the thread that hears of them to every
// thread that unwinds. The files behind them are opened once, by the first reader that comes by.
#pragma once

#include "collector/symbols/module_store.h"

enum change_kind {
	CHANGE_FOUND,
	CHANGE_FORKED,
	CHANGE_EXECUTED,
	CHANGE_MAPPED,
	CHANGE_EXITED,
};

struct change {
	uint64_t time_ns, sequence; // The sequence is above 0, and no other change has it.
	enum change_kind kind;
	uint32_t pid, parent_pid;
	struct mapping_info mapping; // A reader gets it without its path.
	struct module_file *file; // A reference, which goes to the reader; or NULL.
};

struct changes {
	struct change *items;
	size_t count, capacity;
};

struct change_feed;

struct change_feed *change_feed_create(struct module_store *modules, unsigned reader_count);
void change_feed_destroy(struct change_feed *feed);

// For the feeding thread; see stack_stage_feed and stack_stage_publish.
// Returns whether the record was of use.
bool change_feed_add(struct change_feed *feed, const struct record *record);
void change_feed_publish(struct change_feed *feed, uint64_t watermark_ns);

// For each reader's thread. Adds what is new to `changes`, and keeps those in order. Returns the
// time before which the reader now has them all.
uint64_t change_feed_read(struct change_feed *feed, unsigned reader, struct changes *changes);

void changes_deinit(struct changes *changes);
