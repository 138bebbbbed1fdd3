// Control groups, v1 and v2 alike. Any thread. Strings that are returned are freed with free().
// A controller ("cpu", "memory", "freezer") means its v1 hierarchy where it has one, and else the
// unified hierarchy, as does "".
#pragma once

#include "collector/platform/procfs.h"

// The process's cgroup within that hierarchy, such as "/shop/cart", or NULL.
char *cgroup_path(uint32_t pid, const char *controller);
// The same as a directory, such as "/sys/fs/cgroup/cpu/shop/cart"; NULL if no mount shows it.
char *cgroup_directory(uint32_t pid, const char *controller);
// The path that a trace shows: that of the cpu controller, or the unified one if the former is "/".
char *cgroup_of_process(uint32_t pid);
// The 64 hexadecimal digits by which container runtimes name a cgroup; empty if there are none.
struct span cgroup_container_id(const char *path);

bool cgroup_frozen(uint32_t pid);

struct cgroup_identity {
	uint64_t id; // Unique within its hierarchy.
	uint32_t hierarchy; // As /proc/PID/cgroup numbers it; 0 is the unified one.
};

// Fails unless the directory is a cgroup.
struct error *cgroup_identify(const char *directory, struct cgroup_identity *identity);
// Appends the processes in and below a cgroup. False if it is gone.
bool cgroup_processes(const char *directory, struct id_list *pids);
