#include "collector/platform/cgroup/namespace.h"

#include <glob.h>

#include "collector/platform/procfs.h"

#define UP "/.."

static bool goes_up(const char *path)
{
	return strncmp(path, UP, strlen(UP)) == 0 && (!path[strlen(UP)] || path[strlen(UP)] == '/');
}

bool cgroup_is_above_namespace(const char *root)
{
	const char *rest = root;
	while (goes_up(rest))
		rest += strlen(UP);
	return rest != root && !*rest;
}

static bool lists_us(const char *procs_file)
{
	scoped_buffer struct buffer file = { 0 };
	if (!procfs_read(&file, "%s", procs_file))
		return false;
	char *text = (char *)buffer_text(&file);
	for (const char *line; (line = strsep(&text, "\n"));)
		if (strtol(line, NULL, 10) == getpid())
			return true;
	return false;
}

// Each "/.." in the mount's root is one level down to the namespace's root. A container's processes
// are in that very cgroup, so look for the one at that depth that lists us.
char *cgroup_namespace_locate(const char *mount_root, const char *mount_point)
{
	static const char ending[] = "/cgroup.procs";
	scoped_buffer struct buffer pattern = { 0 };
	buffer_puts(&pattern, mount_point);
	for (size_t depth = strlen(mount_root) / strlen(UP); depth; depth--)
		buffer_puts(&pattern, "/*");
	buffer_puts(&pattern, ending);
	scoped(globfree) glob_t found = { 0 };
	glob(buffer_text(&pattern), GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *below = found.gl_pathv[i] + strlen(mount_point);
		if (lists_us(found.gl_pathv[i]))
			return must(strndup(below, strlen(below) - strlen(ending)));
	}
	return NULL;
}

char *cgroup_namespace_resolve(const char *namespace_root, const char *path)
{
	size_t kept = strlen(namespace_root);
	for (; goes_up(path); path += strlen(UP))
		while (kept && namespace_root[--kept] != '/')
			continue;
	if (strcmp(path, "/") == 0)
		path = "";
	return must_format("%.*s%s", (int)kept, namespace_root, kept || *path ? path : "/");
}
