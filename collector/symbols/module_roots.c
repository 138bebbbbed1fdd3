#include "collector/symbols/module_roots.h"

#include <fcntl.h>

#include "collector/base/lock.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"

struct root {
	uint64_t namespace_inode, device, inode;
	int directory;
	int namespace; // Keeps the mounts below the directory in place.
	size_t users;
};

struct resident {
	struct root *root;
	uint32_t uid; // 0 if unknown.
	bool gone;
};

struct departure {
	uint32_t pid;
	uint64_t time_ns;
};

struct module_roots {
	pthread_mutex_t lock;
	size_t max_roots;
	ARRAY(struct root *) roots;
	struct map residents; // By pid.
	ARRAY(struct departure) departures;
};

struct module_roots *module_roots_create(size_t max_roots)
{
	struct module_roots *roots = must_new(struct module_roots);
	pthread_mutex_init(&roots->lock, NULL);
	roots->max_roots = max_roots;
	return roots;
}

static void leave_root(struct module_roots *roots, struct root *root)
{
	if (!root || --root->users)
		return;
	array_keep(other, &roots->roots, *other != root);
	close_fd(&root->directory);
	close_fd(&root->namespace);
	free(root);
}

void module_roots_destroy(struct module_roots *roots)
{
	map_for_each(slot, &roots->residents)
		leave_root(roots, ((struct resident *)slot->value)->root);
	map_deinit_freeing(&roots->residents);
	array_deinit(&roots->roots);
	array_deinit(&roots->departures);
	pthread_mutex_destroy(&roots->lock);
	free(roots);
}

// Takes the descriptors if the root is a new one.
static struct root *intern_root(struct module_roots *roots, int *directory, int *namespace)
{
	struct stat directory_status, namespace_status;
	if (!file_status(*directory, &directory_status) ||
	    !file_status(*namespace, &namespace_status))
		return NULL;
	array_for_each(known, &roots->roots) {
		if ((*known)->namespace_inode == namespace_status.st_ino &&
		    (*known)->device == directory_status.st_dev &&
		    (*known)->inode == directory_status.st_ino)
			return *known;
	}
	if (roots->roots.count >= roots->max_roots)
		return NULL;
	struct root *root =
		must_make(struct root, .namespace_inode = namespace_status.st_ino,
			  .device = directory_status.st_dev, .inode = directory_status.st_ino,
			  .directory = take_fd(directory), .namespace = take_fd(namespace));
	*array_add(&roots->roots) = root;
	return root;
}

void module_roots_note_process(struct module_roots *roots, uint32_t pid, uint32_t parent_pid)
{
	scoped_fd int directory = procfs_open_root(pid);
	scoped_fd int namespace = directory < 0 ? -1 : procfs_open(pid, "ns/mnt");
	struct task_status task;
	bool seen = procfs_status(pid, &task);

	SCOPED_LOCK(&roots->lock);
	struct resident *resident = map_get(&roots->residents, pid);
	const struct resident *parent = map_get(&roots->residents, parent_pid);
	struct root *root = intern_root(roots, &directory, &namespace);
	if (!root && resident && !resident->gone)
		root = resident->root;
	if (!root && parent)
		root = parent->root;
	const struct resident *earlier = resident && !resident->gone ? resident : parent;
	uint32_t uid = seen ? task.uid : earlier ? earlier->uid : 0;
	if (!resident) {
		resident = must_new(struct resident);
		must_put(&roots->residents, pid, resident);
	}
	if (root)
		root->users++;
	leave_root(roots, resident->root);
	*resident = (struct resident){ .root = root, .uid = uid };
}

void module_roots_note_exit(struct module_roots *roots, uint32_t pid, uint64_t time_ns)
{
	SCOPED_LOCK(&roots->lock);
	struct resident *resident = map_get(&roots->residents, pid);
	if (resident) {
		resident->gone = true;
		*array_add(&roots->departures) = (struct departure){ pid, time_ns };
	}
}

void module_roots_expire(struct module_roots *roots, uint64_t time_ns)
{
	pthread_mutex_lock(&roots->lock);
	array_take_each(departure, &roots->departures, departure->time_ns < time_ns) {
		struct resident *resident = map_get(&roots->residents, departure->pid);
		if (resident && resident->gone) {
			leave_root(roots, resident->root);
			free(map_remove(&roots->residents, departure->pid));
		}
	}
	pthread_mutex_unlock(&roots->lock);
}

uint32_t module_roots_uid_of(struct module_roots *roots, uint32_t pid)
{
	SCOPED_LOCK(&roots->lock);
	const struct resident *resident = map_get(&roots->residents, pid);
	return resident ? resident->uid : 0;
}

static int duplicate(const struct root *root)
{
	return root ? fcntl(root->directory, F_DUPFD_CLOEXEC, 0) : -1;
}

int module_roots_of(struct module_roots *roots, uint32_t pid)
{
	// A living process may have changed its root since we heard of it.
	scoped_fd int present = procfs_open_root(pid);
	SCOPED_LOCK(&roots->lock);
	const struct resident *resident = map_get(&roots->residents, pid);
	return resident && (resident->gone || present < 0) ? duplicate(resident->root)
							   : take_fd(&present);
}

int module_roots_nth(struct module_roots *roots, size_t index)
{
	SCOPED_LOCK(&roots->lock);
	size_t count = roots->roots.count;
	return index < count ? duplicate(roots->roots.items[count - 1 - index]) : -1;
}
