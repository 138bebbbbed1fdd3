// A nameless file that holds what does not fit in memory. It is encrypted under a key that is
// never stored, so that a recording to an encrypted file leaves no plain text on the disk.
#pragma once

#include "nettrace/base/error.h"

struct spill;

struct spill_place {
	uint64_t offset, nonce;
};

struct error *spill_create(const char *directory, struct spill **out);
void spill_destroy(struct spill *spill); // Accepts NULL.
struct error *spill_write(struct spill *spill, const uint8_t *data, size_t size,
			  struct spill_place *place);
// Reads what was written once, and gives its room back.
struct error *spill_take(struct spill *spill, struct spill_place place, uint8_t *data, size_t size);
