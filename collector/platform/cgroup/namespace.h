// In a cgroup namespace, as in a pod, /proc gives paths from the namespace's root: "/../../other".
// Where the whole unified hierarchy is mounted all the same, they can be made whole again.
#pragma once

#include <stdbool.h>

// Whether a mount's root, as mountinfo gives it, lies wholly above the namespace's: "/../..".
bool cgroup_is_above_namespace(const char *root);
// Where our namespace begins below such a mount, or NULL if that cannot be found. To be freed.
char *cgroup_namespace_locate(const char *mount_root, const char *mount_point);
// A path of /proc, as from outside the namespace that begins at `namespace_root`. To be freed.
char *cgroup_namespace_resolve(const char *namespace_root, const char *path);
