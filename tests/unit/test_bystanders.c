#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/pipeline/bystanders.h"

#define S(seconds) ((seconds)*NS_PER_S)

static void apply(struct model *model, enum record_kind kind, uint64_t time_ns, uint32_t pid,
		  uint32_t tid, const void *fields)
{
	scoped_buffer struct buffer payload = { 0 };
	struct record record = builtin_record(kind, time_ns, pid, tid, fields, &payload);
	model_apply(model, &record);
}

static uint32_t id_of_nobody(void)
{
	pid_t child = fork();
	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
	return (uint32_t)child;
}

static void the_departed_are_forgotten_once_the_model_has_caught_up(void **state)
{
	uint32_t living = (uint32_t)getpid(), gone = id_of_nobody(), gone_thread = id_of_nobody();
	struct process_info process = { .reason = PROCESS_EXISTING, .bystander = 1 };
	struct thread_info thread = { .name = span_of("worker") };
	struct model *model = model_create(NULL);
	apply(model, RECORD_PROCESS, S(1), living, living, &process);
	apply(model, RECORD_PROCESS, S(1), gone, gone, &process);
	apply(model, RECORD_THREAD_NAME, S(1), living, living, &thread);
	apply(model, RECORD_THREAD_NAME, S(1), living, gone_thread, &thread);

	scoped(bystanders_deinit) struct bystanders bystanders = { 0 };
	bystanders_sweep(&bystanders, model, S(2), S(30));
	bystanders_sweep(&bystanders, model, S(29), S(31));
	assert_int_equal(model_find_process(model, gone)->exit_ns, 0);
	bystanders_sweep(&bystanders, model, S(60), S(61));
	apply(model, RECORD_CLOCK, S(70), 0, 0, &(struct clock_info){ 0 });
	assert_null(model_find_process(model, gone));
	assert_null(model_find_thread(model, gone_thread));
	assert_string_equal(model_find_thread(model, living)->name, "worker");
	model_destroy(model);
}

static void a_cgroup_is_forgotten_a_minute_after_it_was_last_named(void **state)
{
	struct model *model = model_create(NULL);
	scoped(bystanders_deinit) struct bystanders bystanders = { 0 };
	for (uint64_t second = 10; second <= 1000; second += 10) {
		apply(model, RECORD_CGROUP, S(second), 0, 0, &(struct cgroup_info){ .id = 1 });
		apply(model, RECORD_CGROUP, S(second), 0, 0, &(struct cgroup_info){ .id = second });
		bystanders_sweep(&bystanders, model, S(second), S(second));
		assert_non_null(model_find_cgroup(model, 1));
	}
	for (uint64_t id = 10; id <= 1000; id += 10)
		assert_int_equal(model_find_cgroup(model, id) != NULL, id >= 940);
	model_destroy(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_departed_are_forgotten_once_the_model_has_caught_up),
		cmocka_unit_test(a_cgroup_is_forgotten_a_minute_after_it_was_last_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
