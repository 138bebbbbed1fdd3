// plug_in LIBRARY: one cue loads the library, and the next unloads it.
#include <dlfcn.h>

#include "cue.h"

int main(int argc, char **argv)
{
	require(argc == 2, "plug_in");
	say_ready();
	for (void *library = NULL; await_cue();) {
		uint64_t start_ns = read_clock(CLOCK_MONOTONIC);
		if (library) {
			dlclose(library);
			library = NULL;
		} else {
			library = dlopen(argv[1], RTLD_NOW);
			require(library, "dlopen");
		}
		printf("done {\"start_ns\": %lu, \"end_ns\": %lu}\n", start_ns,
		       read_clock(CLOCK_MONOTONIC));
	}
	return 0;
}
