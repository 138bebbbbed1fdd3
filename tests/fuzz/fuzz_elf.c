// ELF files: headers, symbols, stubs, debug links, and the manifest of a single-file program.
#include <dlfcn.h>
#include <elf.h>
#include <gnu/lib-names.h>
#include <link.h>

#include "collector/symbols/managed/bundle.h"
#include "tests/fuzz/named_file_walk.h"

static void seed_with_library(const char *name)
{
	void *library = dlopen(name, RTLD_LAZY);
	struct link_map *loaded;
	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0)
		abort();
	scoped_buffer struct buffer seed = { 0 };
	load_seed(loaded->l_name, &seed);
	fuzz_seed(seed.data, seed.size);
	dlclose(library);
}

static void seed_with_bundle(void)
{
	const size_t data_start = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), data_size = 40;
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
	};
	const Elf64_Phdr data = { PT_LOAD, PF_W, data_start, .p_filesz = data_size };
	scoped_buffer struct buffer seed = { 0 };
	buffer_append(&seed, &header, sizeof(header));
	buffer_append(&seed, &data, sizeof(data));
	buffer_le64(&seed, data_start + data_size);
	buffer_append(&seed, bundle_marker, sizeof(bundle_marker));
	buffer_le64(&seed, 1); // The version.
	buffer_le32(&seed, 1);
	buffer_puts(&seed, "\2id");
	buffer_le64(&seed, data_start + data_size);
	buffer_le64(&seed, 32);
	buffer_puts(&seed, "\1\5a.dll");
	fuzz_seed(seed.data, seed.size);
}

void fuzz_make_seeds(void)
{
	seed_with_library(LIBBROKENLOCALE_SO);
	seed_with_library(LIBNSS_COMPAT_SO);
	seed_with_bundle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	walk_named_file(data, size);
	return 0;
}
