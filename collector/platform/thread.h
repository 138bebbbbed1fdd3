// Background threads, which leave all signals to the main one.
#pragma once

#include <pthread.h>

#include "nettrace/base/error.h"

// `name` shows in top, and has at most 15 characters. With a NULL `thread` it is never joined.
struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
			   void *context);
