// stack_shapes SHAPE SECONDS [DEPTH]: spends that long on a stack of one shape, always in
// shape_leaf. There are no frame pointers.
// flags: -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-cp -fno-ipa-sra
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline))

static double seconds;
static int depth;

// Most of this is spent in the vDSO.
FRAME void shape_leaf(void)
{
	struct timespec start, now;
	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) / 1e9 <
	       seconds);
}

FRAME void shape_deep(int remaining) // NOLINT(misc-no-recursion)
{
	volatile char padding[200];
	padding[0] = 1;
	if (remaining > 1)
		shape_deep(remaining - 1);
	else
		shape_leaf();
	padding[1] = padding[0];
}

// Nearly all of the frame is never touched, and has no memory behind it.
FRAME void shape_huge(void)
{
	volatile char padding[1024 * 1024];
	padding[0] = 1;
	shape_leaf();
	padding[1] = padding[0];
}

FRAME void shape_handler(int number)
{
	(void)number;
	shape_leaf();
}

FRAME void shape_signal(int flags)
{
	static char alternate[64 * 1024];
	sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = sizeof(alternate) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = shape_handler, .sa_flags = flags },
		  NULL);
	raise(SIGUSR1);
}

FRAME void *shape_thread(void *unused)
{
	shape_deep(depth);
	return unused;
}

FRAME void *shape_brief(void *unused)
{
	return unused;
}

FRAME void shape_many_threads(void)
{
	pthread_t thread;
	for (int i = 0; i < depth && !pthread_create(&thread, NULL, shape_brief, NULL); i++)
		pthread_join(thread, NULL);
}

FRAME void shape_fork(void)
{
	if (!fork()) {
		shape_leaf();
		_exit(0);
	}
	wait(NULL);
}

FRAME void shape_long_nap(void)
{
	usleep(20000);
}

FRAME void shape_short_nap(void)
{
	usleep(200);
}

FRAME void shape_naps(void)
{
	for (int i = 0; i < depth; i++) {
		shape_long_nap();
		shape_short_nap();
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	const char *shape = argv[1];
	seconds = strtod(argv[2], NULL);
	depth = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 1;
	printf("ready {\"pid\": %d}\n", getpid());
	fflush(stdout);
	pthread_t thread;
	if (!strcmp(shape, "deep"))
		shape_deep(depth);
	else if (!strcmp(shape, "huge"))
		shape_huge();
	else if (!strcmp(shape, "signal"))
		shape_signal(0);
	else if (!strcmp(shape, "alternate"))
		shape_signal(SA_ONSTACK);
	else if (!strcmp(shape, "fork"))
		shape_fork();
	else if (!strcmp(shape, "many-threads"))
		shape_many_threads();
	else if (!strcmp(shape, "naps"))
		shape_naps();
	else if (!strcmp(shape, "thread") && !pthread_create(&thread, NULL, shape_thread, NULL))
		pthread_join(thread, NULL);
	else
		return 2;
	return 0;
}
