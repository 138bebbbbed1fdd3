// Splits x86-64 machine code into instructions: enough to step over any, and to understand those
// that move the stack pointer.
#pragma once

#include "nettrace/base/cursor.h"

#define X86_MAX_LENGTH 15
#define X86_RAX 0
#define X86_RSP 4
#define X86_RBP 5
#define X86_RIP 16
#define X86_NONE 17

struct x86_instruction {
	uint8_t length;
	// With its map in the upper byte: 0x1xx follows 0F, 0x2xx 0F 38, and 0x3xx 0F 3A.
	uint16_t opcode;
	bool wide; // REX.W
	bool vector; // VEX or EVEX
	bool direct; // `base` is the operand itself, not a part of its address.
	bool indexed;
	uint8_t reg; // Of the ModRM byte, or else in the opcode's low bits.
	uint8_t base; // X86_NONE without a ModRM byte.
	int32_t displacement;
	int64_t immediate;
};

// False if the bytes are cut short, or are no instruction of the 64-bit mode.
bool x86_decode(struct span code, struct x86_instruction *instruction);
