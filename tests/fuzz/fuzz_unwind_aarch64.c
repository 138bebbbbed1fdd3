// The input is an arm64 module: its code, its call-frame information, its stubs and its table of
// ReadyToRun functions.
#include "collector/unwind/cfi.h"
#include "collector/unwind/code.h"
#include "tests/fuzz/named_file_walk.h"
#include "tests/unit/arm64_files.h"

#define PROBES 16

static void seed_with(char *path)
{
	scoped_buffer struct buffer seed = { 0 };
	load_seed(path, &seed);
	fuzz_seed(seed.data, seed.size);
	free(path);
}

void fuzz_make_seeds(void)
{
	seed_with(must_strdup("build/unit/shapes_aarch64.so"));
	seed_with(arm64_runtime_file(10, "System.ComponentModel.dll"));
}

// No rule may lead down the stack, or find a register above the frame.
static void check(const struct unwind_rule *rule)
{
	if (rule->inferred && rule->kind <= RULE_PARTIAL &&
	    (rule->cfa_register < REGISTER_FP || rule->cfa_offset < 0 ||
	     rule->saved[PRESERVED_PC] > 0 || rule->saved[PRESERVED_FP] > 0))
		abort();
}

static void probe(struct unwind_cfi *cfi, const struct code_source *code, uint64_t offset,
		  const struct stack_memory *memory)
{
	struct registers registers = { .value[REGISTER_FP] = 16 };
	bool returning = offset & 4, signal_frame = false;
	struct unwind_rule rule = unwind_code_rule(code, offset, returning, &registers);
	check(&rule);
	if (cfi && unwind_cfi_find(cfi, offset, &rule))
		unwind_cfi_step(cfi, offset, memory, &registers, &signal_frame);
	unwind_code_correct(code, offset, returning, &rule);
	check(&rule);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	walk_named_file(data, size);
	scoped_fd int fd = memory_file(data, size);
	struct unwind_cfi *cfi = unwind_cfi_create(fd);
	struct code_source code = { .fd = fd, .end = size };
	struct stack_memory memory = { .regions = { { 0, { data, size } } } };
	// Code comes early in these files.
	for (size_t i = 0, span = min_u64(size, 2 * KIB); i < PROBES; i++)
		probe(cfi, &code, (span * i / PROBES + size % 128) / 4 * 4, &memory);
	unwind_cfi_destroy(cfi);
	return 0;
}
