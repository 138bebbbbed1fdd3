// What the readers of symbols need to know of x86-64.
#pragma once

#define R2R_MACHINE 0xfd1d // IMAGE_FILE_MACHINE_AMD64, xored with ReadyToRun's value for Linux.
#define R2R_FUNCTION_SIZE 12 // A RUNTIME_FUNCTION: the start, the end and the unwind data.
#define R2R_CODE_ALIGNMENT 16

#define ELF_RELOCATION_INDIRECT R_X86_64_IRELATIVE
