#include "collector/source/kernel/lifecycle/events.h"

#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "bpf/kernel_events.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/source/kernel/lifecycle/proc.h"

static struct tracked *find(struct lifecycle_table *table, uint32_t pid)
{
	return map_get(&table->processes, pid);
}

static struct span text_within(const void *bytes, size_t size)
{
	return (struct span){ bytes, bytes ? strnlen(bytes, size) : 0 };
}

static struct process_info info_of(const struct life_event *event, enum process_reason reason)
{
	return (struct process_info){ .reason = reason,
				      .start_ns = event->start_ns,
				      .parent_pid = event->parent_pid,
				      .local_pid = event->local_tid,
				      .name = text_within(event->name, sizeof(event->name)) };
}

static struct thread_info thread_of(const struct life_event *event)
{
	return (struct thread_info){ .name = text_within(event->name, sizeof(event->name)),
				     .local_tid = event->local_tid };
}

// A fork, or a move into the recorded cgroup.
static void apply_arrival(struct lifecycle_table *table, const struct life_event *event)
{
	bool forked = event->kind == LIFE_FORK;
	enum process_reason reason = forked ? PROCESS_FORKED : PROCESS_EXISTING;
	struct tracked *process = lifecycle_track(table, event->pid);
	const struct tracked *parent = forked ? find(table, event->parent_pid) : NULL;
	if (!process || (!parent && lifecycle_adopt(table, process, event->time_ns, reason)))
		return;
	lifecycle_describe(table, process, event->time_ns, info_of(event, reason));
	lifecycle_thread(table, process, forked ? RECORD_THREAD_START : RECORD_THREAD_NAME,
			 event->time_ns, event->pid, thread_of(event));
	if (parent)
		lifecycle_inherit(process, parent);
}

static void apply_exec(struct lifecycle_table *table, const struct life_event *event)
{
	struct process_info info = info_of(event, PROCESS_EXECUTED);
	if (event->pid == table->held_pid) {
		// Until now it was a copy of the collector, so in the trace it begins here.
		table->held_pid = 0;
		info.reason = PROCESS_FORKED;
		info.start_ns = event->time_ns;
	}
	struct tracked *process = find(table, event->pid) ?: lifecycle_track(table, event->pid);
	if (process)
		lifecycle_exec(table, process, event->time_ns, info);
}

// The kernel lists a cgroup's names from the innermost out.
static char *cgroup_path_of(const struct life_details *details)
{
	scoped_buffer struct buffer path = { 0 };
	size_t end = min_u64(details->cgroup_size, sizeof(details->cgroup));
	while (end > 0) {
		size_t start = end - 1;
		while (start > 0 && details->cgroup[start - 1])
			start--;
		buffer_printf(&path, "/%.*s", (int)(end - start), details->cgroup + start);
		end = start;
	}
	return must_strdup(path.size ? buffer_text(&path) : "/");
}

static void apply_details(struct lifecycle_table *table, struct tracked *process, struct cursor *c)
{
	struct life_details details;
	cursor_copy(c, &details, sizeof(details));
	cursor_seek(c, offsetof(struct life_details, arguments));
	const struct life_event *event = &details.event;
	struct span arguments = cursor_span(c, event->arguments_size);
	scoped_free char *cgroup = cgroup_path_of(&details);
	if (event->kind == LIFE_CGROUP_LIMIT) {
		struct cgroup_info info = { event->limit.id, event->limit.quota_us,
					    event->limit.period_us, span_of(cgroup) };
		lifecycle_emit(table, RECORD_CGROUP, event->time_ns, 0, 0, &info);
	} else if (process) {
		scoped_free char *command_line = procfs_join_arguments(arguments);
		lifecycle_describe(table, process, event->time_ns,
				   (struct process_info){ .reason = PROCESS_UPDATED,
							  .command_line = span_of(command_line),
							  .cgroup = span_of(cgroup) });
	}
}

// Not of every process that ends well: a fork storm has many.
static void tell_status(struct lifecycle_table *table, const struct tracked *process,
			const struct life_event *event)
{
	uint32_t status = event->exit.status;
	struct exit_status end = { .code = WEXITSTATUS(status), .signal = WTERMSIG(status) };
	// The kernel also takes as its victim one that is ending anyway.
	end.oom_killed = event->exit.oom_victim && end.signal == SIGKILL;
	if (process->hinted || end.signal)
		lifecycle_emit(table, RECORD_EXIT_STATUS, event->time_ns, process->pid,
			       process->pid, &end);
}

static void apply_to_target(struct lifecycle_table *table, struct tracked *process,
			    const struct life_event *event)
{
	switch (event->kind) {
	case LIFE_LEAVE:
		lifecycle_release(table, process, event->time_ns);
		break;
	case LIFE_THREAD_START:
		lifecycle_thread(table, process, RECORD_THREAD_START, event->time_ns, event->tid,
				 thread_of(event));
		break;
	case LIFE_THREAD_NAME:
		lifecycle_thread(table, process, RECORD_THREAD_NAME, event->time_ns, event->tid,
				 thread_of(event));
		break;
	case LIFE_THREAD_EXIT:
		lifecycle_thread_exit(table, process, event->time_ns, event->tid);
		break;
	case LIFE_PROCESS_EXIT:
		tell_status(table, process, event);
		lifecycle_exit(table, process, event->time_ns);
		break;
	case LIFE_BYSTANDER_EXIT: // It ended before its mark was set.
		lifecycle_exit(table, process, event->time_ns);
		break;
	default:
		break;
	}
}

static void apply_life_event(struct lifecycle_table *table, struct span body)
{
	struct life_event event;
	struct cursor c = cursor_of(body.data, body.size);
	cursor_copy(&c, &event, sizeof(event));
	cursor_seek(&c, 0);
	struct tracked *process = find(table, event.pid);
	if (event.kind == LIFE_FORK || event.kind == LIFE_ENTER)
		apply_arrival(table, &event);
	else if (event.kind == LIFE_EXEC)
		apply_exec(table, &event);
	else if (event.kind == LIFE_DETAILS || event.kind == LIFE_CGROUP_LIMIT)
		apply_details(table, process, &c);
	else if (process)
		apply_to_target(table, process, &event);
	else if (event.kind == LIFE_BYSTANDER_EXIT)
		lifecycle_emit(table, RECORD_PROCESS_EXIT, event.time_ns, event.pid, event.pid,
			       NULL);
	else if (event.kind == LIFE_BYSTANDER_THREAD_EXIT)
		lifecycle_emit(table, RECORD_THREAD_EXIT, event.time_ns, event.pid, event.tid,
			       NULL);
}

static void apply_mapping(struct lifecycle_table *table, uint64_t time_ns, struct cursor *c)
{
	struct tracked *process = find(table, cursor_le32(c));
	if (!process)
		return;
	struct mapping_info info = { 0 };
	cursor_le32(c);
	info.start = cursor_le64(c);
	info.end = info.start + cursor_le64(c);
	info.file_offset = cursor_le64(c);
	uint32_t device_major = cursor_le32(c);
	info.device = makedev(device_major, cursor_le32(c));
	info.inode = cursor_le64(c);
	cursor_take(c, sizeof(uint64_t) + 2 * sizeof(uint32_t)); // Generation, protection, flags.
	struct span rest = cursor_span(c, cursor_left(c));
	info.path = text_within(rest.data, rest.size);
	if (span_equals(info.path, "//anon"))
		info.path.size = 0;
	if (!info.inode)
		info.file_offset = 0; // perf gives the address here.
	if (!c->failed)
		lifecycle_map(table, process, time_ns, &info);
	// An exec maps this last, just before it lays out the arguments.
	if (process->details_due && span_equals(info.path, "[vdso]")) {
		process->details_due = false;
		lifecycle_read_details(table, process, time_ns);
	}
}

// Adds what perf leaves out, if the task is still there.
static void complete_from_proc(struct life_event *event, const struct tracked *process)
{
	struct task_status status;
	if (!procfs_status(event->tid, &status)) {
		event->local_tid = process && !process->nested ? event->tid : 0;
		return;
	}
	event->local_tid = status.local_id;
	if (!event->name[0] && event->kind == LIFE_THREAD_START)
		memcpy(event->name, status.name, sizeof(event->name) - 1);
}

static void apply_perf_task(struct lifecycle_table *table, const struct perf_item *item,
			    struct cursor *c)
{
	const struct target_spec *spec = &table->context->config->target;
	struct life_event event = { .time_ns = item->time_ns, .start_ns = item->time_ns };
	event.pid = cursor_le32(c);
	event.parent_pid = cursor_le32(c);
	event.tid = cursor_le32(c);
	struct tracked *process = find(table, event.pid), *parent = find(table, event.parent_pid);
	if (item->type == PERF_RECORD_EXIT) {
		if (process)
			lifecycle_thread_exit(table, process, event.time_ns, event.tid);
		if (process && !process->threads.count)
			lifecycle_exit(table, process, event.time_ns);
	} else if (event.tid != event.pid && process) {
		event.kind = LIFE_THREAD_START;
		complete_from_proc(&event, process);
		apply_to_target(table, process, &event);
	} else if (event.pid && event.tid == event.pid) {
		marks_set(table->marks, event.pid, 0);
		if (!spec->all && !(parent && (spec->command || spec->cgroup)))
			return;
		event.kind = LIFE_FORK;
		complete_from_proc(&event, parent);
		apply_arrival(table, &event);
	}
}

static void apply_perf_name(struct lifecycle_table *table, const struct perf_item *item,
			    struct cursor *c)
{
	const char *wanted = table->context->config->target.name;
	struct life_event event = { .time_ns = item->time_ns, .kind = LIFE_THREAD_NAME };
	event.pid = cursor_le32(c);
	event.tid = cursor_le32(c);
	cursor_copy(c, event.name, min_u64(cursor_left(c), sizeof(event.name) - 1));
	struct tracked *process = find(table, event.pid);
	if (!(item->misc & PERF_RECORD_MISC_COMM_EXEC)) {
		if (process)
			apply_to_target(table, process, &event);
		return;
	}
	if (!event.pid || !(process || event.pid == table->held_pid ||
			    (wanted && strcmp(wanted, event.name) == 0)))
		return;
	complete_from_proc(&event, process);
	apply_exec(table, &event);
	if ((process = find(table, event.pid)))
		process->details_due = true;
}

void lifecycle_apply(void *context, const struct perf_item *item, struct span body)
{
	struct lifecycle_table *table = context;
	struct cursor c = cursor_of(body.data, body.size);
	if (item->type == ITEM_LIFE_EVENT)
		apply_life_event(table, body);
	else if (item->type == PERF_RECORD_MMAP2)
		apply_mapping(table, item->time_ns, &c);
	else if (table->has_bpf)
		return;
	else if (item->type == PERF_RECORD_FORK || item->type == PERF_RECORD_EXIT)
		apply_perf_task(table, item, &c);
	else if (item->type == PERF_RECORD_COMM)
		apply_perf_name(table, item, &c);
}
