// The root directories of processes, held open so that they outlast the processes by a while.
// A part of the module store. Any thread.
#pragma once

#include "nettrace/base/util.h"

struct module_roots;

struct module_roots *module_roots_create(size_t max_roots);
void module_roots_destroy(struct module_roots *roots);

void module_roots_note_process(struct module_roots *roots, uint32_t pid, uint32_t parent_pid);
void module_roots_note_exit(struct module_roots *roots, uint32_t pid, uint64_t time_ns);
// Forgets the processes that ended before time_ns.
void module_roots_expire(struct module_roots *roots, uint64_t time_ns);
uint32_t module_roots_uid_of(struct module_roots *roots, uint32_t pid);

// These return a new O_PATH descriptor of a directory, or -1.
int module_roots_of(struct module_roots *roots, uint32_t pid);
// The roots of all processes, the newest first; -1 past the last.
int module_roots_nth(struct module_roots *roots, size_t index);
