// What the readers of symbols need to know of arm64.
#pragma once

#define R2R_MACHINE 0xd11d // IMAGE_FILE_MACHINE_ARM64, xored with ReadyToRun's value for Linux.
#define R2R_FUNCTION_SIZE 8 // A RUNTIME_FUNCTION: the start and the unwind data.
#define R2R_CODE_ALIGNMENT 16

#define ELF_RELOCATION_INDIRECT R_AARCH64_IRELATIVE
