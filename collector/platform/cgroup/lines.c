#include "collector/platform/cgroup/lines.h"

#include <string.h>
#include <sys/sysmacros.h>

bool cgroup_list_has(const char *list, const char *word, size_t size)
{
	for (const char *at = list; size && *at; at += *at == ',') {
		size_t item_size = strcspn(at, ",");
		if (item_size == size && memcmp(at, word, size) == 0)
			return true;
		at += item_size;
	}
	return false;
}

bool cgroup_next_membership(char **text, struct cgroup_membership *out)
{
	char *line = strsep(text, "\n");
	const char *number = strsep(&line, ":");
	out->controllers = strsep(&line, ":");
	out->path = line;
	out->hierarchy = line ? (uint32_t)strtoul(number, NULL, 10) : 0;
	return line;
}

// In a mount's paths the kernel writes a space as \040 and a backslash, of which systemd's names
// are full, as \134. In /proc/PID/cgroup it does not.
static char *unescape(char *path)
{
	char *to = path;
	for (const char *at = path; *at; to++) {
		bool escaped = *at == '\\' && strspn(at + 1, "01234567") >= 3;
		*to = (char)(escaped ? (at[1] & 3) << 6 | (at[2] & 7) << 3 | (at[3] & 7) : *at);
		at += escaped ? 4 : 1;
	}
	*to = '\0';
	return path;
}

bool cgroup_next_mount(char **text, struct cgroup_mount *out)
{
	char *line = strsep(text, "\n"), *words[5];
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = strsep(&line, " ");
	line = line ? strstr(line, "- ") : NULL;
	if (!line)
		return false;
	char *minor_text;
	unsigned device_major = (unsigned)strtoul(words[2], &minor_text, 10);
	if (*minor_text != ':')
		return false;
	out->device = makedev(device_major, (unsigned)strtoul(minor_text + 1, NULL, 10));
	out->root = unescape(words[3]);
	out->point = unescape(words[4]);
	line += strlen("- ");
	out->type = strsep(&line, " ");
	strsep(&line, " ");
	out->options = line;
	return line;
}
