// The targets that have been reported, and the functions that report them: each change becomes a
// record for the merger and the stack stage, and an announcement. In time order, on one thread.
#pragma once

#include "bpf/target_table.h"
#include "collector/platform/stillness.h"
#include "collector/source/kernel/pace.h"

struct stack_stage;

// Executable memory that is backed by a file, and so can be unloaded.
struct tracked_module {
	uint64_t start, end, inode;
	char *path;
	bool seen; // In the look at /proc that is going on.
};

struct tracked {
	uint32_t pid;
	bool nested; // In a PID namespace below ours.
	bool hinted; // A sign of .NET was announced.
	bool stale; // Events were missed, or none come: only /proc knows its state.
	bool unanswered; // Its command line or its mappings could not be read in time.
	bool details_due; // It has run exec, and /proc must tell the arguments.
	bool modules_changed;
	bool unnamed; // It ran /proc/self/exe, so the kernel calls it "exe" until it names itself.
	uint64_t library_bytes, image_hash; // At the last look; the hash is 0 after an exec.
	struct stillness stillness; // Between routine looks.
	struct map threads; // To a hash of the name.
	ARRAY(struct tracked_module) modules;
	struct map reported; // While stale: the start of each mapping, to a hash of the rest.
};

struct lifecycle_table {
	const struct source_context *context;
	struct kernel_input in;
	struct stack_stage *stage;
	struct target_table *marks;
	struct map processes;
	struct buffer payload;
	uint32_t held_pid; // The launched command, until its exec.
	bool has_bpf;
	bool has_events; // Else every process is stale.
	bool fed; // A mapping went to the stack stage; for the owner to reset.
};

void lifecycle_table_deinit(struct lifecycle_table *table);
void lifecycle_emit(struct lifecycle_table *table, enum record_kind kind, uint64_t time_ns,
		    uint32_t pid, uint32_t tid, const void *fields);

// Begins to track a process, in place of any that had its pid. NULL if it is excluded.
struct tracked *lifecycle_track(struct lifecycle_table *table, uint32_t pid);
// Tells of a process. The container id follows from the cgroup.
void lifecycle_describe(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
			struct process_info info);
void lifecycle_inherit(struct tracked *child, const struct tracked *parent);
// Its other threads and its modules are gone.
void lifecycle_exec(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		    struct process_info info);
// These two free the process. It has exited, or lives on as no target.
void lifecycle_exit(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns);
void lifecycle_release(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns);

// RECORD_THREAD_START or RECORD_THREAD_NAME. The second is left out if it says nothing new.
void lifecycle_thread(struct lifecycle_table *table, struct tracked *process, enum record_kind kind,
		      uint64_t time_ns, uint32_t tid, struct thread_info info);
void lifecycle_thread_exit(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
			   uint32_t tid);

// Modules of other files that lay there are unloaded first.
void lifecycle_map(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		   const struct mapping_info *mapping);
// The last module takes its index.
void lifecycle_unload(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		      size_t index);
