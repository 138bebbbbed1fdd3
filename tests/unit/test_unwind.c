// Runs code one instruction at a time, and unwinds the real stack at each.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <time.h>
#include <ucontext.h>

#include "collector/base/clock.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/unwind/unwind.h"

// The shapes that the JIT produces, without call-frame information. Each calls the next.
__asm__(".text\n"
	"jit_start:\n"
	"framed: push %rbp; push %r15; push %rbx; sub $0x20, %rsp; lea 0x30(%rsp), %rbp\n"
	"	mov $2, %ebx\n"
	"1:	call frameless; dec %ebx; jnz 1b\n"
	"	add $0x20, %rsp; pop %rbx; pop %r15; pop %rbp; ret\n"
	"frameless: push %rbx; test %rsp, %rsp; jnz 1f; call leaf; int3\n"
	"1:	call stub; pop %rbx; ret\n"
	"stub: lea allocating(%rip), %rax; rex.W jmp *%rax\n"
	"allocating: push %rbp; mov %rsp, %rbp; mov $64, %eax; sub %rax, %rsp; push %rax\n"
	"	call passing; call replaced; lea (%rbp), %rsp; pop %rbp; ret\n"
	// On-stack replacement: a second frame on top of the first, and one epilogue for both.
	"replaced: push %rbp; sub $0x10, %rsp; lea 0x10(%rsp), %rbp; sub $8, %rsp\n"
	"	mov (%rbp), %rax; push %rax; mov %rsp, %rbp; call tail\n"
	"	add $0x20, %rsp; pop %rbp; ret\n"
	"tail: push %rax; vzeroupper; add $8, %rsp; jmp leaf\n"
	// A tail call from one frame to another, which saves the frame pointer once more.
	"passing: push %rbp; mov %rsp, %rbp; nop; pop %rbp; jmp last\n"
	"last: push %rbp; mov %rsp, %rbp; pop %rbp; ret\n"
	"leaf: xor %eax, %eax; ret\n"
	"jit_end:\n"
	// As NativeAOT describes a function: the prologue only.
	"aot_start: .cfi_startproc; push %rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset rbp, 0\n"
	"	push %rbx; .cfi_adjust_cfa_offset 8; push %r15; .cfi_adjust_cfa_offset 8\n"
	"	sub $16, %rsp; .cfi_adjust_cfa_offset 16\n"
	"	call leaf; add $16, %rsp; pop %r15; pop %rbx; pop %rbp; ret; .cfi_endproc\n"
	"hostile: .cfi_startproc; .cfi_undefined 100000000; ret; .cfi_endproc\n");

void framed(void);
void aot_start(void);
extern const char jit_start[], jit_end[], hostile[];

#define MAX_FRAMES 128
#define TRAP_FLAG 0x100

static struct stepper {
	struct module_store *store;
	struct unwind_cache *cache;
	struct unwind_space *space;

	// The truth, from watching each call and return.
	uint64_t callers[MAX_FRAMES], caller_slots[MAX_FRAMES];
	size_t depth;
	uint64_t last_pc, last_sp;
	size_t steps, deepest;
	uint64_t first_wrong_pc;
	bool shapes_unmapped, more_mappings_come;
} stepper;

static void add_mapping(void *context, const struct procfs_mapping *mapping)
{
	if (!mapping->executable)
		return;
	struct mapping_info info = procfs_mapping_info(mapping);
	struct module_file *file =
		module_store_acquire(stepper.store, getpid(), &info, clock_now_ns());
	if (stepper.shapes_unmapped && (uintptr_t)jit_start - info.start < info.end - info.start) {
		struct mapping_info above = info;
		above.file_offset += (uintptr_t)jit_end - info.start;
		above.start = (uintptr_t)jit_end;
		unwind_space_map(stepper.space, &above, module_file_retain(file), 0);
		info.end = (uintptr_t)jit_start;
	}
	unwind_space_map(stepper.space, &info, file, 0);
}

static struct unwind_result unwind_context(const ucontext_t *context, size_t stack_size,
					   uint64_t *frames, uint32_t *count, uint32_t capacity)
{
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	static uint8_t stack[64 * KIB];
	struct thread_capture capture = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		capture.registers.value[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
	uint64_t sp = capture.registers.value[REGISTER_SP];
	ssize_t size = pread(unwind_space_memory(stepper.space), stack,
			     min_u64(stack_size, sizeof(stack)), (off_t)sp);
	capture.memory.regions[0] = (struct stack_region){ sp, { stack, (size_t)size } };
	*count = 0;
	return unwind(stepper.cache, stepper.space, &capture, frames, count, capacity);
}

static void watch_calls(uint64_t pc, uint64_t sp)
{
	uint64_t top = 0;
	assert_int_equal(pread(unwind_space_memory(stepper.space), &top, 8, (off_t)sp), 8);
	while (stepper.depth && sp > stepper.caller_slots[stepper.depth - 1])
		stepper.depth--;
	if (sp == stepper.last_sp - 8 && top > stepper.last_pc && top <= stepper.last_pc + 8 &&
	    top != pc) {
		stepper.caller_slots[stepper.depth] = sp;
		stepper.callers[stepper.depth++] = top - 1;
	}
	stepper.deepest = max_u64(stepper.deepest, stepper.depth);
	stepper.last_pc = pc;
	stepper.last_sp = sp;
}

static void on_step(int number, siginfo_t *info, void *argument)
{
	ucontext_t *context = argument;
	uint64_t pc = (uint64_t)context->uc_mcontext.gregs[REG_RIP], frames[MAX_FRAMES];
	watch_calls(pc, (uint64_t)context->uc_mcontext.gregs[REG_RSP]);
	if (!stepper.depth) {
		if (stepper.steps)
			context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	stepper.steps++;
	uint32_t count = 0;
	struct unwind_result result = unwind_context(context, SIZE_MAX, frames, &count, MAX_FRAMES);
	if (stepper.more_mappings_come && result.met_unmapped)
		return;
	bool right = result.whole && count > stepper.depth && frames[0] == pc;
	for (size_t i = 0; right && i < stepper.depth; i++)
		right = frames[1 + i] == stepper.callers[stepper.depth - 1 - i];
	if (!right && !stepper.first_wrong_pc)
		stepper.first_wrong_pc = pc;
}

static __attribute__((noinline)) void step_through(void (*function)(void))
{
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO },
		  NULL);
	__asm__ volatile("pushf; orl $0x100, (%%rsp); popf; nop" ::: "memory", "cc");
	function();
	if (stepper.first_wrong_pc)
		fail_msg("wrong callers at %#lx; the JIT's shapes start at %p",
			 stepper.first_wrong_pc, (const void *)jit_start);
}

static int set_up(void **state)
{
	stepper = (struct stepper){ .store = module_store_create(),
				    .cache = unwind_cache_create(MIB, NULL),
				    .space = unwind_space_create(getpid(), 1, NULL) };
	return !procfs_mappings(getpid(), add_mapping, NULL);
}

static int tear_down(void **state)
{
	unwind_space_destroy(stepper.space, 0);
	unwind_cache_destroy(stepper.cache);
	module_store_destroy(stepper.store);
	return 0;
}

static void code_in_a_file_skips_no_caller(void **state)
{
	step_through(framed);
	assert_int_equal(stepper.deepest, 5);
}

static void code_in_memory_skips_no_caller(void **state)
{
	struct mapping_info jit = { .start = (uintptr_t)jit_start, .end = (uintptr_t)jit_end };
	unwind_space_map(stepper.space, &jit, NULL, 0);
	step_through(framed);
	assert_int_equal(stepper.deepest, 5);
}

static void step_through_jit_code_known_up_to(const char *end)
{
	struct mapping_info jit = { .start = (uintptr_t)jit_start, .end = (uintptr_t)end };
	unwind_space_map(stepper.space, &jit, NULL, 0);
	stepper.more_mappings_come = end < jit_end;
	stepper.steps = 0;
	step_through(framed);
}

// Samples can arrive before the news that the JIT's memory has grown.
static void a_method_beyond_the_known_memory_is_read_again(void **state)
{
	for (const char *end = jit_start + 1; end < jit_end; end++) {
		unwind_space_destroy(stepper.space, 0);
		stepper.space = unwind_space_create(getpid(), 1 + (end - jit_start), NULL);
		stepper.shapes_unmapped = true;
		assert_true(procfs_mappings(getpid(), add_mapping, NULL));
		step_through_jit_code_known_up_to(end);
		step_through_jit_code_known_up_to(jit_end);
	}
}

static void undescribed_epilogues_skip_no_caller(void **state)
{
	step_through(aot_start);
	assert_int_equal(stepper.deepest, 2);
}

static void use_libraries(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	volatile double number = strtod("1234.5678e-9", NULL);
	(void)number;
}

static void libc_the_loader_and_the_vdso_skip_no_caller(void **state)
{
	step_through(use_libraries);
	assert_true(stepper.steps > 500);
}

static void a_stack_that_ends_early_is_not_whole(void **state)
{
	static ucontext_t context;
	getcontext(&context);
	uint64_t whole[MAX_FRAMES], part[MAX_FRAMES];
	uint32_t whole_count = 0, count = 0;
	assert_true(unwind_context(&context, SIZE_MAX, whole, &whole_count, MAX_FRAMES).whole);
	assert_false(unwind_context(&context, SIZE_MAX, part, &count, whole_count - 1).whole);
	for (size_t size = 0; size < 8 * KIB; size += 40) {
		bool reached = unwind_context(&context, size, part, &count, MAX_FRAMES).whole;
		assert_int_equal(reached, count == whole_count);
		assert_memory_equal(part, whole, count * sizeof(*part));
	}
}

static void a_hostile_register_number_never_reaches_libdw(void **state)
{
	struct unwind_rule rule;
	const struct code_mapping *mapping = unwind_space_find(stepper.space, (uintptr_t)hostile);
	struct unwind_cfi *cfi = unwind_cache_table(stepper.cache, mapping->file);
	uint64_t shift = mapping->file_offset - mapping->range.start;
	assert_true(unwind_cfi_find(cfi, (uintptr_t)aot_start + shift, &rule));
	assert_false(unwind_cfi_find(cfi, (uintptr_t)hostile + shift, &rule));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(code_in_a_file_skips_no_caller),
		TEST(code_in_memory_skips_no_caller),
		TEST(a_method_beyond_the_known_memory_is_read_again),
		TEST(undescribed_epilogues_skip_no_caller),
		TEST(libc_the_loader_and_the_vdso_skip_no_caller),
		TEST(a_hostile_register_number_never_reaches_libdw),
		TEST(a_stack_that_ends_early_is_not_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
