// burn MILLISECONDS [NAP_US]: at each cue uses that much CPU time, napping after each millisecond.
#include "cue.h"

int main(int argc, char **argv)
{
	require(argc > 1, "burn");
	uint64_t milliseconds = strtoull(argv[1], NULL, 10);
	useconds_t nap_us = argc > 2 ? (useconds_t)strtoul(argv[2], NULL, 10) : 0;
	say_ready();
	while (await_cue()) {
		uint64_t start_ns = read_clock(CLOCK_MONOTONIC);
		uint64_t used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
		for (uint64_t i = 1; i <= milliseconds; i++) {
			while (read_clock(CLOCK_THREAD_CPUTIME_ID) < used_ns + i * 1000000)
				for (volatile int spin = 0; spin < 2000; spin++)
					continue;
			if (nap_us)
				usleep(nap_us);
		}
		printf("done {\"start_ns\": %lu, \"end_ns\": %lu}\n", start_ns,
		       read_clock(CLOCK_MONOTONIC));
	}
	return 0;
}
