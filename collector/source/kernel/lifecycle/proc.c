#include "collector/source/kernel/lifecycle/proc.h"

#include <xxhash.h>

#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/proxy.h"

#define USER_END (UINT64_C(1) << 63) // [vsyscall] lies above.

struct look {
	struct lifecycle_table *table;
	struct tracked *process;
	uint64_t time_ns;
	bool reports_new;
};

static void visit_mapping(void *context, const struct procfs_mapping *mapping)
{
	struct look *look = context;
	struct tracked *process = look->process;
	// A module whose code is being patched is not executable for a moment.
	if (mapping->inode)
		array_for_each(module, &process->modules)
			if (module->start < mapping->end && mapping->start < module->end &&
			    (module->inode == mapping->inode ||
			     !strcmp(module->path, mapping->path)))
				module->seen = true;
	if (!look->reports_new || !mapping->executable || mapping->start >= USER_END)
		return;
	if (process->stale) {
		uint64_t rest[] = { mapping->end, mapping->file_offset, mapping->inode };
		void *hash = MAP_VALUE(XXH3_64bits(rest, sizeof(rest)) | 1);
		if (map_get(&process->reported, mapping->start) == hash)
			return;
		must_put(&process->reported, mapping->start, hash);
	}
	struct mapping_info info = procfs_mapping_info(mapping);
	lifecycle_map(look->table, process, look->time_ns, &info);
}

// Once the first thread has exited, only the others show the memory.
static uint32_t reader_of(const struct tracked *process)
{
	const struct map_slot *any = map_next(&process->threads, NULL);
	return !any || map_get(&process->threads, process->pid) ? process->pid : (uint32_t)any->key;
}

static void compare_mappings(struct look *look)
{
	struct tracked *process = look->process;
	array_for_each(module, &process->modules)
		module->seen = false;
	// The list ends early, with no error, if the process exits meanwhile.
	struct task_status after;
	uint32_t reader = reader_of(process);
	if (!procfs_mappings(reader, visit_mapping, look) || !procfs_status(reader, &after) ||
	    !after.library_bytes)
		return;
	for (size_t i = process->modules.count; i-- > 0;)
		if (!process->modules.items[i].seen)
			lifecycle_unload(look->table, process, look->time_ns, i);
	process->modules_changed = false;
}

static void report_thread(const struct look *look, uint32_t tid, enum record_kind kind)
{
	struct tracked *process = look->process;
	struct task_status status = { .local_id = tid };
	scoped_buffer struct buffer name = { 0 };
	if (!procfs_thread_name(process->pid, tid, &name) ||
	    (process->nested && !procfs_status(tid, &status)))
		return;
	lifecycle_thread(
		look->table, process, kind, look->time_ns, tid,
		(struct thread_info){ .name = buffer_span(&name), .local_tid = status.local_id });
}

static void compare_threads(const struct look *look, enum record_kind kind_of_new)
{
	struct tracked *process = look->process;
	struct id_list tids = { 0 };
	if (!procfs_threads(process->pid, &tids))
		return;
	struct map listed = { 0 };
	array_for_each(tid, &tids) {
		must_put(&listed, *tid, MAP_VALUE(1));
		report_thread(look, *tid,
			      map_get(&process->threads, *tid) ? RECORD_THREAD_NAME : kind_of_new);
	}
	tids.count = 0;
	map_for_each(slot, &process->threads)
		if (!map_get(&listed, slot->key))
			*array_add(&tids) = (uint32_t)slot->key;
	array_for_each(tid, &tids)
		lifecycle_thread_exit(look->table, process, look->time_ns, *tid);
	array_deinit(&tids);
	map_deinit(&listed);
}

// Changes with an exec, since the kernel then places the stack anew, unless that is turned off.
static uint64_t image_hash(const struct process_stat *stat)
{
	return stat->stack_start ? stat->stack_start ^ stat->code_start * 31 : 0;
}

// What a process's memory did not answer is asked again, as if events had been missed.
static void note_timeouts(struct tracked *process, uint64_t timeouts_before)
{
	if (file_proxy_timeouts() != timeouts_before)
		process->unanswered = process->stale = process->modules_changed = true;
}

static void describe(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		     struct process_info info)
{
	struct task_status status;
	scoped_free char *command_line = procfs_command_line(process->pid);
	scoped_free char *cgroup = cgroup_of_process(process->pid);
	if (procfs_status(process->pid, &status)) {
		info.local_pid = status.local_id;
		process->library_bytes = status.library_bytes;
	}
	info.command_line = span_of(command_line);
	info.cgroup = span_of(cgroup);
	if (info.reason == PROCESS_EXECUTED)
		lifecycle_exec(table, process, time_ns, info);
	else
		lifecycle_describe(table, process, time_ns, info);
}

void lifecycle_read_details(struct lifecycle_table *table, struct tracked *process,
			    uint64_t time_ns)
{
	describe(table, process, time_ns, (struct process_info){ .reason = PROCESS_UPDATED });
}

bool lifecycle_adopt(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		     enum process_reason reason)
{
	struct process_stat stat;
	if (!procfs_stat(process->pid, &stat) || stat.dead)
		return false;
	uint64_t start_ns = procfs_start_ns(stat.start_ticks), timeouts = file_proxy_timeouts();
	describe(table, process, time_ns,
		 (struct process_info){ .reason = reason,
					.start_ns = reason == PROCESS_FORKED ? time_ns : start_ns,
					.parent_pid = stat.parent_pid,
					.name = span_of(stat.name) });
	process->image_hash = image_hash(&stat);
	struct look look = { table, process, time_ns, .reports_new = true };
	compare_threads(&look, RECORD_THREAD_NAME);
	if (!stat.kernel_thread)
		compare_mappings(&look);
	note_timeouts(process, timeouts);
	return true;
}

// Returns false if nothing is left to do, or the process is gone.
static bool catch_up(struct look *look)
{
	struct tracked *process = look->process;
	struct process_stat stat;
	errno = 0;
	if (!procfs_stat(process->pid, &stat) || stat.dead) {
		if (errno != EMFILE && errno != ENFILE && errno != ENOMEM)
			lifecycle_exit(look->table, process, look->time_ns);
		return false;
	}
	if (process->image_hash && image_hash(&stat) && image_hash(&stat) != process->image_hash) {
		lifecycle_adopt(look->table, process, look->time_ns, PROCESS_EXECUTED);
		return false;
	}
	compare_threads(look, RECORD_THREAD_START);
	return true;
}

void lifecycle_look(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns)
{
	struct look look = { table, process, time_ns, .reports_new = process->stale };
	if (process->stale && !catch_up(&look))
		return;
	if (!process->stale && !process->modules_changed &&
	    stillness_holds(&process->stillness, process->pid))
		return;
	uint64_t timeouts = file_proxy_timeouts();
	if (process->unanswered) {
		scoped_free char *command_line = procfs_command_line(process->pid);
		if (file_proxy_timeouts() != timeouts)
			return;
		process->unanswered = false;
		lifecycle_read_details(table, process, time_ns);
	}
	// Reading the mappings is slow and takes the mmap lock; their total size is cheap.
	struct task_status status;
	if ((process->stale || process->modules.count) &&
	    procfs_status(reader_of(process), &status) &&
	    (status.library_bytes != process->library_bytes || process->modules_changed)) {
		process->library_bytes = status.library_bytes;
		compare_mappings(&look);
	}
	note_timeouts(process, timeouts);
	if (table->has_events && !process->unanswered) {
		process->stale = false;
		map_deinit(&process->reported);
	}
}
