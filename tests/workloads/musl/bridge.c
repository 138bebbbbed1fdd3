// .NET for musl needs libstdc++ and libgcc_s, and Debian has those only for glibc. This gives them
// the few things that musl lacks, in place of glibc's loader, which they name as a dependency.
#include <link.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage)
char __libc_single_threaded;
unsigned __cpu_model[4];

void __strftime_l(void)
{
	abort();
}

void __cpu_indicator_init(void)
{
}

// Threads' destructors never run.
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library)
{
	return 0;
}

unsigned arc4random(void)
{
	return (unsigned)random();
}

struct found_object {
	unsigned long long flags;
	char *start, *end;
	void *link_map, *eh_frame;
};

static int find_eh_frame(struct dl_phdr_info *object, size_t size, void *context)
{
	struct found_object *found = context;
	int holds_address = 0;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		char *start = (char *)(object->dlpi_addr + segment->p_vaddr);
		if (segment->p_type == PT_GNU_EH_FRAME)
			found->eh_frame = start;
		holds_address |= found->start >= start && found->start < start + segment->p_memsz;
	}
	return holds_address;
}

// For C++ exceptions.
int find_object(void *address, struct found_object *found) __asm__("_dl_find_object");
int find_object(void *address, struct found_object *found)
{
	*found = (struct found_object){ .start = address };
	return dl_iterate_phdr(find_eh_frame, found) ? 0 : -1;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
