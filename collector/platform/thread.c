#include "collector/platform/thread.h"

#include <signal.h>

struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
	sigset_t all, previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	pthread_t started;
	int code = pthread_create(&started, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (code)
		return error_from_errno(code, "starting the thread %s", name);
	pthread_setname_np(started, name);
	if (thread)
		*thread = started;
	else
		pthread_detach(started);
	return NULL;
}
