#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/unit/made_trace.h"
#include "tests/unit/scratch_directory.h"

static void assert_holds(const char *path, const char *text)
{
	scoped_buffer struct buffer bytes = { 0 };
	read_whole_file(path, &bytes);
	assert_string_equal(buffer_text(&bytes), text);
}

static void assert_fails(struct error *err, int code, const char *words)
{
	assert_non_null(err);
	assert_int_equal(err->code, code);
	if (!strstr(err->message, words))
		fail_msg("'%s' lacks '%s'", err->message, words);
	error_free(err);
}

static struct output *open_with(const char *path, const char *text)
{
	struct output *output;
	assert_null(output_open(path, NULL, &output));
	assert_null(output_write(output, text, strlen(text)));
	return output;
}

static void put(const char *path, const char *text)
{
	scoped_output struct output *output = open_with(path, text);
	assert_null(output_finish(output));
}

static void an_old_file_stays_until_the_commit(void **state)
{
	put("old", "old");
	struct output *output = open_with("old", "new");
	assert_null(output_flush(output));
	output_destroy(output);
	assert_holds("old", "old");
	output_destroy(open_with("never", "new"));
	assert_int_equal(access("never", F_OK), -1);
	put("old", "new");
	assert_holds("old", "new");
	glob_t leftovers;
	assert_int_equal(glob(".braid*", 0, NULL, &leftovers), GLOB_NOMATCH);
}

static void replacing_follows_a_link_and_keeps_a_private_mode(void **state)
{
	put("target", "old");
	assert_int_equal(chmod("target", 0600) || symlink("target", "link"), 0);
	put("link", "new");
	assert_holds("target", "new");
	struct stat info;
	assert_int_equal(stat("target", &info), 0);
	assert_int_equal(info.st_mode & 0777, 0600);
}

static void bad_paths_are_refused_at_once(void **state)
{
	struct output *output;
	put("input", "kept");
	assert_int_equal(link("input", "same"), 0);
	struct output_options options = { .inputs = (const char *[]){ "input" }, .input_count = 1 };
	assert_fails(output_open("same", &options, &output), 0, "input");
	assert_fails(output_open("no/such", NULL, &output), ENOENT, "no/such");
	assert_fails(output_open(".", NULL, &output), 0, "directory");
	assert_fails(output_open("input", &(struct output_options){ .exclusive = true }, &output),
		     EEXIST, "input");
	assert_holds("input", "kept");
}

static void the_trailer_follows_the_last_whole_write_even_when_one_is_cut_short(void **state)
{
	scoped_output struct output *output = NULL;
	assert_null(output_open("trailed", NULL, &output));
	output_set_trailer(output, span_of("END"));
	assert_null(output_write(output, "first ", 6));
	assert_null(output_commit(output));
	assert_holds("trailed", "first END");
	assert_null(output_write(output, "second ", 7));
	assert_null(output_commit(output));
	assert_holds("trailed", "first second END");

	struct rlimit limit;
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 20, limit.rlim_max }), 0);
	struct error *err = output_write(output, "more than fits", 14);
	err = error_first(err, output_finish(output));
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_fails(err, EFBIG, "trailed");
	assert_holds("trailed", "first second END");
	assert_fails(output_write(output, "again", 5), EFBIG, "trailed");
}

static struct error *flood_pipe(bool close_reader)
{
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	scoped_fd int reader = ends[0], writer = ends[1];
	scoped_free char *path = must_format("/dev/fd/%d", writer);
	scoped_output struct output *output = NULL;
	TRY(output_open(path, &(struct output_options){ .stall_limit_ns = 50 * NS_PER_MS },
			&output));
	if (close_reader)
		close_fd(&reader);
	static const uint8_t bytes[64 * KIB];
	for (;;) {
		TRY(output_write(output, bytes, sizeof(bytes)));
		assert_true(output_size(output) < 8 * MIB);
	}
}

static void a_stalled_or_closed_pipe_fails_within_a_bounded_queue(void **state)
{
	assert_fails(flood_pipe(false), ETIMEDOUT, "has taken nothing");
	assert_fails(flood_pipe(true), EPIPE, "writing");
}

int main(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_old_file_stays_until_the_commit),
		cmocka_unit_test(replacing_follows_a_link_and_keeps_a_private_mode),
		cmocka_unit_test(bad_paths_are_refused_at_once),
		cmocka_unit_test(
			the_trailer_follows_the_last_whole_write_even_when_one_is_cut_short),
		cmocka_unit_test(a_stalled_or_closed_pipe_fails_within_a_bounded_queue),
	};
	return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
