// What the unwinder needs to know of arm64.
#pragma once

#include "nettrace/base/util.h"

#define UNWIND_ELF_MACHINE 183 // EM_AARCH64

// A call leaves the return address in a register, and the callee saves it where it likes, or not
// at all. A frame pointer leads to that place, but does not tell the caller's stack pointer.
#define HAS_LINK_REGISTER true

// In DWARF's numbering, as bpf/arch/aarch64/arch_stacks.h stores them: x0 to x30, sp and pc.
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 29,
	REGISTER_RETURN = 30, // The link register.
	REGISTER_SP = 31,
	REGISTER_PC = 32,
	REGISTER_COUNT = 33,
};

// Callers also get x19 to x28 back, but compilers find no frame by those.
enum {
	PRESERVED_PC,
	PRESERVED_FP,
	PRESERVED_COUNT,
};

static const uint8_t preserved_registers[] = { REGISTER_RETURN, REGISTER_FP };

// From the end of a frame record.
#define RETURN_ADDRESS_SLOT (-8)
#define FRAME_POINTER_SLOT (-16)
#define STACK_ALIGNMENT 16

// For PERF_SAMPLE_REGS_USER, whose order is DWARF's.
#define PERF_REGISTER_MASK UINT64_C(0x1ffffffff)
#define PERF_REGISTERS                                                                            \
	{                                                                                         \
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, \
			23, 24, 25, 26, 27, 28, 29, 30, 31, 32                                    \
	}

// Pointer authentication keeps a signature in the bits that addresses do not use. Which those are
// depends on the kernel, so we let the CPU take them off. One that cannot sign does nothing.
static inline uint64_t without_signature(uint64_t return_address)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = return_address;
	__asm__("hint 7" : "+r"(link)); // xpaclri
	return link;
#else
	return return_address & ((UINT64_C(1) << 48) - 1);
#endif
}

// A register's place among those that the kernel saves for a signal handler.
static inline size_t signal_slot(size_t number)
{
	return number;
}
