// unwinding: has libgcc unwind to a cleanup again and again, as for a C++ exception.
// flags: -fexceptions -fno-optimize-sibling-calls -Wl,-z,now
#include <setjmp.h>
#include <stdio.h>
#include <unwind.h>

#define FRAME static __attribute__((noinline))

static jmp_buf start;

static void clean_up(const int *unused)
{
	(void)unused;
	longjmp(start, 1);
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
	__attribute__((cleanup(clean_up), unused)) int guard = 0;
	pass();
}

int main(void)
{
	puts("ready {}");
	fflush(stdout);
	setjmp(start);
	guarded();
	return 1;
}
