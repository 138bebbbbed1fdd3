#include "collector/agent/artifacts.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "collector/agent/json_tree.h"
#include "collector/platform/lock.h"
#include "collector/platform/log.h"
#include "collector/record/text.h"

#define DRAFTS ".partial"

struct artifacts {
	char *path;
	int fd;
	uint64_t quota;

	pthread_mutex_t drafts_lock;
	uint64_t draft_count, drafts_begun;

	pthread_mutex_t lock;
	uint64_t last_unix_ms;
	_Atomic uint64_t evicted;
};

static bool is_summary(const char *name)
{
	return artifact_name_ending(name) &&
	       strcmp(artifact_name_ending(name), SUMMARY_ENDING) == 0;
}

static bool regular_size(int directory, const char *name, uint64_t *size)
{
	struct stat status;
	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return false;
	*size = (uint64_t)status.st_size;
	return true;
}

static bool name_artifact(const char *name, struct artifact *artifact)
{
	const char *ending = artifact_name_ending(name);
	if (!ending || is_summary(name))
		return false;
	*artifact = (struct artifact){ 0 };
	snprintf(artifact->name, sizeof(artifact->name), "%.*s", ARTIFACT_NAME_SIZE - 1, name);
	snprintf(artifact->summary, sizeof(artifact->summary), "%.*s" SUMMARY_ENDING,
		 (int)(ending - name), name);
	return true;
}

static void close_directory(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

static DIR *open_directory(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? NULL : must(fdopendir(fd));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct artifact *)a)->name, ((const struct artifact *)b)->name);
}

struct artifact_list artifacts_list(struct artifacts *artifacts)
{
	struct artifact_list list = { 0 };
	scoped(close_directory) DIR *directory = open_directory(artifacts->fd, ".");
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		struct artifact artifact;
		if (!name_artifact(entry->d_name, &artifact) ||
		    !regular_size(artifacts->fd, artifact.name, &artifact.size))
			continue;
		regular_size(artifacts->fd, artifact.summary, &artifact.summary_size);
		*array_add(&list) = artifact;
	}
	array_sort(&list, compare_names);
	return list;
}

static void remove_drafts(struct artifacts *artifacts)
{
	scoped(close_directory) DIR *directory = open_directory(artifacts->fd, DRAFTS);
	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		unlinkat(dirfd(directory), entry->d_name, 0);
	unlinkat(artifacts->fd, DRAFTS, AT_REMOVEDIR);
}

static void remove_lone_summaries(struct artifacts *artifacts)
{
	struct artifact_list list = artifacts_list(artifacts);
	scoped_json json_t *in_use = must(json_object());
	array_for_each(artifact, &list)
		json_object_set_new(in_use, artifact->summary, json_true());
	array_deinit(&list);
	scoped(close_directory) DIR *directory = open_directory(artifacts->fd, ".");
	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (is_summary(entry->d_name) && !json_object_get(in_use, entry->d_name))
			unlinkat(artifacts->fd, entry->d_name, 0);
}

static void make_directories(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = 0;
		mkdir(path, 0755);
		*slash = '/';
	}
	mkdir(path, 0700);
}

struct error *artifacts_open(const char *directory, uint64_t quota, struct artifacts **out)
{
	scoped_free char *path = must_strdup(directory);
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = 0;
	make_directories(path);
	scoped_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_from_errno(errno, "opening the output directory %s", path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_new("another agent is using the output directory %s", path);
	*out = must_new(struct artifacts);
	**out = (struct artifacts){ .path = take_ptr(&path), .fd = take_fd(&fd), .quota = quota };
	remove_drafts(*out);
	remove_lone_summaries(*out);
	return NULL;
}

void artifacts_close(struct artifacts *artifacts)
{
	if (!artifacts)
		return;
	close(artifacts->fd);
	free(artifacts->path);
	free(artifacts);
}

struct error *artifacts_begin_draft(struct artifacts *artifacts, char **path)
{
	SCOPED_LOCK(&artifacts->drafts_lock);
	if (mkdirat(artifacts->fd, DRAFTS, 0700) < 0 && errno != EEXIST)
		return error_from_errno(errno, "writing to %s", artifacts->path);
	artifacts->draft_count++;
	*path = must_format("%s/" DRAFTS "/%" PRIu64, artifacts->path, ++artifacts->drafts_begun);
	return NULL;
}

void artifacts_end_draft(struct artifacts *artifacts, char *path)
{
	if (!path)
		return;
	unlink(path);
	free(path);
	SCOPED_LOCK(&artifacts->drafts_lock);
	if (--artifacts->draft_count == 0)
		remove_drafts(artifacts);
}

struct error *artifacts_remove(struct artifacts *artifacts, const char *name)
{
	struct artifact artifact;
	if (!name_artifact(name, &artifact))
		return error_from_errno(ENOENT, "removing %s", name);
	if (unlinkat(artifacts->fd, artifact.name, 0) < 0)
		return error_from_errno(errno, "removing %s", name);
	unlinkat(artifacts->fd, artifact.summary, 0);
	return NULL;
}

static struct error *make_room(struct artifacts *artifacts, uint64_t size)
{
	if (size > artifacts->quota)
		return error_new("its %s are more than output.max_size, %s", text_size(size).text,
				 text_size(artifacts->quota).text);
	struct artifact_list list = artifacts_list(artifacts);
	array_for_each(artifact, &list)
		size += artifact->size + artifact->summary_size;
	for (size_t i = 0; i < list.count && size > artifacts->quota; i++) {
		log_info("removing %s to stay within output.max_size", list.items[i].name);
		error_free(artifacts_remove(artifacts, list.items[i].name));
		size -= list.items[i].size + list.items[i].summary_size;
		artifacts->evicted++;
	}
	array_deinit(&list);
	return NULL;
}

// No two artifacts have the same time, so names are unique and sort by age.
static bool choose_name(struct artifacts *artifacts, const char *label, const char *ending,
			struct artifact *artifact)
{
	artifacts->last_unix_ms = max_u64(clock_unix_ns() / NS_PER_MS, artifacts->last_unix_ms + 1);
	time_t seconds = (time_t)(artifacts->last_unix_ms / 1000);
	struct tm parts;
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &parts));
	scoped_free char *name = must_format(
		"%s.%03uZ_%s%s", stamp, (unsigned)(artifacts->last_unix_ms % 1000), label, ending);
	return name_artifact(name, artifact);
}

// After a power cut a name must not stand for half a file.
static struct error *seal(const char *path, uint64_t *size)
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fchmod(fd, 0600) < 0 || fdatasync(fd) < 0 || fstat(fd, &status) < 0)
		return error_from_errno(errno, "finishing the file");
	*size = (uint64_t)status.st_size;
	return NULL;
}

static struct error *move_into_sight(struct artifacts *artifacts, const char *draft,
				     const char *summary_draft, const json_t *summary,
				     struct artifact *artifact)
{
	scoped_free char *text =
		must(json_dumps(summary, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
	scoped_fd int fd = open(summary_draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
		return error_from_errno(errno, "writing the summary");
	TRY(seal(summary_draft, &artifact->summary_size));
	TRY(make_room(artifacts, artifact->size + artifact->summary_size));
	if (renameat(AT_FDCWD, summary_draft, artifacts->fd, artifact->summary) == 0 &&
	    renameat(AT_FDCWD, draft, artifacts->fd, artifact->name) == 0)
		return NULL;
	struct error *err = error_from_errno(errno, "moving the file into place");
	unlinkat(artifacts->fd, artifact->summary, 0);
	return err;
}

struct error *artifacts_publish(struct artifacts *artifacts, const char *draft, const char *label,
				const char *ending, json_t *summary, struct artifact *out)
{
	uint64_t size = 0;
	TRY(seal(draft, &size));
	SCOPED_LOCK(&artifacts->lock);
	if (!choose_name(artifacts, label, ending, out))
		return error_new("'%s%s' cannot name a file", label, ending);
	out->size = size;
	json_object_set_new(summary, "artifact", json_string(out->name));
	json_object_set_new(summary, "size", json_integer((json_int_t)size));
	scoped_free char *summary_draft = must_format("%s" SUMMARY_ENDING, draft);
	struct error *err = move_into_sight(artifacts, draft, summary_draft, summary, out);
	unlink(summary_draft);
	return err;
}

struct error *artifacts_open_file(struct artifacts *artifacts, const char *name, int *fd)
{
	uint64_t size;
	if (!artifact_name_ending(name) || !regular_size(artifacts->fd, name, &size))
		return error_from_errno(ENOENT, "opening %s", name);
	*fd = openat(artifacts->fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	return *fd < 0 ? error_from_errno(errno, "opening %s", name) : NULL;
}

uint64_t artifacts_evicted(struct artifacts *artifacts)
{
	return artifacts->evicted;
}
