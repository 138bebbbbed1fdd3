#include "collector/source/kernel/lifecycle/table.h"

#include <xxhash.h>

#include "collector/platform/cgroup/cgroup.h"
#include "collector/source/kernel/bpf.h"
#include "collector/source/stacks/stage.h"

#define MAX_MODULES 8192 // Beyond this, unloads go unnoticed.

static void clear_image(struct tracked *process)
{
	array_deinit_freeing_member(&process->modules, path);
	map_deinit(&process->reported);
	process->hinted = false;
}

static void tracked_destroy(struct tracked *process)
{
	clear_image(process);
	map_deinit(&process->threads);
	free(process);
}

void lifecycle_table_deinit(struct lifecycle_table *table)
{
	map_for_each(slot, &table->processes)
		tracked_destroy(slot->value);
	map_deinit(&table->processes);
	buffer_deinit(&table->payload);
	merger_close_input(table->in.input);
}

static struct record feed(struct lifecycle_table *table, enum record_kind kind, uint64_t time_ns,
			  uint32_t pid, uint32_t tid, const void *fields)
{
	// A late record is moved up to the watermark and not dropped, since the model needs it.
	time_ns = max_u64(time_ns, table->in.watermark_ns);
	struct record record = builtin_record(kind, time_ns, pid, tid, fields, &table->payload);
	stack_stage_feed(table->stage, &record);
	table->fed |= kind == RECORD_MAPPING;
	return record;
}

void lifecycle_emit(struct lifecycle_table *table, enum record_kind kind, uint64_t time_ns,
		    uint32_t pid, uint32_t tid, const void *fields)
{
	struct record record = feed(table, kind, time_ns, pid, tid, fields);
	merger_push(table->in.input, &record);
}

static void hint_dotnet(struct lifecycle_table *table, struct tracked *process)
{
	if (process->hinted)
		return;
	process->hinted = true;
	marks_add_scheduling(table->marks, process->pid);
	targets_announce(table->context->targets, process->pid, TARGET_MAY_BE_DOTNET);
}

struct tracked *lifecycle_track(struct lifecycle_table *table, uint32_t pid)
{
	struct tracked *process = map_remove(&table->processes, pid);
	if (process)
		tracked_destroy(process);
	targets_announce(table->context->targets, pid, TARGET_ADDED);
	// Not targets_contains: an exited process may have left the set, yet its events count.
	if (targets_is_excluded(table->context->targets, pid)) {
		marks_set(table->marks, pid, 0);
		return NULL;
	}
	// With BPF the programs set the mark, and may already have cleared it again.
	if (!table->has_bpf)
		marks_set(table->marks, pid, kernel_new_marks(table->context->config));
	process = must_new(struct tracked);
	process->pid = pid;
	process->stale = !table->has_events;
	must_put(&table->processes, pid, process);
	return process;
}

void lifecycle_describe(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
			struct process_info info)
{
	scoped_free char *cgroup = must_span_dup(info.cgroup);
	info.container_id = cgroup_container_id(cgroup);
	if (info.local_pid)
		process->nested = info.local_pid != process->pid;
	if (info.name.size)
		process->unnamed = span_equals(info.name, "exe");
	lifecycle_emit(table, RECORD_PROCESS, time_ns, process->pid, process->pid, &info);
}

void lifecycle_inherit(struct tracked *child, const struct tracked *parent)
{
	array_for_each(module, &parent->modules) {
		struct tracked_module *copy = array_add(&child->modules);
		*copy = *module;
		copy->path = must_strdup(module->path);
	}
}

static void end_threads(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
			uint32_t kept_tid)
{
	map_for_each(slot, &process->threads)
		if (slot->key != kept_tid)
			lifecycle_emit(table, RECORD_THREAD_EXIT, time_ns, process->pid,
				       (uint32_t)slot->key, NULL);
	map_clear(&process->threads);
}

void lifecycle_exec(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		    struct process_info info)
{
	end_threads(table, process, time_ns, process->pid);
	clear_image(process);
	process->image_hash = 0;
	lifecycle_describe(table, process, time_ns, info);
	lifecycle_thread(table, process, RECORD_THREAD_NAME, time_ns, process->pid,
			 (struct thread_info){ .name = info.name, .local_tid = info.local_pid });
	targets_announce(table->context->targets, process->pid, TARGET_EXECUTED);
}

static void forget(struct lifecycle_table *table, struct tracked *process)
{
	targets_announce(table->context->targets, process->pid, TARGET_REMOVED);
	tracked_destroy(map_remove(&table->processes, process->pid));
}

void lifecycle_exit(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns)
{
	end_threads(table, process, time_ns, 0);
	lifecycle_emit(table, RECORD_PROCESS_EXIT, time_ns, process->pid, process->pid, NULL);
	forget(table, process);
}

void lifecycle_release(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns)
{
	feed(table, RECORD_PROCESS_EXIT, time_ns, process->pid, process->pid, NULL);
	forget(table, process);
}

void lifecycle_thread(struct lifecycle_table *table, struct tracked *process, enum record_kind kind,
		      uint64_t time_ns, uint32_t tid, struct thread_info info)
{
	void *name_hash = MAP_VALUE(XXH3_64bits(info.name.data, info.name.size) | 1);
	if (kind == RECORD_THREAD_NAME && map_get(&process->threads, tid) == name_hash)
		return;
	must_put(&process->threads, tid, name_hash);
	lifecycle_emit(table, kind, time_ns, process->pid, tid, &info);
	if (process->unnamed && tid == process->pid && info.name.size &&
	    !span_equals(info.name, "exe"))
		lifecycle_describe(
			table, process, time_ns,
			(struct process_info){ .reason = PROCESS_UPDATED, .name = info.name });
	// This thread serves the diagnostics socket, so its start is announced even after a hint.
	if (span_starts_with(info.name, ".NET EventPipe"))
		process->hinted = false;
	if (span_starts_with(info.name, ".NET"))
		hint_dotnet(table, process);
}

void lifecycle_thread_exit(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
			   uint32_t tid)
{
	if (map_remove(&process->threads, tid))
		lifecycle_emit(table, RECORD_THREAD_EXIT, time_ns, process->pid, tid, NULL);
}

void lifecycle_unload(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		      size_t index)
{
	struct tracked_module *module = &process->modules.items[index];
	struct mapping_info info = { .start = module->start,
				     .end = module->end,
				     .path = span_of(module->path) };
	lifecycle_emit(table, RECORD_MODULE_UNLOAD, time_ns, process->pid, process->pid, &info);
	map_remove(&process->reported, module->start);
	free(module->path);
	*module = process->modules.items[--process->modules.count];
}

// Returns whether the mapping lies within a module that is known.
static bool unload_replaced(struct lifecycle_table *table, struct tracked *process,
			    uint64_t time_ns, const struct mapping_info *mapping)
{
	bool known = false;
	for (size_t i = process->modules.count; i-- > 0;) {
		struct tracked_module *module = &process->modules.items[i];
		if (module->start >= mapping->end || mapping->start >= module->end)
			continue;
		if (module->inode == mapping->inode || span_equals(mapping->path, module->path)) {
			module->start = min_u64(module->start, mapping->start);
			module->end = max_u64(module->end, mapping->end);
			module->seen = known = true;
		} else if (mapping->inode ||
			   (mapping->start <= module->start && mapping->end >= module->end)) {
			lifecycle_unload(table, process, time_ns - 1, i);
		}
	}
	return known;
}

void lifecycle_map(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		   const struct mapping_info *mapping)
{
	static const char runtime[] = "/libcoreclr.so";
	bool known = unload_replaced(table, process, time_ns, mapping);
	lifecycle_emit(table, RECORD_MAPPING, time_ns, process->pid, process->pid, mapping);
	if (known || !mapping->inode || span_starts_with(mapping->path, "/memfd:") ||
	    process->modules.count >= MAX_MODULES)
		return;
	*array_add(&process->modules) =
		(struct tracked_module){ mapping->start, mapping->end, mapping->inode,
					 must_span_dup(mapping->path), true };
	process->modules_changed = true;
	if (memmem(mapping->path.data, mapping->path.size, runtime, strlen(runtime)))
		hint_dotnet(table, process);
}
