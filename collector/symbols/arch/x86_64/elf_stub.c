#include "collector/symbols/elf/elf_stubs.h"

#define STUB_SIZE 16
#define SHORT_STUB_SIZE 8

static bool skip_bytes(struct cursor *c, const char *bytes)
{
	struct cursor ahead = *c;
	if (!span_equals(cursor_span(&ahead, strlen(bytes)), bytes))
		return false;
	*c = ahead;
	return true;
}

uint64_t elf_stub_read(const struct elf_stubs *stubs, uint64_t address, struct extent *stub)
{
	uint64_t size = stubs->entry_size == SHORT_STUB_SIZE ? SHORT_STUB_SIZE : STUB_SIZE;
	*stub = (struct extent){ address - (address - stubs->address) % size, size };
	uint8_t storage[STUB_SIZE];
	struct cursor c =
		file_part_read(stubs->code, stub->start - stubs->address, storage, stub->size);
	skip_bytes(&c, "\xf3\x0f\x1e\xfa"); // endbr64
	skip_bytes(&c, "\xf2"); // bnd
	if (!skip_bytes(&c, "\xff\x25")) // jmp *displacement(%rip)
		return 0;
	int32_t displacement = (int32_t)cursor_le32(&c);
	return c.failed ? 0 : stub->start + c.offset + (uint64_t)(int64_t)displacement;
}
