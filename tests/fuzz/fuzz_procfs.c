// Text from /proc, in which a process chooses its name, its arguments and its paths.
#include "collector/platform/cgroup.h"
#include "collector/platform/cgroup_namespace.h"
#include "collector/platform/procfs.h"
#include "tests/fuzz/seeds.h"

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"7 (a) b) S 1 7 7 0 -1 4194560 1 0 0 0 2 3 0 0 20 0 9 0 55 4096 1 0 16 32 64 0",
		"7f00-7fff r-xp 00001000 fe:01 42     /app/Shop.dll (deleted)",
		"Name:\tdotnet\nVmLib:\t  12 kB\n",
		"/../../kubepods/crio-0011.scope",
	};
	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		fuzz_seed(seeds[i], strlen(seeds[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	scoped_free char *text = must_span_dup(bytes);
	procfs_parse_stat(text, &(struct process_stat){ 0 });
	procfs_parse_mapping(text, &(struct procfs_mapping){ 0 });
	procfs_keyed_number(text, "VmLib", &(uint64_t){ 0 });
	free(procfs_join_arguments(bytes));
	cgroup_container_id(text);
	cgroup_is_above_namespace(text);
	free(cgroup_namespace_resolve("/node/pod", text));
	return 0;
}
