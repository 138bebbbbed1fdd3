#include "tests/fuzz/seeds.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma weak fuzz_make_seeds

void fuzz_seed(const void *data, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/seed-%u", getenv("FUZZ_SEED_DIRECTORY"), count++);
	FILE *file = fopen(path, "we");
	if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
		err(1, "writing %s", path);
}

void fuzz_seed_texts(const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fuzz_seed(texts[i], strlen(texts[i]));
}

// Weak, so that a harness may have its own.
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	if (fuzz_make_seeds && getenv("FUZZ_SEED_DIRECTORY"))
		fuzz_make_seeds();
	return 0;
}
