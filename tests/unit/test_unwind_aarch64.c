// Interprets shapes_aarch64.s one instruction at a time, and unwinds its stack at each.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/base/clock.h"
#include "collector/base/text.h"
#include "collector/symbols/elf/elf_symbols.h"
#include "collector/unwind/arch/aarch64/decode.h"
#include "collector/unwind/unwind.h"

#define LIBRARY "build/unit/shapes_aarch64.so"
#define MAX_FRAMES 32
#define SIGNATURE UINT64_C(0x005a000000000000)
#define PACIASP 0xd503233f
#define AUTIASP 0xd50323bf
#define SIGNAL_FRAME_SIZE 4688
#define SIGNAL_REGISTERS_OFFSET 312

static struct rig {
	int fd;
	uint8_t *image;
	struct elf_file elf;
	struct elf_symbols symbols;
	struct module_store *store;
	struct unwind_cache *cache;
	struct unwind_space *space;
	uint64_t leaf, sigreturn;

	uint64_t x[REGISTER_COUNT];
	uint64_t stack[16 * KIB];
	uint64_t callers[MAX_FRAMES]; // The truth, from watching each call and return.
	size_t depth, deepest, cut;
} rig;

static struct short_text name_at(uint64_t offset)
{
	scoped_buffer struct buffer name = { 0 };
	struct extent code;
	elf_symbols_find(&rig.symbols, offset, &code, &name);
	return text_format("%s", buffer_text(&name));
}

static uint64_t address_of(const char *name)
{
	const struct elf_function *found = array_find(function, &rig.symbols.functions,
						      !strcmp(name_at(function->start).text, name));
	assert_non_null(found);
	return (uintptr_t)rig.image + found->start;
}

static uint64_t *slot(uint64_t address)
{
	assert_in_range(address, (uintptr_t)rig.stack,
			(uintptr_t)rig.stack + sizeof(rig.stack) - 8);
	return &rig.stack[(address - (uintptr_t)rig.stack) / 8];
}

static bool unwind_from(const uint64_t *registers, uint64_t *frames, uint32_t *count)
{
	struct thread_capture capture = { 0 };
	memcpy(capture.registers.value, registers, sizeof(capture.registers));
	uint64_t sp = registers[REGISTER_SP];
	capture.memory.regions[0] = (struct stack_region){
		sp, { (uint8_t *)slot(sp), (uintptr_t)rig.stack + sizeof(rig.stack) - sp }
	};
	*count = 0;
	return unwind(rig.cache, rig.space, &capture, frames, count, MAX_FRAMES).whole;
}

// The first `skipped` frames are those of a signal's handler.
static void check_from(const uint64_t *registers, uint32_t skipped)
{
	uint64_t frames[MAX_FRAMES], pc = rig.x[REGISTER_PC];
	uint32_t count = 0;
	bool whole = unwind_from(registers, frames, &count);
	bool right = count > skipped && frames[skipped] == pc &&
		     (whole ? count == skipped + 1 + rig.depth : count <= skipped + 1 + rig.depth);
	for (size_t i = skipped + 1; right && i < count; i++)
		right = frames[i] == rig.callers[rig.depth - (i - skipped)];
	if (!right)
		fail_msg("wrong callers at %#lx in %s", pc - (uintptr_t)rig.image,
			 name_at(pc - (uintptr_t)rig.image).text);
	rig.cut += !whole && !skipped;
}

// As it is, and as if a signal came now.
static void check(void)
{
	check_from(rig.x, 0);
	uint64_t handler[REGISTER_COUNT] = {
		[REGISTER_RETURN] = rig.sigreturn,
		[REGISTER_SP] = rig.x[REGISTER_SP] - SIGNAL_FRAME_SIZE,
		[REGISTER_PC] = rig.leaf,
	};
	memcpy(slot(handler[REGISTER_SP] + SIGNAL_REGISTERS_OFFSET), rig.x, sizeof(rig.x));
	check_from(handler, 2);
	for (uint64_t done = 0; done <= 2; done++) {
		handler[REGISTER_PC] = handler[REGISTER_RETURN] + done * A64_LENGTH;
		check_from(handler, 1);
	}
}

static void transfer(const struct a64_instruction *in)
{
	uint64_t address = rig.x[in->from] + (uint64_t)in->immediate;
	for (size_t i = 0; i < 2 && in->data[i] != A64_NONE && in->from == A64_SP; i++)
		if (in->kind == A64_LOAD)
			rig.x[in->data[i]] = *slot(address + 8 * i);
		else
			*slot(address + 8 * i) = rig.x[in->data[i]];
	rig.x[in->from] += (uint64_t)in->advance;
}

// Returns the address of the next instruction. Every import is `leaf`.
static uint64_t execute(uint64_t pc, uint32_t word, const struct a64_instruction *in)
{
	uint64_t *x = rig.x, target = pc + (uint64_t)in->immediate;
	switch (in->kind) {
	case A64_CONSTANT:
		x[in->to] = (uint64_t)in->immediate;
		break;
	case A64_ADD:
	case A64_ADD_REGISTER:
		x[in->to] = x[in->from] +
			    (uint64_t)in->immediate * (in->kind == A64_ADD ? 1 : x[in->index]);
		break;
	case A64_LOAD:
	case A64_STORE:
		transfer(in);
		break;
	case A64_CALL:
		x[A64_LR] = pc + A64_LENGTH;
		rig.callers[rig.depth++] = x[A64_LR] - 1;
		return in->immediate ? target : x[in->from];
	case A64_BRANCH: // cbz and cbnz
		return !x[word & 31] == !(word >> 24 & 1) ? target : pc + A64_LENGTH;
	case A64_JUMP:
		return target;
	case A64_JUMP_REGISTER:
		return in->from == 17 ? rig.leaf : x[in->from];
	case A64_RETURN:
		assert_int_equal(x[A64_LR] - 1, rig.callers[--rig.depth]);
		return x[A64_LR];
	default:
		x[A64_LR] ^= word == PACIASP || word == AUTIASP ? SIGNATURE : 0;
		if (word >> 24 == 0x10) // adr
			x[word & 31] = pc + (uint64_t)((int32_t)(word << 8) >> 13) * A64_LENGTH;
	}
	return pc + A64_LENGTH;
}

static void start_at(uint64_t pc)
{
	rig.x[REGISTER_PC] = pc;
	rig.x[REGISTER_SP] = (uintptr_t)rig.stack + sizeof(rig.stack) - 32;
	rig.depth = rig.deepest = rig.cut = 0;
}

static void run_to_trap(void)
{
	for (;;) {
		uint64_t pc = rig.x[REGISTER_PC];
		uint32_t word;
		memcpy(&word, rig.image + (pc - (uintptr_t)rig.image), sizeof(word));
		struct a64_instruction in = a64_decode(word);
		if (in.kind == A64_TRAP)
			return;
		check();
		rig.x[REGISTER_PC] = execute(pc, word, &in);
		rig.deepest = max_u64(rig.deepest, rig.depth);
	}
}

static void step_through(const char *function)
{
	start_at(address_of("root"));
	rig.x[0] = address_of(function);
	run_to_trap();
}

static void map_jit_code(uint64_t end)
{
	struct mapping_info jit = { .start = address_of("framed"), .end = end };
	unwind_space_map(rig.space, &jit, NULL, 0);
}

static int set_up(void **state)
{
	rig = (struct rig){ .fd = open(LIBRARY, O_RDONLY | O_CLOEXEC),
			    .store = module_store_create(),
			    .cache = unwind_cache_create(MIB, NULL),
			    .space = unwind_space_create(getpid(), 1, NULL) };
	struct stat status;
	if (fstat(rig.fd, &status) || !elf_file_open(&rig.elf, file_part_of(&rig.fd)))
		return 1;
	elf_symbols_init(&rig.symbols, &rig.elf, rig.elf.symbols);
	rig.image = mmap(NULL, 4 * KIB, PROT_READ, MAP_PRIVATE, rig.fd, 0);
	rig.leaf = address_of("leaf");
	rig.sigreturn = address_of("sigreturn");
	scoped_free char *path = realpath(LIBRARY, NULL);
	struct mapping_info info = { .start = (uintptr_t)rig.image,
				     .end = (uintptr_t)rig.image + 4 * KIB,
				     .path = span_of(path),
				     .device = status.st_dev,
				     .inode = status.st_ino };
	struct module_file *file = module_store_acquire(rig.store, getpid(), &info, clock_now_ns());
	unwind_space_map(rig.space, &info, file, 0);
	return !file;
}

static int tear_down(void **state)
{
	unwind_space_destroy(rig.space, 0);
	unwind_cache_destroy(rig.cache);
	module_store_destroy(rig.store);
	array_deinit(&rig.symbols.functions);
	return munmap(rig.image, 4 * KIB) || close(rig.fd);
}

static void code_in_a_file_skips_no_caller(void **state)
{
	step_through("signed");
	assert_int_equal(rig.deepest, 8);
	assert_int_equal(rig.cut, 0);
}

static void code_in_memory_skips_no_caller(void **state)
{
	map_jit_code(rig.leaf + 8);
	code_in_a_file_skips_no_caller(state);
}

static void code_that_never_returns_is_left_by_its_prologue(void **state)
{
	map_jit_code(rig.leaf + 8);
	step_through("endless");
	assert_int_equal(rig.deepest, 4);
	assert_int_equal(rig.cut, 0);
}

static void wrong_call_frame_information_is_overruled(void **state)
{
	step_through("misdescribed");
	assert_int_equal(rig.deepest, 2);
	assert_int_equal(rig.cut, 0);
}

static void a_thread_of_musl_starts_at_its_root(void **state)
{
	start_at(address_of("clone") + 8);
	*slot(rig.x[REGISTER_SP]) = address_of("thread_start");
	rig.x[REGISTER_RETURN] = address_of("root") + 4; // What its parent had.
	run_to_trap();
	assert_int_equal(rig.deepest, 3);
	assert_int_equal(rig.cut, 0);
}

static void the_child_of_a_fork_keeps_its_callers(void **state)
{
	start_at(address_of("fork") + 8);
	rig.x[REGISTER_RETURN] = address_of("root") + 4;
	rig.callers[rig.depth++] = rig.x[REGISTER_RETURN] - 1;
	run_to_trap();
	assert_int_equal(rig.cut, 0);
}

static void a_context_that_is_half_restored_has_no_caller(void **state)
{
	rig.x[REGISTER_RETURN] = address_of("root") + 4;
	for (uint64_t done = 0; done < 4; done++) {
		start_at(address_of("restore_context") + done * A64_LENGTH);
		check();
		assert_int_equal(rig.cut, 1);
	}
}

// The runtime stops a thread by replacing a return address with the start of a function.
static void a_return_address_that_follows_no_call_is_no_frame(void **state)
{
	start_at(address_of("leaf"));
	rig.x[REGISTER_RETURN] = address_of("ahead_of_time");
	check();
	assert_int_equal(rig.cut, 1);
}

// Samples can arrive before the news that the JIT's memory has grown.
static void a_method_beyond_the_known_memory_is_read_again(void **state)
{
	uint64_t start = address_of("framed"), end = rig.leaf + 8;
	struct code_mapping file = *unwind_space_find(rig.space, start);
	module_file_retain(file.file);
	struct mapping_info before = { .start = file.range.start, .end = start };
	for (uint64_t known = start + 12; known < end; known += 12) {
		unwind_space_destroy(rig.space, 0);
		rig.space = unwind_space_create(getpid(), known - start, NULL);
		unwind_space_map(rig.space, &before, module_file_retain(file.file), 0);
		map_jit_code(known);
		uint64_t frames[MAX_FRAMES];
		uint32_t count = 0;
		for (start_at(start); rig.x[REGISTER_PC] < known; rig.x[REGISTER_PC] += A64_LENGTH)
			unwind_from(rig.x, frames, &count);
		map_jit_code(end);
		code_in_a_file_skips_no_caller(state);
	}
	module_file_release(file.file, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(code_in_a_file_skips_no_caller),
		TEST(code_in_memory_skips_no_caller),
		TEST(code_that_never_returns_is_left_by_its_prologue),
		TEST(wrong_call_frame_information_is_overruled),
		TEST(a_thread_of_musl_starts_at_its_root),
		TEST(the_child_of_a_fork_keeps_its_callers),
		TEST(a_context_that_is_half_restored_has_no_caller),
		TEST(a_return_address_that_follows_no_call_is_no_frame),
		TEST(a_method_beyond_the_known_memory_is_read_again),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
