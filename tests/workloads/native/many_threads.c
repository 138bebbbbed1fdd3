// many_threads COUNT [reclaim]: at each cue starts that many threads, and ends them once all wait.
//
// With "reclaim" it first fills the machine's memory with pages that can be taken back, as a page
// cache does, so that the kernel has to wake kswapd for whatever it allocates. Only for a guest.
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "cue.h"

#define PAGE_SIZE 4096
#define STEP_SIZE (256 * PAGE_SIZE)
#define STACK_SIZE (16 * PAGE_SIZE)

struct thread {
	pthread_t id;
	sem_t may_end;
};

static sem_t started;

static void *wait_for_the_end(void *context)
{
	struct thread *thread = context;
	sem_post(&started);
	sem_wait(&thread->may_end);
	return NULL;
}

// Returns the size of what it mapped at `*start`.
static size_t fill_memory(char **start)
{
	struct sysinfo machine;
	require(!sysinfo(&machine), "sysinfo");
	size_t size = (machine.freeram * machine.mem_unit / STEP_SIZE + 4) * STEP_SIZE;
	*start = mmap(NULL, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	require(*start != MAP_FAILED, "mmap");
	for (char *step = *start; step < *start + size; step += STEP_SIZE) {
		for (size_t at = 0; at < STEP_SIZE; at += PAGE_SIZE)
			step[at] = 1;
		require(!madvise(step, STEP_SIZE, MADV_FREE), "madvise");
	}
	return size;
}

int main(int argc, char **argv)
{
	require(argc > 1, "many_threads");
	unsigned count = (unsigned)strtoul(argv[1], NULL, 10);
	struct thread *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;
	require(threads && !pthread_attr_init(&small) &&
			!pthread_attr_setstacksize(&small, STACK_SIZE) &&
			!pthread_attr_setguardsize(&small, 0) && !sem_init(&started, 0, 0),
		"preparing the threads");
	say_ready();
	while (await_cue()) {
		char *filling = NULL;
		size_t filled = argc > 2 ? fill_memory(&filling) : 0;
		uint64_t start_ns = read_clock(CLOCK_MONOTONIC);
		for (unsigned i = 0; i < count; i++) {
			struct thread *thread = &threads[i];
			sem_init(&thread->may_end, 0, 0);
			require(!pthread_create(&thread->id, &small, wait_for_the_end, thread),
				"starting a thread");
			// Lets kswapd fall asleep again.
			if (filled)
				usleep(200);
		}
		for (unsigned i = 0; i < count; i++)
			sem_wait(&started);
		// In turn: all at once, they would starve an emulated kernel's own threads.
		for (unsigned i = 0; i < count; i++) {
			sem_post(&threads[i].may_end);
			pthread_join(threads[i].id, NULL);
		}
		if (filled)
			munmap(filling, filled);
		printf("done {\"start_ns\": %lu, \"end_ns\": %lu}\n", start_ns,
		       read_clock(CLOCK_MONOTONIC));
	}
	free(threads);
	return 0;
}
