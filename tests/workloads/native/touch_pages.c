// touch_pages fresh|swapped|signal MIB: at each cue writes to that much memory, which is new, or
// was swapped out. `signal` takes a fault that ends in SIGSEGV, and then sleeps for MIB ms.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "cue.h"

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, number);
}

static void touch(volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += 4096)
		memory[at] = 1;
}

static void fault_and_sleep(char *memory, size_t milliseconds)
{
	signal(SIGSEGV, recover);
	mprotect(memory, 4096, PROT_NONE);
	// Twice, so that the second time no ordinary fault follows the one that fails.
	for (volatile int i = 0; i < 2; i++) {
		if (!sigsetjmp(recovery, 1))
			touch(memory, 1);
		usleep((useconds_t)milliseconds * 500);
	}
}

int main(int argc, char **argv)
{
	require(argc == 3, "touch_pages");
	size_t mib = strtoull(argv[2], NULL, 10), size = mib << 20;
	say_ready();
	while (await_cue()) {
		char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);
		require(memory != MAP_FAILED, "mmap");
		madvise(memory, size, MADV_NOHUGEPAGE);
		if (strcmp(argv[1], "swapped") == 0) {
			touch(memory, size);
			require(madvise(memory, size, MADV_PAGEOUT) == 0, "madvise");
		}
		struct rusage before, after;
		getrusage(RUSAGE_THREAD, &before);
		uint64_t start_ns = read_clock(CLOCK_MONOTONIC);
		uint64_t used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
		if (strcmp(argv[1], "signal") == 0)
			fault_and_sleep(memory, mib);
		else
			touch(memory, size);
		used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - used_ns;
		uint64_t end_ns = read_clock(CLOCK_MONOTONIC);
		getrusage(RUSAGE_THREAD, &after);
		munmap(memory, size);
		printf("done {\"start_ns\": %lu, \"end_ns\": %lu, \"cpu_ns\": %lu, \"minor\": %ld, "
		       "\"major\": %ld}\n",
		       start_ns, end_ns, used_ns, after.ru_minflt - before.ru_minflt,
		       after.ru_majflt - before.ru_majflt);
	}
	return 0;
}
