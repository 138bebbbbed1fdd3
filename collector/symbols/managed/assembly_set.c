#include "collector/symbols/managed/assembly_set.h"

#include "collector/symbols/managed/pe.h"

#define MAX_ASSEMBLIES 64 // For one name.

struct assembly {
	char *file_name;
	int fd;
	bool found;
	struct ecma ecma;
};

// `wanted` is all zeros if the image does not depend on one build of the assembly.
static bool open_metadata(struct assembly *assembly, struct file_part file, const uint8_t *wanted)
{
	static const uint8_t any_build[ECMA_GUID_SIZE];
	uint8_t mvid[ECMA_GUID_SIZE];
	struct pe pe;
	return pe_open(&pe, file) && ecma_open(&assembly->ecma, pe_metadata(&pe, pe.cli)) &&
	       ecma_mvid(&assembly->ecma, mvid) &&
	       (!memcmp(wanted, any_build, sizeof(mvid)) || !memcmp(wanted, mvid, sizeof(mvid)));
}

static bool open_file(struct assembly *assembly, int fd, const uint8_t *mvid)
{
	close_fd(&assembly->fd);
	assembly->fd = fd;
	return open_metadata(assembly, file_part_of(&assembly->fd), mvid);
}

static bool locate(const struct assembly_set *set, struct assembly *assembly, const uint8_t *mvid)
{
	const struct bundle_entry *entry = bundle_find(set->bundle, assembly->file_name);
	if (entry)
		return open_metadata(assembly,
				     file_part_slice(set->file, entry->offset, entry->size), mvid);
	const struct file_use *use = set->use;
	const char *slash = strrchr(use->path, '/') ?: use->path;
	scoped_free char *beside =
		must_format("%.*s/%s", (int)(slash - use->path), use->path, assembly->file_name);
	return open_file(assembly, use->open(use, beside), mvid) ||
	       (use->open_mapped &&
		open_file(assembly, use->open_mapped(use, assembly->file_name), mvid));
}

const struct ecma *assembly_set_find(struct assembly_set *set, const char *name,
				     const uint8_t mvid[ECMA_GUID_SIZE])
{
	scoped_free char *file_name = must_format("%s.dll", name);
	array_for_each(known, &set->assemblies)
		if (strcmp((*known)->file_name, file_name) == 0)
			return (*known)->found ? &(*known)->ecma : NULL;
	if (set->assemblies.count == MAX_ASSEMBLIES || strchr(name, '/'))
		return NULL;
	struct assembly *assembly = must_new(struct assembly);
	*array_add(&set->assemblies) = assembly;
	assembly->file_name = take_ptr(&file_name);
	assembly->fd = -1;
	assembly->found = locate(set, assembly, mvid);
	return assembly->found ? &assembly->ecma : NULL;
}

void assembly_set_deinit(struct assembly_set *set)
{
	array_for_each(assembly, &set->assemblies) {
		close_fd(&(*assembly)->fd);
		free((*assembly)->file_name);
		free(*assembly);
	}
	array_deinit(&set->assemblies);
}
