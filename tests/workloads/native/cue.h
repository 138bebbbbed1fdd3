// For programs that print "ready JSON", work at each line of input, and answer "done JSON".
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void require(bool holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(1);
	}
}

static inline void say_ready(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("ready {\"pid\": %d}\n", getpid());
}

// False at "quit" or the end of input.
static inline bool await_cue(void)
{
	char line[256];
	return fgets(line, sizeof(line), stdin) && strncmp(line, "go", 2) == 0;
}
