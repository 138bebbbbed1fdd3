// The input is a module: its headers, its call-frame information and its code, and also the stack
// and the registers with which it is unwound.
#include <sys/auxv.h>
#include <sys/mman.h>

#include "collector/symbols/module_finder.h"
#include "collector/unwind/arch/x86_64/replaced.h"
#include "collector/unwind/cfi.h"
#include "collector/unwind/code.h"
#include "tests/fuzz/seeds.h"

#define PROBES 24

// The vDSO is a small, real ELF file with call-frame information.
void fuzz_make_seeds(void)
{
	static uint8_t image[64 * KIB];
	struct mapping_info vdso = { .start = getauxval(AT_SYSINFO_EHDR),
				     .path = span_of(VDSO_PATH) };
	scoped_fd int fd = module_finder_open(NULL, 0, &vdso, 0);
	ssize_t size = pread(fd, image, sizeof(image), 0);
	if (size > 0)
		fuzz_seed(image, (size_t)size);
	// The description of a method that was replaced on the stack.
	static const uint8_t replaced[] = { 0x19, 20, 8, 0, 20, 0xf4, 47, 0, 12, 1,
					    24,	  0,  5, 2, 0,	1,    23, 0, 0,	 0x50 };
	fuzz_seed(replaced, sizeof(replaced));
}

static void probe(struct unwind_cfi *cfi, const struct code_source *code, uint64_t offset,
		  const struct stack_memory *memory)
{
	struct registers registers;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		registers.value[i] = memory->regions[0].start + 64 * i;
	struct unwind_rule rule = unwind_code_rule(code, offset, offset & 1, &registers);
	unwind_code_correct(code, offset, offset & 2, &rule);
	bool signal_frame = false, met_end = false;
	if (replaced_method_rule(code, offset, &rule, &met_end) && rule.cfa_offset <= 0)
		abort();
	if (cfi && unwind_cfi_find(cfi, offset, &rule))
		unwind_cfi_step(cfi, offset, memory, &registers, &signal_frame);
	if (rule.cfa_register >= REGISTER_COUNT)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_fd int fd = memfd_create("module", 0);
	if (write(fd, data, size) != (ssize_t)size)
		abort();
	struct unwind_cfi *cfi = unwind_cfi_create(fd);
	struct code_source code = { .fd = fd, .end = size };
	struct stack_memory memory = { .regions = { { 0x7000, { data, size } } } };
	for (size_t i = 0; i < PROBES; i++)
		probe(cfi, &code, size * i / PROBES + i, &memory);
	unwind_cfi_destroy(cfi);
	return 0;
}
