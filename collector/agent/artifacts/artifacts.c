#include "collector/agent/artifacts/artifacts.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/http/json_tree.h"
#include "collector/platform/worker.h"

#define DRAFTS ".partial"
#define MAX_RETRY_DELAY_NS (30 * NS_PER_S)
// A failure to save is reported this long: only another try would show whether it still holds.
#define REMEMBER_FAILURE_NS (600 * NS_PER_S)

struct artifacts {
	char *path;
	int fd; // Keeps its number when the directory is replaced.
	_Atomic uint64_t quota;

	pthread_mutex_t drafts_lock;
	uint64_t draft_count, drafts_begun;

	pthread_mutex_t lock;
	uint64_t last_unix_ms;
	_Atomic uint64_t evicted;

	pthread_mutex_t failure_lock;
	unsigned failures; // In a row.
	int unexplained; // The errno of the last, unless a look at the directory showed its cause.
	uint64_t failed_ns, retry_ns;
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

ORDER(compare_names, struct artifact, strcmp(a->name, b->name));

static struct artifact_list list_files(struct artifacts *artifacts)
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
	struct artifact_list list = list_files(artifacts);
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

static struct error *open_and_lock(const char *path, int *out)
{
	scoped_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_from_errno(errno, "opening the output directory %s", path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		struct error *err =
			error_new("another agent is using the output directory %s", path);
		err->code = EBUSY;
		return err;
	}
	*out = take_fd(&fd);
	return NULL;
}

// Takes up the directory that is at the path now, if that is another. With `drafts_lock`.
static struct error *follow_path(struct artifacts *artifacts, bool create)
{
	struct stat named, held;
	if (stat(artifacts->path, &named) == 0 && fstat(artifacts->fd, &held) == 0 &&
	    named.st_dev == held.st_dev && named.st_ino == held.st_ino)
		return NULL;
	scoped_free char *path = must_strdup(artifacts->path);
	if (create)
		make_directories(path);
	scoped_fd int fd = -1;
	TRY(open_and_lock(path, &fd));
	if (dup3(fd, artifacts->fd, O_CLOEXEC) < 0)
		return error_from_errno(errno, "opening the output directory %s", path);
	log_warning("the output directory %s was removed or replaced; files go to the new one",
		    path);
	remove_drafts(artifacts);
	return NULL;
}

// Returns an errno. It creates no directory: whoever removed it may be about to put one there.
static int look_at_path(struct artifacts *artifacts)
{
	SCOPED_LOCK(&artifacts->drafts_lock);
	struct error *err = follow_path(artifacts, false);
	int code = err ? err->code : 0;
	error_free(err);
	return code;
}

struct artifact_list artifacts_list(struct artifacts *artifacts)
{
	return look_at_path(artifacts) ? (struct artifact_list){ 0 } : list_files(artifacts);
}

struct error *artifacts_open(const char *directory, uint64_t quota, struct artifacts **out)
{
	scoped_free char *path = must_strdup(directory);
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = 0;
	make_directories(path);
	int fd = -1;
	TRY(open_and_lock(path, &fd));
	*out = must_new(struct artifacts);
	**out = (struct artifacts){ .path = take_ptr(&path), .fd = fd, .quota = quota };
	remove_drafts(*out);
	remove_lone_summaries(*out);
	return NULL;
}

void artifacts_close(struct artifacts *artifacts)
{
	if (!artifacts)
		return;
	close(artifacts->fd);
	free_all(artifacts->path, artifacts);
}

void artifacts_set_quota(struct artifacts *artifacts, uint64_t quota)
{
	artifacts->quota = quota;
}

static void evict(struct artifacts *artifacts, const struct artifact *artifact, const char *why)
{
	log_info("removing %s %s", artifact->name, why);
	struct error *err = artifacts_remove(artifacts, artifact->name);
	artifacts->evicted += !err;
	error_free(err);
}

// If the errno says that the volume is full, removes the oldest file. True if it did.
static bool gave_way(struct artifacts *artifacts, int code)
{
	if (code != ENOSPC && code != EDQUOT)
		return false;
	struct artifact_list list = list_files(artifacts);
	uint64_t size;
	if (list.count)
		evict(artifacts, &list.items[0], "since its volume is full");
	bool removed = list.count && !regular_size(artifacts->fd, list.items[0].name, &size);
	array_deinit(&list);
	errno = code;
	return removed;
}

bool artifacts_make_room(struct artifacts *artifacts)
{
	return gave_way(artifacts, ENOSPC);
}

struct error *artifacts_check_size(struct artifacts *artifacts, uint64_t size)
{
	struct statvfs volume;
	if (fstatvfs(artifacts->fd, &volume) < 0 || !volume.f_blocks)
		return NULL;
	uint64_t room = (uint64_t)volume.f_bfree * volume.f_frsize;
	struct artifact_list list =
		size > room ? list_files(artifacts) : (struct artifact_list){ 0 };
	array_for_each(artifact, &list)
		room += artifact->size + artifact->summary_size;
	array_deinit(&list);
	return size <= room ? NULL
			    : error_from_errno(ENOSPC, "writing %s to %s, which can hold %s",
					       text_size(size).text, artifacts->path,
					       text_size(room).text);
}

// The errno with which any file is bound to fail, or 0.
static int volume_obstacle(struct artifacts *artifacts)
{
	struct statvfs volume;
	if (fstatvfs(artifacts->fd, &volume) < 0)
		return errno;
	if (volume.f_flag & ST_RDONLY)
		return EROFS;
	if ((volume.f_bfree || !volume.f_blocks) && (volume.f_ffree || !volume.f_files))
		return 0;
	struct artifact_list list = list_files(artifacts);
	bool can_give_way = list.count;
	array_deinit(&list);
	return can_give_way ? 0 : ENOSPC;
}

static int obstacle(struct artifacts *artifacts)
{
	int code = look_at_path(artifacts);
	return code == ENOENT ? 0 : code ?: volume_obstacle(artifacts);
}

void artifacts_note_outcome(struct artifacts *artifacts, const struct error *failure)
{
	int unexplained = failure && !obstacle(artifacts) ? failure->code ?: EIO : 0;
	SCOPED_LOCK(&artifacts->failure_lock);
	artifacts->unexplained = unexplained;
	artifacts->failures = failure ? artifacts->failures + 1 : 0;
	artifacts->failed_ns = clock_now_ns();
	artifacts->retry_ns = failure ? artifacts->failed_ns + retry_delay_ns(artifacts->failures,
									      MAX_RETRY_DELAY_NS)
				      : 0;
}

uint64_t artifacts_retry_ns(struct artifacts *artifacts)
{
	SCOPED_LOCK(&artifacts->failure_lock);
	return artifacts->retry_ns;
}

int artifacts_trouble(struct artifacts *artifacts)
{
	int code = obstacle(artifacts);
	SCOPED_LOCK(&artifacts->failure_lock);
	bool recent = clock_now_ns() < artifacts->failed_ns + REMEMBER_FAILURE_NS;
	return code ?: recent ? artifacts->unexplained : 0;
}

struct error *artifacts_begin_draft(struct artifacts *artifacts, char **path)
{
	SCOPED_LOCK(&artifacts->drafts_lock);
	TRY(follow_path(artifacts, true));
	int code = volume_obstacle(artifacts);
	while (!code && mkdirat(artifacts->fd, DRAFTS, 0700) < 0 && errno != EEXIST)
		code = gave_way(artifacts, errno) ? 0 : errno;
	if (code)
		return error_from_errno(code, "writing to %s", artifacts->path);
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

static struct error *fit_quota(struct artifacts *artifacts, uint64_t size)
{
	uint64_t quota = artifacts->quota;
	if (size > quota) {
		struct error *err = error_new("its %s are more than output.max_size, %s",
					      text_size(size).text, text_size(quota).text);
		err->code = EFBIG;
		return err;
	}
	struct artifact_list list = list_files(artifacts);
	array_for_each(artifact, &list)
		size += artifact->size + artifact->summary_size;
	for (size_t i = 0; i < list.count && size > quota; i++) {
		evict(artifacts, &list.items[i], "to stay within output.max_size");
		size -= list.items[i].size + list.items[i].summary_size;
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
				     const char *summary_draft, const char *text,
				     struct artifact *artifact)
{
	scoped_fd int fd = open(summary_draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
		return error_from_errno(errno, "writing the summary");
	TRY(seal(summary_draft, &artifact->summary_size));
	TRY(fit_quota(artifacts, artifact->size + artifact->summary_size));
	if (renameat(AT_FDCWD, summary_draft, artifacts->fd, artifact->summary) == 0 &&
	    renameat(AT_FDCWD, draft, artifacts->fd, artifact->name) == 0)
		return NULL;
	struct error *err = error_from_errno(errno, "moving the file into place");
	unlinkat(artifacts->fd, artifact->summary, 0);
	return err;
}

struct error *artifacts_publish(struct artifacts *artifacts, const char *draft, const char *label,
				const char *ending, struct json *summary, struct artifact *out)
{
	uint64_t size = 0;
	TRY(seal(draft, &size));
	SCOPED_LOCK(&artifacts->lock);
	if (!choose_name(artifacts, label, ending, out))
		return error_new("'%s%s' cannot name a file", label, ending);
	out->size = size;
	json_put_text(summary, "artifact", out->name);
	json_put_number(summary, "size", size);
	json_close(summary, "}");
	scoped_free char *summary_draft = must_format("%s" SUMMARY_ENDING, draft);
	for (;;) {
		struct error *err = move_into_sight(artifacts, draft, summary_draft,
						    buffer_text(summary->out), out);
		unlink(summary_draft);
		if (!err || !gave_way(artifacts, err->code))
			return err;
		error_free(err);
	}
}

struct error *artifacts_open_file(struct artifacts *artifacts, const char *name, int *fd)
{
	uint64_t size;
	if (!artifact_name_ending(name) || look_at_path(artifacts) ||
	    !regular_size(artifacts->fd, name, &size))
		return error_from_errno(ENOENT, "opening %s", name);
	*fd = openat(artifacts->fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	return *fd < 0 ? error_from_errno(errno, "opening %s", name) : NULL;
}

uint64_t artifacts_evicted(struct artifacts *artifacts)
{
	return artifacts->evicted;
}
