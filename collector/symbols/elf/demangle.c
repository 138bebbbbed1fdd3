#include "collector/symbols/elf/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

// Back references let a short symbol expand to gigabytes.
#define MAX_DEMANGLED_SIZE (8 * KIB)

struct output {
	struct buffer *text;
	size_t limit;
	jmp_buf too_long;
};

static void take_text(const char *text, size_t size, void *context)
{
	struct output *output = context;
	if (output->text->size + size > output->limit || output->text->failed)
		longjmp(output->too_long, 1);
	buffer_append(output->text, text, size);
}

// libiberty counts through the lifetimes that a Rust symbol claims to bind, up to 2^64 of them,
// even where it prints nothing.
static bool binds_many_lifetimes(const char *symbol)
{
	for (const char *at = symbol; (at = strchr(at + 1, 'G'));) {
		size_t digits = 0;
		while (isalnum((unsigned char)at[1 + digits]))
			digits++;
		if ((at[-1] == 'F' || at[-1] == 'D') && digits > 2 && at[1 + digits] == '_')
			return true;
	}
	return false;
}

static bool try_demangler(int (*demangler)(const char *, int, demangle_callbackref, void *),
			  const char *symbol, struct buffer *out)
{
	struct output output = { .text = out, .limit = out->size + MAX_DEMANGLED_SIZE };
	const size_t start = out->size;
	if (setjmp(output.too_long) == 0) {
		if (demangler(symbol, DMGL_NO_OPTS, take_text, &output))
			return true;
	}
	out->size = start;
	return false;
}

void demangle_append(struct buffer *out, const char *symbol)
{
	bool itanium = strncmp(symbol, "_Z", 2) == 0;
	bool rust = strncmp(symbol, "_R", 2) == 0 && !binds_many_lifetimes(symbol);
	// Rust's older scheme is also valid C++, but reads badly as that.
	if ((itanium || rust) && try_demangler(rust_demangle_callback, symbol, out))
		return;
	if (!itanium || !try_demangler(cplus_demangle_v3_callback, symbol, out))
		buffer_puts(out, symbol);
}
