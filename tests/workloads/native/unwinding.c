// unwinding: has libgcc unwind through two cleanups, as it does for a C++ exception.
// flags: -fexceptions -fno-optimize-sibling-calls -Wl,-z,now
#include <unistd.h>
#include <unwind.h>

#define FRAME static __attribute__((noinline))

static volatile int cleanups;

static void clean_up(const int *unused)
{
	(void)unused;
	if (++cleanups == 2)
		_exit(0);
}

static _Unwind_Reason_Code go_on()
{
	return _URC_NO_REASON;
}

FRAME void raise_one(void)
{
	static struct _Unwind_Exception exception;
	_Unwind_ForcedUnwind(&exception, go_on, NULL);
}

FRAME void pass(void)
{
	raise_one();
}

FRAME void guarded(void)
{
	__attribute__((cleanup(clean_up))) int guard = 0;
	pass();
}

int main(void)
{
	__attribute__((cleanup(clean_up))) int guard = 0;
	guarded();
	return 1;
}
