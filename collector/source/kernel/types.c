#include "collector/source/kernel/types.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/base/memory.h"
#include "collector/platform/probes.h"

struct selection {
	const struct btf *kernel;
	struct btf *chosen;
	struct map new_ids;
};

// From Linux 6.16 the file can be mapped; reading it takes a system call for each page.
static struct btf *map_types(void)
{
	scoped_fd int fd = open(KERNEL_BTF_PATH, O_RDONLY | O_CLOEXEC);
	struct stat file;
	if (fd < 0 || fstat(fd, &file))
		return NULL;
	void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	struct btf *types = btf__new(bytes, (uint32_t)file.st_size);
	munmap(bytes, (size_t)file.st_size);
	return types;
}

struct error *kernel_types_read(struct btf **out)
{
	*out = map_types() ?: btf__parse_raw(KERNEL_BTF_PATH);
	return *out ? NULL : error_from_errno(errno, "reading the kernel's BTF");
}

struct error *type_excerpt_init(struct type_excerpt *excerpt)
{
	excerpt->fd = memfd_create("kernel-types", MFD_CLOEXEC);
	if (excerpt->fd < 0)
		return error_from_errno(errno, "making a file for the kernel's types");
	snprintf(excerpt->path, sizeof(excerpt->path), "/proc/self/fd/%d", excerpt->fd);
	return NULL;
}

void type_excerpt_deinit(struct type_excerpt *excerpt)
{
	close_fd(&excerpt->fd);
}

// Valid until the next type is added.
static struct btf_type *chosen_type(const struct selection *selection, uint32_t id)
{
	return (struct btf_type *)btf__type_by_id(selection->chosen, id);
}

// Copies a type with all that it holds by value, and returns its new id. To a relocation all
// pointers are alike, so they point to void.
static uint32_t copy_type(struct selection *selection, uint32_t kernel_id)
{
	int resolved = btf__resolve_type(selection->kernel, kernel_id);
	if (resolved <= 0)
		return 0;
	uint32_t id = (uint32_t)MAP_NUMBER(map_get(&selection->new_ids, (uint64_t)resolved));
	if (id)
		return id;
	const struct btf_type *type = btf__type_by_id(selection->kernel, (uint32_t)resolved);
	int added = btf__add_type(selection->chosen, selection->kernel, type);
	if (added <= 0)
		out_of_memory();
	id = (uint32_t)added;
	must_put(&selection->new_ids, (uint64_t)resolved, MAP_VALUE(id));

	if (btf_is_ptr(type))
		chosen_type(selection, id)->type = 0;
	if (btf_is_array(type)) {
		struct btf_array array = *btf_array(type);
		array.type = copy_type(selection, array.type);
		array.index_type = copy_type(selection, array.index_type);
		*btf_array(chosen_type(selection, id)) = array;
	}
	for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		uint32_t member = copy_type(selection, btf_members(type)[i].type);
		btf_members(chosen_type(selection, id))[i].type = member;
	}
	return id;
}

// A hash of the name before any "___", or 0 for a type that no relocation starts from.
static uint64_t name_key(const struct btf *types, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(types, id);
	if (!type->name_off || !(btf_is_composite(type) || btf_is_any_enum(type)))
		return 0;
	uint64_t key = 1;
	for (const char *at = btf__name_by_offset(types, type->name_off);
	     *at && !(at[0] == '_' && at[1] == '_' && at[2] == '_'); at++)
		key = key * 131 + (uint8_t)*at;
	return key;
}

struct error *type_excerpt_fill(struct type_excerpt *excerpt, const struct btf *kernel,
				const struct bpf_object *object)
{
	const struct btf *own = bpf_object__btf(object);
	scoped(map_deinit) struct map wanted = { 0 };
	for (uint32_t id = 1; id < btf__type_cnt(own); id++)
		must_put(&wanted, name_key(own, id), MAP_VALUE(id));

	struct selection selection = { .kernel = kernel, .chosen = must(btf__new_empty()) };
	for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++) {
		uint64_t key = name_key(kernel, id);
		if (key && map_get(&wanted, key))
			copy_type(&selection, id);
	}
	uint32_t size = 0;
	const void *bytes = must((void *)btf__raw_data(selection.chosen, &size));
	ssize_t written = write(excerpt->fd, bytes, size);
	int code = written < 0 ? errno : EFBIG;
	map_deinit(&selection.new_ids);
	btf__free(selection.chosen);
	return written == size ? NULL : error_from_errno(code, "noting the kernel's types");
}
