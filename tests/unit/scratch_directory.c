#include "tests/unit/scratch_directory.h"

#include <ftw.h>

#include "collector/base/memory.h"

int enter_scratch_directory(void **state)
{
	*state = must_strdup(P_tmpdir "/braid-unit-XXXXXX");
	return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
	return remove(path);
}

int leave_scratch_directory(void **state)
{
	scoped_free char *path = *state;
	return chdir("/") ?: nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
