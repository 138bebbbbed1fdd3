#include "collector/agent/config/file_link.h"

#include <sys/stat.h>

#include "collector/base/memory.h"

static bool has_link(const char *path)
{
	scoped_free char *part = must_strdup(path);
	for (char *end = part + strlen(part); end; end = strrchr(part, '/')) {
		*end = 0;
		struct stat status;
		if (lstat(part, &status) == 0 && S_ISLNK(status.st_mode))
			return true;
	}
	return false;
}

static char *resolve(const char *path)
{
	return realpath(path, NULL) ?: must_strdup("");
}

void file_link_init(struct file_link *link, const char *path)
{
	*link = (struct file_link){ path, has_link(path) ? resolve(path) : NULL };
}

void file_link_deinit(struct file_link *link)
{
	free(take_ptr(&link->target));
}

bool file_link_moved(struct file_link *link)
{
	if (!link->target)
		return false;
	scoped_free char *before = link->target;
	link->target = resolve(link->path);
	return strcmp(before, link->target) != 0;
}
