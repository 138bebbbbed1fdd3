// ReadyToRun images: PE headers, metadata, entry points, signatures, and a heap dump's names.
#include <glob.h>

#include "collector/analysis/heap/full_names.h"
#include "tests/fuzz/named_file_walk.h"
#include "tests/unit/heap_events.h"

void fuzz_make_seeds(void)
{
	static const char *const assemblies[] = { "System.ObjectModel", "System.ComponentModel",
						  "System.Threading.Channels" };
	for (size_t i = 0; i < ARRAY_SIZE(assemblies); i++) {
		scoped_free char *pattern = must_format("%s/shared/Microsoft.NETCore.App/*/%s.dll",
							getenv("dotnet_root") ?: "", assemblies[i]);
		glob_t found;
		scoped_buffer struct buffer seed = { 0 };
		load_seed(glob(pattern, 0, NULL, &found) ? pattern : found.gl_pathv[0], &seed);
		globfree(&found);
		fuzz_seed(seed.data, seed.size);
	}
}

static int open_input(void *fd, const char *path)
{
	return fcntl(*(int *)fd, F_DUPFD_CLOEXEC, 0);
}

static void find_full_names(const uint8_t *data, size_t size)
{
	static const char *const fields[] = { "<>9", "s_doneWritingSentinel", "<>9", "Empty" };
	scoped(heap_events_end) struct heap_walk *walk = heap_events_begin();
	scoped_fd int fd = memory_file(data, size);
	heap_types_set_module(&walk->types, 1, span_of(NULL), span_of(NULL));
	for (uint32_t row = 1; row < 24; row++) {
		struct heap_type *type = heap_types_set_name(
			&walk->types, row, 1, (struct span){ (const uint8_t *)"<\0>\0c", 6 });
		type->token = 0x02000000 + row;
		type->count = 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		array_add(&walk->statics)->field = must_strdup(fields[i]);
	heap_walk_find_full_names(walk, &(struct assembly_opener){ open_input, &fd, UINT64_MAX });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	walk_named_file(data, size);
	find_full_names(data, size);
	return 0;
}
