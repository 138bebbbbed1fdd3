// Names in real files for arm64.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "collector/base/text.h"
#include "collector/symbols/named_file.h"
#include "tests/unit/arm64_files.h"

static int open_nothing(const struct file_use *use, const char *path)
{
	return -1;
}

static struct short_text name_at(struct named_file *file, const struct file_use *use,
				 uint64_t offset)
{
	scoped(function_name_deinit) struct function_name function = { 0 };
	named_file_find(file, use, offset, &function);
	return text_format("%s", buffer_text(&function.name));
}

// From lines such as "0000000000026f30 <realloc@plt> (File Offset: 0x26f30):".
static size_t compare_with_objdump(const char *path, const char *section)
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct file_use use = { .fd = fd, .path = path, .open = open_nothing };
	struct named_file *file = named_file_create(&use);
	scoped_free char *command =
		must_format("aarch64-linux-gnu-objdump -dF -j %s %s | grep '^[0-9a-f]* <[a-z_A-Z]'",
			    section, path);
	FILE *listing = popen(command, "r"); // NOLINT(cert-env33-c)
	size_t count = 0;
	for (char line[1024]; fgets(line, sizeof(line), listing);) {
		char *name = strchr(line, '<') + 1;
		uint64_t offset = strtoull(strrchr(line, ' '), NULL, 16);
		*strchr(name, '>') = 0;
		if (strpbrk(name, "+-") || !strncmp(name, "_Z", 2))
			continue;
		assert_string_equal(name_at(file, &use, offset).text, name);
		assert_string_equal(name_at(file, &use, offset + 7).text, name);
		count++;
	}
	assert_int_equal(pclose(listing), 0);
	named_file_destroy(file);
	return count;
}

// The second is linked by lld, with its code 64 KiB further on in memory than in the file.
static void stubs_agree_with_objdump(void **state)
{
	scoped_free char *libc = arm64_library("libc.so.6");
	scoped_free char *runtime = arm64_runtime_file(10, "libcoreclr.so");
	assert_true(compare_with_objdump(libc, ".plt") > 10);
	assert_true(compare_with_objdump(runtime, ".plt") > 100);
}

static void stubs_with_branch_protection_are_named(void **state)
{
	assert_int_equal(compare_with_objdump("build/unit/shapes_aarch64.so", ".plt"), 1);
}

// The assembler marks the start of the code with "$x".
static void mapping_symbols_name_nothing(void **state)
{
	assert_true(compare_with_objdump("build/unit/shapes_aarch64.so", ".text") > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stubs_agree_with_objdump),
		cmocka_unit_test(stubs_with_branch_protection_are_named),
		cmocka_unit_test(mapping_symbols_name_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
