#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "collector/base/clock.h"
#include "collector/base/memory.h"
#include "collector/unwind/code.h"

#define SIZE (200 * KIB + 123)
#define MOST_READ 5000

static void a_sample_sees_all_code_that_was_written_before_it(void **state)
{
	unsigned seed = 1;
	scoped_free uint8_t *code = must_new_array(uint8_t, SIZE);
	scoped_free struct code_blocks *blocks = code_blocks_create();
	scoped_fd int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	uint64_t start = (uintptr_t)code;
	struct code_source source = { fd, start, start + SIZE, (uint32_t)getpid(), blocks, 0 };
	for (int round = 0; round < 50; round++) {
		for (size_t i = 0; i < SIZE; i += 1 + (size_t)rand_r(&seed) % 64)
			code[i] = (uint8_t)rand_r(&seed);
		source.sampled_ns = clock_now_ns();
		for (int i = 0; i < 100; i++) {
			uint8_t seen[MOST_READ];
			size_t at = (size_t)rand_r(&seed) % SIZE;
			size_t size = 1 + (size_t)rand_r(&seed) % MOST_READ;
			ssize_t got = code_source_read(&source, seen, size, start + at);
			assert_int_equal(got, min_u64(size, SIZE - at));
			assert_memory_equal(seen, code + at, (size_t)got);
		}
	}

	uint8_t byte = 0;
	for (int i = 0; i < 2; i++)
		code_source_read(&source, &byte, 1, start);
	source.fd = -1;
	assert_int_equal(code_source_read(&source, &byte, 1, start), 1);
	source.sampled_ns = clock_now_ns() + 1;
	assert_int_equal(code_source_read(&source, &byte, 1, start), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_sees_all_code_that_was_written_before_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
