#include "collector/platform/targets.h"

#include <signal.h>
#include <sys/stat.h>

#include "collector/base/lock.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/process_name.h"

#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define RARE_LOOK_INTERVAL_NS NS_PER_S
#define LONGEST_LOOK_INTERVAL_NS (5 * NS_PER_S)
// A look is a scan of /proc. They are spaced to take at most one part in this many of a core.
#define LOOK_SHARE 400

enum standing {
	STANDING_TARGET,
	STANDING_EXCLUDED,
	STANDING_REMOVED, // Kept while /proc may still show it, so that a look does not add it.
};

struct member {
	enum standing standing;
	bool dotnet;
	uint64_t identity; // 0 until a look has seen it.
	uint64_t changed_ns;
};

struct listener {
	targets_listener *call;
	void *context;
};

struct targets {
	const struct target_spec *spec;
	uint32_t launched_pid;
	bool relaxed;
	_Atomic bool announced, cgroup_gone;
	_Atomic uint64_t cgroup_id, next_look_ns;

	// Held across an announcement, so that listeners hear changes in the order of the set.
	pthread_mutex_t announcing;
	ARRAY(struct listener) listeners;

	pthread_mutex_t lock; // Of what follows. Listeners may take it.
	struct map members;
	size_t count;
	bool had_any;
};

static void set_standing(struct targets *targets, struct member *member, enum standing standing)
{
	targets->count += (standing == STANDING_TARGET) - (member->standing == STANDING_TARGET);
	targets->had_any |= standing == STANDING_TARGET;
	member->standing = standing;
	member->changed_ns = clock_now_ns();
}

static struct member *member_of(struct targets *targets, uint32_t pid)
{
	return map_get_or_make(&targets->members, pid, struct member, .standing = STANDING_REMOVED);
}

// Returns whether the listeners must be told.
static bool apply(struct targets *targets, uint32_t pid, enum target_change change)
{
	struct member *member = map_get(&targets->members, pid);
	bool present = member && member->standing == STANDING_TARGET;
	if (change == TARGET_ADDED) {
		if (present || (member && member->standing == STANDING_EXCLUDED &&
				member->identity == procfs_identity(pid)))
			return false;
		member = member_of(targets, pid);
		member->dotnet = false;
		member->identity = 0;
		set_standing(targets, member, STANDING_TARGET);
		return true;
	}
	if (present && change == TARGET_REMOVED)
		set_standing(targets, member, STANDING_REMOVED);
	else if (present && change != TARGET_MAY_BE_DOTNET)
		member->dotnet = change == TARGET_IS_DOTNET;
	return present;
}

static void tell_listeners(struct targets *targets, uint32_t pid, enum target_change change)
{
	array_for_each(listener, &targets->listeners)
		listener->call(listener->context, pid, change);
}

void targets_announce(struct targets *targets, uint32_t pid, enum target_change change)
{
	pthread_mutex_lock(&targets->announcing);
	pthread_mutex_lock(&targets->lock);
	bool changed = apply(targets, pid, change);
	pthread_mutex_unlock(&targets->lock);
	if (changed)
		tell_listeners(targets, pid, change);
	pthread_mutex_unlock(&targets->announcing);
}

void targets_exclude(struct targets *targets, uint32_t pid)
{
	uint64_t identity = procfs_identity(pid);
	pthread_mutex_lock(&targets->announcing);
	pthread_mutex_lock(&targets->lock);
	struct member *member = member_of(targets, pid);
	bool changed = member->standing == STANDING_TARGET;
	member->identity = identity;
	set_standing(targets, member, STANDING_EXCLUDED);
	pthread_mutex_unlock(&targets->lock);
	if (changed)
		tell_listeners(targets, pid, TARGET_REMOVED);
	pthread_mutex_unlock(&targets->announcing);
}

static struct member look_up(struct targets *targets, uint32_t pid)
{
	SCOPED_LOCK(&targets->lock);
	const struct member *member = map_get(&targets->members, pid);
	return member ? *member : (struct member){ .standing = STANDING_REMOVED };
}

bool targets_contains(struct targets *targets, uint32_t pid)
{
	return look_up(targets, pid).standing == STANDING_TARGET;
}

bool targets_is_excluded(struct targets *targets, uint32_t pid)
{
	return look_up(targets, pid).standing == STANDING_EXCLUDED;
}

bool targets_is_dotnet(struct targets *targets, uint32_t pid)
{
	struct member member = look_up(targets, pid);
	return member.standing == STANDING_TARGET && member.dotnet;
}

static struct id_list list_members(struct targets *targets, bool only_targets)
{
	struct id_list pids = { 0 };
	SCOPED_LOCK(&targets->lock);
	map_for_each(slot, &targets->members)
		if (!only_targets || ((struct member *)slot->value)->standing == STANDING_TARGET)
			*array_add(&pids) = (uint32_t)slot->key;
	return pids;
}

ORDER(compare_pids, uint32_t, COMPARE(*a, *b));

uint32_t *targets_list(struct targets *targets, size_t *count)
{
	struct id_list pids = list_members(targets, true);
	array_sort(&pids, compare_pids);
	*count = pids.count;
	return pids.items ?: must_new(uint32_t);
}

bool targets_exhausted(struct targets *targets)
{
	const struct target_spec *spec = targets->spec;
	bool chosen = spec->pids.count || spec->name || targets->launched_pid;
	if (spec->all || (spec->cgroup && !targets->cgroup_gone) ||
	    (spec->port_path && !spec->port_connect && !chosen && !spec->cgroup))
		return false;
	SCOPED_LOCK(&targets->lock);
	return !targets->count && (targets->had_any || spec->cgroup);
}

void targets_listen(struct targets *targets, targets_listener *listener, void *context)
{
	SCOPED_LOCK(&targets->announcing);
	*array_add(&targets->listeners) = (struct listener){ listener, context };
}

void targets_unlisten(struct targets *targets, void *context)
{
	SCOPED_LOCK(&targets->announcing);
	array_keep(listener, &targets->listeners, listener->context != context);
}

// Whether the pid still means the process that it meant.
static bool still_lives(struct targets *targets, uint32_t pid, struct member *member)
{
	// With many targets, reading each one's stat would be most of an idle collector's work.
	if (targets->announced && (targets->spec->all || targets->spec->cgroup))
		return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
	errno = 0;
	uint64_t identity = procfs_identity(pid);
	if (!identity)
		return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
	member->identity = member->identity ?: identity;
	return member->identity == identity;
}

static void check_member(struct targets *targets, uint32_t pid, uint64_t now_ns)
{
	struct member seen = look_up(targets, pid);
	bool lives = still_lives(targets, pid, &seen);
	// One that was removed alive has left the cgroup, and may come back.
	bool expired = seen.standing == STANDING_REMOVED &&
		       now_ns > seen.changed_ns + RARE_LOOK_INTERVAL_NS;

	pthread_mutex_lock(&targets->lock);
	struct member *member = map_get(&targets->members, pid);
	bool unchanged = member && member->changed_ns == seen.changed_ns;
	if (unchanged)
		member->identity = seen.identity;
	if (unchanged && seen.standing != STANDING_TARGET && (!lives || expired))
		free(map_remove(&targets->members, pid));
	pthread_mutex_unlock(&targets->lock);
	if (unchanged && !lives)
		targets_announce(targets, pid, TARGET_REMOVED);
}

static bool matches(struct targets *targets, uint32_t pid, bool in_cgroup)
{
	const struct target_spec *spec = targets->spec;
	bool wanted =
		spec->all || in_cgroup ||
		(spec->name && pid != (uint32_t)getpid() && process_has_name(pid, spec->name));
	struct process_stat stat;
	if ((!wanted && !targets->launched_pid) || !procfs_stat(pid, &stat) || stat.dead)
		return false;
	return wanted || targets_contains(targets, stat.parent_pid);
}

static void add_matches(struct targets *targets, const struct id_list *pids, bool in_cgroup)
{
	array_for_each(pid, pids)
		if (!look_up(targets, *pid).changed_ns && matches(targets, *pid, in_cgroup))
			targets_announce(targets, *pid, TARGET_ADDED);
}

// The children of a launched command and its descendants, without a look at anybody else.
static void list_children(struct targets *targets, struct id_list *children)
{
	scoped_buffer struct buffer file = { 0 };
	struct id_list parents = list_members(targets, true), tids = { 0 };
	array_for_each(parent, &parents) {
		tids.count = 0;
		procfs_threads(*parent, &tids);
		array_for_each(tid, &tids) {
			if (!procfs_read(&file, "/proc/%u/task/%u/children", *parent, *tid))
				continue;
			for (char *at = (char *)buffer_text(&file); *at > '0'; at += *at == ' ')
				*array_add(children) = (uint32_t)strtoul(at, &at, 10);
		}
	}
	array_deinit(&parents);
	array_deinit(&tids);
}

static void find_new(struct targets *targets)
{
	const struct target_spec *spec = targets->spec;
	struct id_list pids = { 0 };
	if (spec->cgroup) {
		struct stat directory;
		if (stat(spec->cgroup, &directory) == 0)
			targets->cgroup_id = directory.st_ino;
		targets->cgroup_gone = !cgroup_processes(spec->cgroup, &pids);
		add_matches(targets, &pids, true);
		pids.count = 0;
	}
	if (spec->all || spec->name)
		procfs_processes(&pids);
	else if (targets->launched_pid && !targets->announced)
		list_children(targets, &pids);
	add_matches(targets, &pids, false);
	array_deinit(&pids);
}

// Its removal is not announced, nor are the processes of one that takes its place.
static bool cgroup_has_changed(const struct targets *targets)
{
	struct stat directory;
	return targets->spec->cgroup && (stat(targets->spec->cgroup, &directory) < 0 ||
					 directory.st_ino != targets->cgroup_id);
}

bool targets_are_announced(const struct targets *targets)
{
	return targets->announced && !targets->spec->name && !targets->cgroup_gone;
}

void targets_relax(struct targets *targets)
{
	targets->relaxed = true;
}

void targets_poll(struct targets *targets)
{
	uint64_t now_ns = clock_now_ns();
	if (now_ns < targets->next_look_ns &&
	    !(targets->relaxed && targets_are_announced(targets) && cgroup_has_changed(targets)))
		return;
	uint64_t used_ns = clock_thread_cpu_ns();
	struct id_list known = list_members(targets, false);
	array_for_each(pid, &known)
		check_member(targets, *pid, now_ns);
	array_deinit(&known);
	find_new(targets);
	used_ns = clock_thread_cpu_ns() - used_ns;
	uint64_t least_ns = LOOK_INTERVAL_NS;
	if (targets_are_announced(targets))
		least_ns = targets->relaxed ? LONGEST_LOOK_INTERVAL_NS : RARE_LOOK_INTERVAL_NS;
	targets->next_look_ns =
		now_ns + max_u64(least_ns, min_u64(used_ns * LOOK_SHARE, LONGEST_LOOK_INTERVAL_NS));
}

void targets_rely_on_announcements(struct targets *targets)
{
	// What began before the source was listening is found by one more look.
	find_new(targets);
	targets->announced = true;
}

uint64_t targets_cgroup_id(const struct targets *targets)
{
	return targets->cgroup_id;
}

bool targets_cgroup_is_gone(const struct targets *targets)
{
	return targets->cgroup_gone;
}

uint32_t targets_launched_pid(const struct targets *targets)
{
	return targets->launched_pid;
}

static struct error *check_pid(uint32_t pid)
{
	struct task_status status;
	if (!procfs_status(pid, &status))
		return errno == ENOENT || errno == ESRCH
			       ? error_new("there is no process with pid %u", pid)
			       : error_from_errno(errno, "looking at pid %u", pid);
	if (status.pid != pid)
		return error_new("%u is a thread; its process is %u", pid, status.pid);
	if (!procfs_identity(pid))
		return error_new("process %u has exited", pid);
	return NULL;
}

static struct error *add_first(struct targets *targets)
{
	const struct target_spec *spec = targets->spec;
	TRY(procfs_check());
	struct cgroup_identity identity;
	if (spec->cgroup)
		TRY(cgroup_identify(spec->cgroup, &identity));
	find_new(targets);
	if (spec->name && !targets->count)
		return error_new("there is no process named '%s'", spec->name);
	array_for_each(pid, &spec->pids) {
		TRY(check_pid(*pid));
		targets_announce(targets, *pid, TARGET_ADDED);
	}
	if (targets->launched_pid)
		targets_announce(targets, targets->launched_pid, TARGET_ADDED);
	return NULL;
}

struct error *targets_create(const struct target_spec *spec, uint32_t launched_pid,
			     struct targets **out)
{
	struct targets *targets =
		must_make(struct targets, .spec = spec, .launched_pid = launched_pid);
	pthread_mutex_init(&targets->announcing, NULL);
	pthread_mutex_init(&targets->lock, NULL);
	struct error *err = add_first(targets);
	if (err) {
		targets_destroy(targets);
		return err;
	}
	*out = targets;
	return NULL;
}

void targets_destroy(struct targets *targets)
{
	if (!targets)
		return;
	map_deinit_freeing(&targets->members);
	array_deinit(&targets->listeners);
	pthread_mutex_destroy(&targets->announcing);
	pthread_mutex_destroy(&targets->lock);
	free(targets);
}
