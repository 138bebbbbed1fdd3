// hold_memory FILE: at the cue, waits for a page of a FUSE file that is opened for direct I/O while
// it holds the lock on its own memory. It then spins in generated code until it is killed.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "cue.h"

#define PAGE 4096
#define STEP_US 100000

static pthread_barrier_t cue;
static int file;
static volatile char *unread_page;

static void *map_file(void)
{
	void *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0);
	require(page != MAP_FAILED, "mmap");
	return page;
}

static void *read_page(void *unused)
{
	pthread_barrier_wait(&cue);
	(void)*unread_page;
	return unused;
}

// Mapping such a file drops its cached pages, and so waits for the one that is being read.
static void *map_again(void *unused)
{
	pthread_barrier_wait(&cue);
	usleep(STEP_US);
	map_file();
	return unused;
}

int main(int argc, char **argv)
{
	static const uint8_t endless_loop[] = { 0xeb, 0xfe };
	require(argc == 2, "hold_memory");
	file = open(argv[1], O_RDONLY);
	unread_page = map_file();
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(code != MAP_FAILED, "mmap");
	memcpy(code, endless_loop, sizeof(endless_loop));
	pthread_t thread;
	pthread_barrier_init(&cue, NULL, 3);
	pthread_create(&thread, NULL, read_page, NULL);
	pthread_create(&thread, NULL, map_again, NULL);
	usleep(1); // From the cue on, nothing may need the lock for a page of code.
	say_ready();
	if (!await_cue())
		return 0;
	pthread_barrier_wait(&cue);
	usleep(2 * STEP_US);
	puts("done {}");
	((void (*)(void))code)();
}
