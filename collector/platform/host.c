#include "collector/platform/host.h"

#include <string.h>
#include <sys/stat.h>

#include "collector/platform/kernel_version.h"

void host_identify(struct host_identity *host)
{
	*host = (struct host_identity){ .cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_CONF) };
	if (gethostname(host->name, sizeof(host->name) - 1) < 0)
		host->name[0] = 0;
	snprintf(host->architecture, sizeof(host->architecture), "%s",
		 kernel_version_read().machine);
	struct stat info;
	if (stat("/proc/self/ns/pid", &info) == 0)
		host->pid_namespace = info.st_ino;
	scoped_file FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	if (file && fgets(host->boot_id, sizeof(host->boot_id), file))
		host->boot_id[strcspn(host->boot_id, "\n")] = 0;
}
