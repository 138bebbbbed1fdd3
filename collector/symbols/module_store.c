#include "collector/symbols/module_store.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <xxhash.h>

#include "collector/base/lock.h"
#include "collector/base/log.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"
#include "collector/symbols/module_finder.h"

#define MAX_FILES 16384
// Programs that run again and again are not opened and parsed each time. An open file keeps its
// file system from being unmounted, so this is short.
#define LINGER_NS (2 * NS_PER_S)
#define SWEEP_INTERVAL_NS (500 * NS_PER_MS)

// While we hold a file its inode number cannot be used again, but it can be rewritten in place.
// It then gets a new entry, and the old one stays to say that its contents are lost.
struct module_file {
	struct module_store *store;
	uint64_t identity;
	int fd;
	off_t size;
	struct timespec modified;
	// Without the lock, since every thread that unwinds counts at every fork and exit.
	_Atomic size_t references;
	_Atomic uint64_t last_use_ns;
	uint64_t first_use_ns;
	struct module_file *older;
	struct map pids; // Those that mapped it, kept only if there is an older one.
};

struct module_store {
	pthread_mutex_t lock;
	struct module_roots *roots;
	struct map files; // The newest of each key.
	size_t file_count, max_files;
	bool said_full;
	uint64_t last_identity;
	uint64_t pipeline_ns, swept_ns;
};

// The soft limit is commonly 1,024, for the sake of select(), which we do not use.
static size_t raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit))
		return 0;
	struct rlimit raised = { min_u64(limit.rlim_max, UINT64_C(4) * MAX_FILES), limit.rlim_max };
	if (raised.rlim_cur > limit.rlim_cur && !setrlimit(RLIMIT_NOFILE, &raised))
		return raised.rlim_cur;
	return limit.rlim_cur;
}

struct module_store *module_store_create(void)
{
	struct module_store *store = must_new(struct module_store);
	pthread_mutex_init(&store->lock, NULL);
	file_proxies_prepare();
	store->max_files = min_u64(raise_descriptor_limit() / 3, MAX_FILES);
	store->roots = module_roots_create(store->max_files / 8);
	return store;
}

static void free_file(struct module_file *file)
{
	file->store->file_count--;
	close_fd(&file->fd);
	map_deinit(&file->pids);
	free(file);
}

void module_store_destroy(struct module_store *store)
{
	if (!store)
		return;
	map_for_each(slot, &store->files) {
		for (struct module_file *file = slot->value, *older; file; file = older) {
			older = file->older;
			free_file(file);
		}
	}
	map_deinit(&store->files);
	module_roots_destroy(store->roots);
	pthread_mutex_destroy(&store->lock);
	free(store);
}

static void sweep_versions(struct module_file **link, uint64_t before_ns)
{
	while (*link) {
		struct module_file *file = *link;
		if (file->references || file->last_use_ns >= before_ns) {
			link = &file->older;
			continue;
		}
		*link = file->older;
		free_file(file);
	}
}

static void sweep(struct module_store *store, uint64_t before_ns)
{
	struct map kept = { 0 };
	map_for_each(slot, &store->files) {
		struct module_file *newest = slot->value;
		sweep_versions(&newest, before_ns);
		if (newest)
			must_put(&kept, slot->key, newest);
	}
	map_deinit(&store->files);
	store->files = kept;
}

void module_store_advance(struct module_store *store, uint64_t time_ns)
{
	SCOPED_LOCK(&store->lock);
	store->pipeline_ns = time_ns;
	if (sub_or_zero(time_ns, store->swept_ns) >= SWEEP_INTERVAL_NS) {
		store->swept_ns = time_ns;
		sweep(store, sub_or_zero(time_ns, LINGER_NS));
		module_roots_expire(store->roots, sub_or_zero(time_ns, LINGER_NS));
	}
}

// The runtime's double mapping of JIT code is a file only in name, and holding it would pin memory.
static bool has_file(const struct mapping_info *mapping)
{
	struct span path = mapping->path;
	if (span_starts_with(path, GENERATED_CODE_PATH))
		return false;
	return span_equals(path, VDSO_PATH) || (mapping->inode && path.size && path.data[0] == '/');
}

// The path counts, as the subvolumes of btrfs and the layers of overlayfs repeat inode numbers.
static uint64_t key_of(const struct mapping_info *mapping)
{
	bool narrow_vdso = !mapping->inode && mapping->start <= UINT32_MAX;
	uint64_t numbers[] = { mapping->device, mapping->inode, narrow_vdso };
	return XXH3_64bits_withSeed(mapping->path.data, mapping->path.size,
				    XXH3_64bits(numbers, sizeof(numbers)));
}

static bool is_unchanged(const struct module_file *file)
{
	struct stat status;
	return file_status(file->fd, &status) && status.st_size == file->size &&
	       status.st_mtim.tv_sec == file->modified.tv_sec &&
	       status.st_mtim.tv_nsec == file->modified.tv_nsec;
}

static struct module_file *current_version(struct module_store *store, uint64_t key)
{
	struct module_file *file = map_get(&store->files, key);
	return file && is_unchanged(file) ? file : NULL;
}

// Takes the descriptor, unless it returns NULL.
static struct module_file *add_version(struct module_store *store, uint64_t key, int *fd,
				       uint64_t time_ns)
{
	struct stat status;
	if (!file_status(*fd, &status))
		return NULL;
	if (store->file_count >= store->max_files) {
		if (!store->said_full)
			log_warning("more than %zu files are mapped, so some stacks will be cut; "
				    "raise the limit on open files (ulimit -n)",
				    store->max_files);
		store->said_full = true;
		return NULL;
	}
	struct module_file *file =
		must_make(struct module_file, .store = store, .identity = ++store->last_identity,
			  .fd = take_fd(fd), .size = status.st_size, .modified = status.st_mtim,
			  .first_use_ns = time_ns, .older = map_get(&store->files, key));
	must_put(&store->files, key, file);
	store->file_count++;
	return file;
}

struct module_file *module_store_acquire(struct module_store *store, uint32_t pid,
					 const struct mapping_info *mapping, uint64_t time_ns)
{
	if (!has_file(mapping))
		return NULL;
	uint64_t key = key_of(mapping);
	pthread_mutex_lock(&store->lock);
	struct module_file *file = current_version(store, key);
	if (!file) {
		pthread_mutex_unlock(&store->lock);
		scoped_fd int fd = module_finder_open(store->roots, pid, mapping, time_ns);
		pthread_mutex_lock(&store->lock);
		file = current_version(store, key) ?: add_version(store, key, &fd, time_ns);
	}
	if (file) {
		file->references++;
		if (file->older)
			must_put(&file->pids, pid, MAP_VALUE(1));
	}
	pthread_mutex_unlock(&store->lock);
	return file;
}

struct module_file *module_file_retain(struct module_file *file)
{
	if (file)
		file->references++;
	return file;
}

void module_file_release(struct module_file *file, uint64_t time_ns)
{
	if (!file)
		return;
	uint64_t known_ns = file->last_use_ns;
	while (known_ns < time_ns &&
	       !atomic_compare_exchange_weak(&file->last_use_ns, &known_ns, time_ns))
		continue;
	file->references--; // Last, as the file may then be freed.
}

int module_file_fd(const struct module_file *file)
{
	return file->fd;
}

uint64_t module_file_identity(const struct module_file *file)
{
	return file->identity;
}

// The version that the process had mapped at the pipeline's time, or NULL.
static struct module_file *retain_version(struct module_store *store, uint64_t key, uint32_t pid)
{
	SCOPED_LOCK(&store->lock);
	struct module_file *file = map_get(&store->files, key);
	while (file && file->older && file->first_use_ns > store->pipeline_ns &&
	       !map_get(&file->pids, pid))
		file = file->older;
	if (file)
		file->references++;
	return file;
}

int module_store_open(struct module_store *store, uint32_t pid, const struct mapping *mapping,
		      uint64_t *identity)
{
	struct mapping_info info = { .start = mapping->range.start,
				     .end = mapping->range.end,
				     .path = span_of(mapping->path),
				     .device = mapping->device,
				     .inode = mapping->inode };
	if (!has_file(&info))
		return -1;
	// Only the caller's thread writes pipeline_ns.
	uint64_t time_ns = store->pipeline_ns;
	struct module_file *file = retain_version(store, key_of(&info), pid)
					   ?: module_store_acquire(store, pid, &info, time_ns);
	if (!file)
		return -1;
	*identity = file->identity;
	int fd = is_unchanged(file) ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
	module_file_release(file, time_ns);
	return fd;
}

int module_store_open_in_root(struct module_store *store, uint32_t pid, const char *path)
{
	scoped_fd int root = module_roots_of(store->roots, pid);
	return procfs_open_in_root(root, path, S_IFREG);
}

uint32_t module_store_uid_of(struct module_store *store, uint32_t pid)
{
	return module_roots_uid_of(store->roots, pid);
}

void module_store_note_process(struct module_store *store, uint32_t pid, uint32_t parent_pid)
{
	module_roots_note_process(store->roots, pid, parent_pid);
}

void module_store_note_exit(struct module_store *store, uint32_t pid, uint64_t time_ns)
{
	module_roots_note_exit(store->roots, pid, time_ns);
}
