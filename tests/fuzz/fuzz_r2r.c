// ReadyToRun images: PE headers, metadata, entry points and signatures.
#include <glob.h>

#include "tests/fuzz/named_file_walk.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	walk_named_file(data, size);
	return 0;
}
