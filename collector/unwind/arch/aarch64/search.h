// Follows code to a return, to see where the return address comes from.
#pragma once

#include "collector/unwind/arch/aarch64/machine.h"
#include "collector/unwind/arch/aarch64/reader.h"

// Where a frame keeps what its caller needs, from the stack or the frame pointer.
struct layout {
	enum origin base;
	int32_t cfa;
	int32_t fp_slot, lr_slot; // From the CFA; 0 if it is in its register.
	bool partial; // The caller's stack pointer may be higher.
};

// What a search has met on its way.
struct sights {
	bool call;
	uint64_t link_store; // That of the first prologue, or 0.
	struct machine at_link_store;
};

// `returning` says that `offset` is a return address.
bool search_return(struct reader *reader, uint64_t offset, bool returning, struct layout *layout,
		   struct sights *sights);
// Only if the code runs straight to a return, or to a jump with the link register restored.
bool search_epilogue(struct reader *reader, uint64_t offset, struct layout *layout);
// For a machine that stands at a return, or where a function is entered.
bool layout_of(const struct machine *machine, struct layout *layout);
