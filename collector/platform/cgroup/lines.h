// Splits the lines of /proc/PID/cgroup and /proc/PID/mountinfo, in place.
#pragma once

#include <sys/types.h>

#include "nettrace/base/util.h"

struct cgroup_membership {
	uint32_t hierarchy; // 0 is the unified one.
	char *controllers, *path;
};

struct cgroup_mount {
	dev_t device;
	char *root, *point, *type, *options;
};

// Each takes a line off *text, and points into it. False at the end, or at a line of another form.
bool cgroup_next_membership(char **text, struct cgroup_membership *out);
bool cgroup_next_mount(char **text, struct cgroup_mount *out);
// Whether a list such as "cpu,cpuacct" has the first `size` bytes of `word` as an item.
bool cgroup_list_has(const char *list, const char *word, size_t size);
