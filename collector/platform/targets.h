// Which processes are being recorded, as that changes. The kernel and .NET sources tell each other
// what they learn through it. Any thread may use it.
#pragma once

#include "collector/record/config.h"
#include "nettrace/base/error.h"

struct targets;

enum target_change {
	TARGET_ADDED, // A new process, or one that has come to match.
	TARGET_EXECUTED,
	TARGET_MAY_BE_DOTNET, // A sign of a starting runtime: look for its socket now.
	TARGET_IS_DOTNET,
	TARGET_REMOVED,
};

// Called on the announcing thread, so it must be quick, and must not announce.
typedef void targets_listener(void *context, uint32_t pid, enum target_change change);

// Refuses a pid, name or cgroup that does not exist. `launched_pid` is the launched command, still
// held before its exec, or 0. The spec must outlive the set.
struct error *targets_create(const struct target_spec *spec, uint32_t launched_pid,
			     struct targets **out);
void targets_destroy(struct targets *targets); // Accepts NULL.

bool targets_contains(struct targets *targets, uint32_t pid);
bool targets_is_excluded(struct targets *targets, uint32_t pid);
// The pids at this moment, to be freed with free().
uint32_t *targets_list(struct targets *targets, size_t *count);
// Whether all targets are gone and no more can come, so that the recording should end.
bool targets_exhausted(struct targets *targets);

void targets_listen(struct targets *targets, targets_listener *listener, void *context);
void targets_unlisten(struct targets *targets, void *context);
// Updates the set and tells the listeners.
void targets_announce(struct targets *targets, uint32_t pid, enum target_change change);
// Finds in /proc what no source has announced. The recorder calls it at each tick; it decides
// itself how often a real look is due.
void targets_poll(struct targets *targets);
// For a recording of months: while a source announces changes, real looks are seconds apart.
void targets_relax(struct targets *targets);
// Whether a source tells of every new target, so that a poll each second is enough.
bool targets_are_announced(const struct targets *targets);
// Takes a process out of the recording for the rest of its life, as when its pod has opted out.
void targets_exclude(struct targets *targets, uint32_t pid);
// Says that a source announces forks and exits as they happen, so that looks can be rare.
void targets_rely_on_announcements(struct targets *targets);
// Of the recorded cgroup, as of the last look. One that is made again has a new id; 0 is none.
uint64_t targets_cgroup_id(const struct targets *targets);
bool targets_cgroup_is_gone(const struct targets *targets);
// The launched command, or 0.
uint32_t targets_launched_pid(const struct targets *targets);
// Whether TARGET_IS_DOTNET was announced since the process last ran exec.
bool targets_is_dotnet(struct targets *targets, uint32_t pid);
