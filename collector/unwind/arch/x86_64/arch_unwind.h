// What the unwinder needs to know of x86-64.
#pragma once

#include "nettrace/base/util.h"

#define UNWIND_ELF_MACHINE 62 // EM_X86_64

#define HAS_LINK_REGISTER false

// In DWARF's numbering, as bpf/arch/x86_64/arch_stacks.h stores them.
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_PC = 16,
	REGISTER_RETURN = REGISTER_PC, // The column of the return address.
	REGISTER_COUNT = 17,
};

// The registers that a caller gets back: the return address, then rbp, rbx and r12 to r15.
enum {
	PRESERVED_PC,
	PRESERVED_FP,
	PRESERVED_COUNT = 7,
};

static const uint8_t preserved_registers[] = { REGISTER_PC, REGISTER_FP, 3, 12, 13, 14, 15 };

// From the caller's stack pointer: where a call puts the return address, and where a prologue then
// saves the frame pointer.
#define RETURN_ADDRESS_SLOT (-8)
#define FRAME_POINTER_SLOT (-16)
#define STACK_ALIGNMENT 16

// For PERF_SAMPLE_REGS_USER: ax, bx, cx, dx, si, di, bp, sp and ip, then r8 to r15; and the DWARF
// number of each.
#define PERF_REGISTER_MASK UINT64_C(0xff01ff)
#define PERF_REGISTERS                                                   \
	{                                                                \
		0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15 \
	}

static inline uint64_t without_signature(uint64_t return_address)
{
	return return_address;
}

// A register's place among those that the kernel saves for a signal handler.
static inline size_t signal_slot(size_t number)
{
	static const uint8_t slots[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 };
	return slots[number];
}
