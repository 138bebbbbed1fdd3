#include "collector/cli/output_name.h"

#include <ctype.h>
#include <time.h>

static void name_target(const struct target_spec *target, char *name, size_t size)
{
	const char *path = target->command ? target->command[0] : target->name ?: target->cgroup;
	snprintf(name, size, "%s", path ? basename(path) : target->all ? "all" : "");
	if (!target->pids.count)
		return;
	scoped_free char *comm_path = must_format("/proc/%u/comm", target->pids.items[0]);
	scoped_file FILE *comm = fopen(comm_path, "re");
	if (comm && fgets(name, (int)size, comm))
		name[strcspn(name, "\n")] = 0;
}

char *default_output_name(const struct target_spec *target, const char *ending)
{
	char name[64], stamp[32];
	name_target(target, name, sizeof(name));
	// A process chooses its own name, which must not choose our directory or look like an
	// option.
	for (char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && (c == name || !strchr("._-", *c)))
			*c = '_';
	time_t now = time(NULL);
	struct tm local;
	strftime(stamp, sizeof(stamp), "%Y%m%d_%H%M%S", localtime_r(&now, &local));
	return must_format("%s_%s%s", *name ? name : "trace", stamp, ending);
}
