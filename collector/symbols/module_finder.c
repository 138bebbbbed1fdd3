#include "collector/symbols/module_finder.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "collector/base/clock.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"

#define MAX_GUESSED_ROOTS 16

// How a candidate file was found, from the surest way to the least sure.
enum evidence {
	FROM_MAPPING,
	FROM_CACHE, // In its own root, by cached paths alone; it must match exactly.
	FROM_OWN_ROOT,
	FROM_OTHER_ROOT,
};

static bool changed_after(const struct stat *status, uint64_t time_ns)
{
	uint64_t age_ns = sub_or_zero(clock_now_ns(), time_ns);
	uint64_t now_ns = clock_unix_ns();
	uint64_t changed_ns = (uint64_t)status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
	// A change in the future only says that the file comes from a machine with another clock.
	return changed_ns > now_ns - age_ns && changed_ns <= now_ns;
}

static bool is_mapped_file(int located, const struct mapping_info *mapping, uint64_t time_ns,
			   enum evidence evidence)
{
	struct stat status;
	if (!file_status(located, &status) || !S_ISREG(status.st_mode))
		return false;
	// overlayfs may keep the layer's number in the upper bits.
	bool same_inode = (uint32_t)status.st_ino == (uint32_t)mapping->inode;
	if (same_inode && evidence == FROM_MAPPING)
		return true;
	// A file that nothing holds may have been rewritten, or its inode number used again.
	if (changed_after(&status, time_ns))
		return false;
	if (same_inode && status.st_dev == mapping->device)
		return true;
	if (evidence == FROM_CACHE)
		return false;

	// On these two, stat() and the mapping disagree about the device; on overlayfs also about
	// the inode of a file that was copied up.
	uint32_t file_system = target_file_system_type(located);
	if (file_system == OVERLAYFS_SUPER_MAGIC)
		return same_inode || evidence != FROM_OTHER_ROOT;
	return same_inode && file_system == BTRFS_SUPER_MAGIC;
}

static int open_if_mapped(int located, const struct mapping_info *mapping, uint64_t time_ns,
			  enum evidence evidence)
{
	int fd = is_mapped_file(located, mapping, time_ns, evidence) ? target_file_open(located)
								     : -1;
	close_fd(&located);
	return fd;
}

// Closes the root.
static int open_below(int root, const struct mapping_info *mapping, uint64_t time_ns,
		      enum evidence evidence)
{
	scoped_free char *path = must_span_dup(mapping->path);
	int located = evidence == FROM_CACHE ? file_find_cached(root, path)
					     : procfs_resolve_in_root(root, path, S_IFREG);
	int fd = open_if_mapped(located, mapping, time_ns, evidence);
	close_fd(&root);
	return fd;
}

// All 64-bit processes have the same vDSO as we do.
static int copy_vdso(void)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header)
		return -1;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	scoped_fd int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (fd < 0 || write(fd, header, size) != (ssize_t)size)
		return -1;
	return take_fd(&fd);
}

int module_finder_open(struct module_roots *roots, uint32_t pid, const struct mapping_info *mapping,
		       uint64_t time_ns)
{
	if (span_equals(mapping->path, VDSO_PATH))
		return mapping->start > UINT32_MAX ? copy_vdso() : -1;

	// The first is the only way that needs no file proxy.
	int fd = open_below(module_roots_of(roots, pid), mapping, time_ns, FROM_CACHE);
	if (fd < 0)
		fd = open_if_mapped(target_file_find_mapped(pid, mapping->start, mapping->end),
				    mapping, time_ns, FROM_MAPPING);
	if (fd < 0)
		fd = open_below(module_roots_of(roots, pid), mapping, time_ns, FROM_OWN_ROOT);
	if (fd < 0)
		fd = open_below(open("/", O_PATH | O_CLOEXEC), mapping, time_ns, FROM_OTHER_ROOT);
	// The process may have entered another's container and ended, all before we looked.
	for (size_t i = 0; fd < 0 && i < MAX_GUESSED_ROOTS; i++) {
		int root = module_roots_nth(roots, i);
		if (root < 0)
			break;
		fd = open_below(root, mapping, time_ns, FROM_OTHER_ROOT);
	}
	return fd;
}
