// Preloaded into braid: once the file that $FAIL_ALLOCATIONS_AFTER names exists, or after
// $FAIL_ALLOCATION_NUMBER allocations, every allocation fails.
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");

static bool fails(void)
{
	static atomic_long count;
	const char *trigger = getenv("FAIL_ALLOCATIONS_AFTER");
	const char *number = getenv("FAIL_ALLOCATION_NUMBER");
	int saved = errno;
	bool failing = (trigger && access(trigger, F_OK) == 0) ||
		       (number && ++count > strtol(number, NULL, 10));
	errno = failing ? ENOMEM : saved;
	return failing;
}

void *malloc(size_t size)
{
	return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails() ? NULL : real_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return fails() ? NULL : real_realloc(old, size);
}
