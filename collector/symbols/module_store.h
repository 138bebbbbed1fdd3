// The files behind executable mappings, and the roots of the processes that map them. They are
// opened as soon as a mapping is heard of and held until the pipeline has passed their last use,
// so they can be read after the process has gone or the path leads elsewhere. Any thread.
//
// Read these files with target_file_read or as a file_part: a descriptor may be O_PATH.
#pragma once

#include "collector/model/model.h"

struct module_store;

struct module_store *module_store_create(void);
void module_store_destroy(struct module_store *store); // Accepts NULL.

// For the pipeline thread.

// The pipeline has delivered everything before time_ns. Closes what is no longer needed.
void module_store_advance(struct module_store *store, uint64_t time_ns);
// A read-only descriptor, to be closed by the caller, of the regular file that was mapped, or of
// an image of the vDSO. -1 if there is none, or if it has been rewritten since. `identity` gets a
// number that is the same for all mappings of the same contents, and never used for others.
int module_store_open(struct module_store *store, uint32_t pid, const struct mapping *mapping,
		      uint64_t *identity);
// Opens a regular file inside the process's root, also shortly after the process has gone.
// Links stay within that root. Returns a read-only descriptor, or -1.
int module_store_open_in_root(struct module_store *store, uint32_t pid, const char *path);
// The process's user when it was last noted, for as long as its root is kept; 0 if unknown.
uint32_t module_store_uid_of(struct module_store *store, uint32_t pid);

// For the stack stage, which hears of mappings long before the pipeline does.

struct module_file;

// Remembers the process's root and user: its parent's if it is gone already; 0 is no parent.
void module_store_note_process(struct module_store *store, uint32_t pid, uint32_t parent_pid);
void module_store_note_exit(struct module_store *store, uint32_t pid, uint64_t time_ns);
// Returns a reference, or NULL for anonymous memory and for a file that cannot be had.
struct module_file *module_store_acquire(struct module_store *store, uint32_t pid,
					 const struct mapping_info *mapping, uint64_t time_ns);
struct module_file *module_file_retain(struct module_file *file); // Accepts NULL.
// The file is kept until the pipeline has passed time_ns. Accepts NULL.
void module_file_release(struct module_file *file, uint64_t time_ns);
int module_file_fd(const struct module_file *file); // Borrowed.
uint64_t module_file_identity(const struct module_file *file);
