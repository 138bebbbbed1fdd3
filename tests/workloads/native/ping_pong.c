// ping_pong ROUNDS [PAUSE_US]: at each cue, two new threads pass a byte back and forth through
// pipes.
#include <pthread.h>
#include <sys/resource.h>

#include "cue.h"

struct player {
	const char *name;
	int in, out;
	bool serves;
	long rounds, pause_us;
	int tid;
	long switches;
};

static void *play(void *context)
{
	struct player *player = context;
	char byte = 0;
	pthread_setname_np(pthread_self(), player->name);
	for (long i = 0; i < player->rounds; i++) {
		if (player->serves && player->pause_us)
			usleep((useconds_t)player->pause_us);
		require(!player->serves || write(player->out, &byte, 1) == 1, "write");
		require(read(player->in, &byte, 1) == 1, "read");
		require(player->serves || write(player->out, &byte, 1) == 1, "write");
	}
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	player->switches = usage.ru_nvcsw + usage.ru_nivcsw;
	player->tid = gettid();
	return NULL;
}

int main(int argc, char **argv)
{
	int there[2], back[2];
	require(argc > 1 && pipe(there) == 0 && pipe(back) == 0, "ping_pong");
	long rounds = strtol(argv[1], NULL, 10),
	     pause_us = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	say_ready();
	while (await_cue()) {
		struct player ping = { "ping", back[0], there[1], true, rounds, pause_us, 0, 0 };
		struct player pong = { "pong", there[0], back[1], false, rounds, 0, 0, 0 };
		pthread_t threads[2];
		uint64_t start_ns = read_clock(CLOCK_MONOTONIC);
		pthread_create(&threads[0], NULL, play, &ping);
		pthread_create(&threads[1], NULL, play, &pong);
		pthread_join(threads[0], NULL);
		pthread_join(threads[1], NULL);
		printf("done {\"ns\": %lu, \"switches\": %ld, \"ping\": %d, \"pong\": %d}\n",
		       read_clock(CLOCK_MONOTONIC) - start_ns, ping.switches + pong.switches,
		       ping.tid, pong.tid);
	}
	return 0;
}
