#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "collector/base/clock.h"
#include "collector/symbols/module_store.h"

#define GONE_PID 0x7ffffff0

static struct module_store *store;
static char directory[64], path[80];

static int set_up(void **state)
{
	snprintf(directory, sizeof(directory), "/tmp/braid-store-XXXXXX");
	snprintf(path, sizeof(path), "%s/module", mkdtemp(directory));
	store = module_store_create();
	return 0;
}

static int tear_down(void **state)
{
	module_store_destroy(store);
	unlink(path);
	return rmdir(directory);
}

static struct mapping_info describe(void)
{
	struct stat status;
	assert_int_equal(stat(path, &status), 0);
	return (struct mapping_info){ .start = 0x1000,
				      .end = 0x2000,
				      .path = span_of(path),
				      .device = status.st_dev,
				      .inode = status.st_ino };
}

static struct mapping_info write_module(const char *contents)
{
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert_int_equal(write(fd, contents, strlen(contents)), strlen(contents));
	return describe();
}

static struct module_file *acquire(uint32_t pid, const struct mapping_info *info)
{
	return module_store_acquire(store, pid, info, clock_now_ns() + NS_PER_S);
}

// What the namer would read; "" if it gets no file.
static void expect_contents(uint32_t pid, const struct mapping_info *info, const char *wanted)
{
	struct mapping mapping = { .range = { .start = info->start, .end = info->end },
				   .device = info->device,
				   .inode = info->inode,
				   .path = path };
	uint64_t identity = 0;
	char contents[32] = "";
	scoped_fd int fd = module_store_open(store, pid, &mapping, &identity);
	assert_true(fd < 0 || pread(fd, contents, sizeof(contents) - 1, 0) > 0);
	assert_string_equal(contents, wanted);
}

static void a_replaced_file_stays_readable_until_the_pipeline_has_passed(void **state)
{
	struct mapping_info old = write_module("old");
	uint64_t exit_ns = clock_now_ns();
	module_file_release(acquire(GONE_PID, &old), exit_ns);
	unlink(path);
	struct mapping_info new = write_module("newer");
	assert_non_null(acquire(GONE_PID + 1, &new));

	module_store_advance(store, exit_ns);
	expect_contents(GONE_PID, &old, "old");
	expect_contents(GONE_PID + 1, &new, "newer");
	module_store_advance(store, exit_ns + 60 * NS_PER_S);
	expect_contents(GONE_PID, &old, "");
	expect_contents(GONE_PID + 1, &new, "newer");
}

static void a_file_rewritten_in_place_serves_only_later_mappings(void **state)
{
	struct mapping_info info = write_module("old");
	struct module_file *old = acquire(GONE_PID, &info);
	write_module("newer");
	struct module_file *new = acquire(GONE_PID + 1, &info);
	assert_int_not_equal(module_file_identity(old), module_file_identity(new));
	expect_contents(GONE_PID, &info, "");
	expect_contents(GONE_PID + 1, &info, "newer");
}

static void a_path_is_refused_unless_it_is_the_file_that_was_mapped(void **state)
{
	struct mapping_info info = write_module("changed since");
	assert_null(module_store_acquire(store, GONE_PID, &info, clock_now_ns() - NS_PER_S));
	info.inode++;
	assert_null(acquire(GONE_PID, &info));
}

static void a_fifo_is_not_opened(void **state)
{
	assert_int_equal(mkfifo(path, 0600), 0);
	struct mapping_info info = describe();
	assert_null(acquire(getpid(), &info));
	assert_int_equal(module_store_open_in_root(store, getpid(), path), -1);
}

static void a_process_that_is_gone_has_its_parents_root_for_a_while(void **state)
{
	write_module("map");
	module_store_note_process(store, getpid(), 0);
	module_store_note_process(store, GONE_PID, getpid());
	module_store_note_exit(store, GONE_PID, NS_PER_S);
	scoped_fd int fd = module_store_open_in_root(store, GONE_PID, path);
	assert_true(fd >= 0);
	module_store_advance(store, 60 * NS_PER_S);
	assert_int_equal(module_store_open_in_root(store, GONE_PID, path), -1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_replaced_file_stays_readable_until_the_pipeline_has_passed),
		TEST(a_file_rewritten_in_place_serves_only_later_mappings),
		TEST(a_path_is_refused_unless_it_is_the_file_that_was_mapped),
		TEST(a_fifo_is_not_opened),
		TEST(a_process_that_is_gone_has_its_parents_root_for_a_while),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
