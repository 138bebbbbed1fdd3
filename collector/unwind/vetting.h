// libdw trusts call-frame information too far: one large register number makes it fill gigabytes.
// So it gets an index that we have made, and is asked only about entries that we have looked over.
#pragma once

#include "nettrace/base/buffer.h"

struct eh_frame {
	struct span bytes;
	uint64_t address;
};

// Appends an .eh_frame_hdr that lies at the address of the frames. `given` is the file's own, and
// may be empty.
void unwind_vetting_make_index(struct eh_frame frames, struct eh_frame given, struct buffer *index);
// Whether the entry that libdw would find for the address is harmless.
bool unwind_vetting_allows(struct eh_frame frames, struct span index, uint64_t address);
