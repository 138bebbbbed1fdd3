#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "collector/base/memory.h"
#include "collector/unwind/arch/x86_64/decode.h"

// From a line such as "  26380:\t48 83 ec 08 \tsub $0x8,%rsp".
static size_t parse_bytes(const char *line, uint8_t *bytes)
{
	const char *at = strstr(line, ":\t");
	size_t count = 0;
	for (at = at ? at + 2 : ""; *at > ' ' && count < X86_MAX_LENGTH; at += 3)
		bytes[count++] = (uint8_t)strtoul(at, NULL, 16);
	return count;
}

// glibc has code for every vector extension up to AVX-512.
static void lengths_agree_with_objdump_on_all_of_libc(void **state)
{
	enum {
		FWAIT = 0x9b
	}; // objdump joins it to the next instruction.
	Dl_info libc;
	assert_true(dladdr(gnu_get_libc_version(), &libc));
	scoped_free char *command = must_format("objdump -d --insn-width=15 %s", libc.dli_fname);
	FILE *listing = popen(command, "r"); // NOLINT(cert-env33-c)
	size_t checked = 0;
	for (char line[1024]; fgets(line, sizeof(line), listing);) {
		uint8_t bytes[X86_MAX_LENGTH] = { 0 };
		size_t length = parse_bytes(line, bytes);
		if (!length || bytes[0] == FWAIT)
			continue;
		struct x86_instruction instruction;
		if (!x86_decode((struct span){ bytes, sizeof(bytes) }, &instruction) ||
		    instruction.length != length)
			fail_msg("length %u for %s", instruction.length, line);
		if (x86_decode((struct span){ bytes, length - 1 }, &instruction))
			fail_msg("took only a part of %s", line);
		checked++;
	}
	assert_int_equal(pclose(listing), 0);
	assert_true(checked > 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lengths_agree_with_objdump_on_all_of_libc),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
