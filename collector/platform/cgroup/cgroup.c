#include "collector/platform/cgroup/cgroup.h"

#include <dirent.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "collector/platform/cgroup/lines.h"
#include "collector/platform/cgroup/namespace.h"

#define CONTAINER_ID_SIZE 64
#define MAX_DEPTH 64

// Where our cgroup namespace begins in the unified hierarchy; NULL if at its top, or unknown.
static char *namespace_root;

static void find_namespace_root(void)
{
	scoped_buffer struct buffer file = { 0 };
	if (!procfs_read(&file, "/proc/self/mountinfo"))
		return;
	struct cgroup_mount mount;
	for (char *text = (char *)buffer_text(&file);
	     !namespace_root && cgroup_next_mount(&text, &mount);)
		if (strcmp(mount.type, "cgroup2") == 0 && cgroup_is_above_namespace(mount.root))
			namespace_root = cgroup_namespace_locate(mount.root, mount.point);
}

static char *unified_path(const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_namespace_root);
	return namespace_root ? cgroup_namespace_resolve(namespace_root, path) : must_strdup(path);
}

static char *find_path(uint32_t pid, const char *controller, bool *unified)
{
	scoped_buffer struct buffer file = { 0 };
	if (!procfs_read(&file, "/proc/%u/cgroup", pid))
		return NULL;
	const char *path = NULL;
	struct cgroup_membership entry;
	for (char *text = (char *)buffer_text(&file); cgroup_next_membership(&text, &entry);) {
		*unified = !cgroup_list_has(entry.controllers, controller, strlen(controller));
		if (!*unified)
			return must_strdup(entry.path);
		if (entry.hierarchy == 0)
			path = entry.path;
	}
	return path ? unified_path(path) : NULL;
}

char *cgroup_path(uint32_t pid, const char *controller)
{
	bool unified;
	return find_path(pid, controller, &unified);
}

char *cgroup_of_process(uint32_t pid)
{
	char *path = cgroup_path(pid, "cpu");
	char *unified = !path || strcmp(path, "/") == 0 ? cgroup_path(pid, "") : NULL;
	if (!unified)
		return path;
	free(path);
	return unified;
}

// The part of a path below a mount's root, or NULL if the mount does not show it.
static const char *below_root(const char *path, const char *root)
{
	size_t size = strcmp(root, "/") == 0 ? 0 : strlen(root);
	if (strncmp(path, root, size) != 0 || (path[size] && path[size] != '/') ||
	    strncmp(path + size, "/..", 3) == 0)
		return NULL;
	return strcmp(path + size, "/") == 0 ? "" : path + size;
}

char *cgroup_directory(uint32_t pid, const char *controller)
{
	bool unified = false;
	scoped_free char *path = find_path(pid, controller, &unified);
	scoped_buffer struct buffer file = { 0 };
	if (!path || !procfs_read(&file, "/proc/self/mountinfo"))
		return NULL;
	struct cgroup_mount mount;
	for (char *text = (char *)buffer_text(&file); cgroup_next_mount(&text, &mount);) {
		if (strcmp(mount.type, unified ? "cgroup2" : "cgroup") != 0 ||
		    (!unified && !cgroup_list_has(mount.options, controller, strlen(controller))))
			continue;
		scoped_free char *root = unified ? unified_path(mount.root) : NULL;
		const char *rest = below_root(path, root ?: mount.root);
		if (rest)
			return must_format("%s%s", mount.point, rest);
	}
	return NULL;
}

struct span cgroup_container_id(const char *path)
{
	struct span id = { 0 };
	for (const char *at = path; *at;) {
		size_t size = strspn(at, "0123456789abcdef");
		if (size == CONTAINER_ID_SIZE)
			id = (struct span){ (const uint8_t *)at, size };
		at += size ?: 1;
	}
	return id;
}

bool cgroup_frozen(uint32_t pid)
{
	// Where both versions are mounted, either can freeze.
	scoped_free char *legacy = cgroup_directory(pid, "freezer");
	scoped_buffer struct buffer state = { 0 };
	if (legacy && procfs_read(&state, "%s/freezer.state", legacy) &&
	    strncmp(buffer_text(&state), "FR", 2) == 0)
		return true;
	scoped_free char *unified = cgroup_directory(pid, "");
	uint64_t frozen = 0;
	return unified && procfs_read(&state, "%s/cgroup.events", unified) &&
	       procfs_keyed_number(buffer_text(&state), "frozen", &frozen) && frozen;
}

// The number of the v1 hierarchy that is mounted from a device, or 0.
static uint32_t hierarchy_of(dev_t device)
{
	scoped_buffer struct buffer mounts = { 0 };
	scoped_buffer struct buffer own = { 0 };
	if (!procfs_read(&mounts, "/proc/self/mountinfo") ||
	    !procfs_read(&own, "/proc/self/cgroup"))
		return 0;
	struct cgroup_mount mount;
	char *text = (char *)buffer_text(&mounts);
	do {
		if (!cgroup_next_mount(&text, &mount))
			return 0;
	} while (mount.device != device);
	struct cgroup_membership entry;
	for (text = (char *)buffer_text(&own); cgroup_next_membership(&text, &entry);)
		if (cgroup_list_has(mount.options, entry.controllers,
				    strcspn(entry.controllers, ",")))
			return entry.hierarchy;
	return 0;
}

struct error *cgroup_identify(const char *directory, struct cgroup_identity *identity)
{
	struct statfs system;
	struct stat status;
	if (statfs(directory, &system) < 0 || stat(directory, &status) < 0)
		return error_from_errno(errno, "cgroup %s", directory);
	bool legacy = system.f_type == CGROUP_SUPER_MAGIC;
	identity->id = status.st_ino;
	identity->hierarchy = legacy ? hierarchy_of(status.st_dev) : 0;
	if (!S_ISDIR(status.st_mode) ||
	    (legacy ? !identity->hierarchy : system.f_type != CGROUP2_SUPER_MAGIC))
		return error_new("%s is not a cgroup; give a directory below /sys/fs/cgroup",
				 directory);
	return NULL;
}

static bool gather_processes(const char *directory, struct id_list *pids, unsigned depth)
{
	scoped_buffer struct buffer file = { 0 };
	if (procfs_read(&file, "%s/cgroup.procs", directory)) {
		char *text = (char *)buffer_text(&file);
		// Processes of other PID namespaces are listed as 0.
		for (const char *line; (line = strsep(&text, "\n"));)
			if (*line > '0')
				*array_add(pids) = (uint32_t)strtoul(line, NULL, 10);
	}
	DIR *listing = opendir(directory);
	if (!listing)
		return errno != ENOENT;
	for (const struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(listing));) {
		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0)
			continue;
		scoped_free char *child = must_format("%s/%s", directory, entry->d_name);
		gather_processes(child, pids, depth + 1);
	}
	closedir(listing);
	return true;
}

bool cgroup_processes(const char *directory, struct id_list *pids)
{
	return gather_processes(directory, pids, 0);
}
