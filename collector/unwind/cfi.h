// The call-frame information (.eh_frame) of one ELF file. Addresses are offsets in that file.
#pragma once

#include "collector/unwind/rule.h"

struct unwind_cfi;

// NULL if the file has none, or is malformed. The descriptor is not used after the call.
struct unwind_cfi *unwind_cfi_create(int fd);
void unwind_cfi_destroy(struct unwind_cfi *cfi); // Accepts NULL.
size_t unwind_cfi_memory(const struct unwind_cfi *cfi); // An estimate that grows with use.

// False if nothing covers the offset.
bool unwind_cfi_find(struct unwind_cfi *cfi, uint64_t offset, struct unwind_rule *rule);
// Replaces the registers by the caller's, whatever the kind of rule. `signal_frame` says that the
// caller was interrupted, and made no call.
bool unwind_cfi_step(struct unwind_cfi *cfi, uint64_t offset, const struct stack_memory *memory,
		     struct registers *registers, bool *signal_frame);
