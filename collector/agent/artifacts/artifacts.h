// The output directory: whole files only, each beside a JSON summary, within a quota and within
// its volume. It touches no file whose name is not of its own making. If the directory is removed
// or replaced, it goes on in a new one. Any thread may use it.
#pragma once

#include "collector/agent/artifacts/name.h"
#include "collector/base/json.h"
#include "collector/base/memory.h"
#include "nettrace/base/error.h"

struct artifacts;

// "20260301T021109.250Z_LABEL.ENDING", whose summary is "20260301T021109.250Z_LABEL.json".
struct artifact {
	char name[ARTIFACT_NAME_SIZE], summary[ARTIFACT_NAME_SIZE];
	uint64_t size, summary_size;
};

struct artifact_list {
	struct artifact *items;
	size_t count, capacity;
};

// Creates the directory, locks it against other agents, and removes what one left unfinished.
struct error *artifacts_open(const char *directory, uint64_t quota, struct artifacts **out);
void artifacts_close(struct artifacts *artifacts); // Accepts NULL.
// Files give way to a smaller one when the next is saved.
void artifacts_set_quota(struct artifacts *artifacts, uint64_t quota);

// A path, out of sight, at which to write a file. End it with artifacts_end_draft.
struct error *artifacts_begin_draft(struct artifacts *artifacts, char **path);
// Fails if a file of that size would not fit the volume even with all others removed.
struct error *artifacts_check_size(struct artifacts *artifacts, uint64_t size);
// For a draft that has filled the volume: removes the oldest file. False if there is none.
bool artifacts_make_room(struct artifacts *artifacts);
// Moves a draft into sight, after the oldest files have made room. `label` has only letters,
// digits, "-" and "_". Adds "artifact" and "size" to the summary, and closes it.
struct error *artifacts_publish(struct artifacts *artifacts, const char *draft, const char *label,
				const char *ending, struct json *summary, struct artifact *out);
// Removes the draft unless it was published, and frees the path. Accepts NULL.
void artifacts_end_draft(struct artifacts *artifacts, char *path);

struct artifact_list artifacts_list(struct artifacts *artifacts); // Oldest first.
// Opens an artifact or a summary. Any other name fails with the code ENOENT.
struct error *artifacts_open_file(struct artifacts *artifacts, const char *name, int *fd);
struct error *artifacts_remove(struct artifacts *artifacts, const char *name); // With its summary.
uint64_t artifacts_evicted(struct artifacts *artifacts); // Files removed to make room.

// `failure` is NULL if a file was saved, else the error with which the directory refused one.
void artifacts_note_outcome(struct artifacts *artifacts, const struct error *failure);
// When to try again: ever later while saving fails, and else in the past.
uint64_t artifacts_retry_ns(struct artifacts *artifacts);
// The errno that keeps files from being saved, by a check now or by the last outcome; else 0.
int artifacts_trouble(struct artifacts *artifacts);
