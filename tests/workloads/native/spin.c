// spin [SECONDS]: uses that much CPU time in spin_hot; by default, until it is killed.
// flags: -fno-omit-frame-pointer
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) void spin_hot(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1e9;
	printf("ready {\"pid\": %d}\n", getpid());
	fflush(stdout);
	while ((double)clock() / CLOCKS_PER_SEC < seconds)
		spin_hot();
	return 0;
}
