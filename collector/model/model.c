// The life cycle of processes and threads, and what else the trace says about them.
#include "collector/model/internal.h"

// A dying thread is still switched out, and sampled, after its exit was reported.
#define REMEMBER_DEAD_NS (2 * NS_PER_S)
// /proc gives start times in clock ticks, the kernel's events exactly.
#define START_TOLERANCE_NS (30 * NS_PER_MS)
#define REFRESH_NAMES_NS (100 * NS_PER_MS)

// Replaces the text unless the new one is empty. Returns whether it changed.
static bool update_text(char **text, struct span value)
{
	if (!value.size || span_equals(value, *text))
		return false;
	char *copy = must_span_dup(value);
	free(*text);
	*text = copy;
	return true;
}

static bool update_id(uint32_t *id, uint64_t value)
{
	if (!value || value == *id)
		return false;
	*id = (uint32_t)value;
	return true;
}

static void thread_destroy(struct model *model, struct thread *thread)
{
	struct map *local_threads = &thread->process->local_threads;
	if (map_get(local_threads, thread->local_tid) == thread)
		map_remove(local_threads, thread->local_tid);
	map_remove(&model->threads, thread->tid);
	model->version++;
	*thread->link = thread->next;
	if (thread->next)
		thread->next->link = thread->link;
	free_all(thread->name, thread);
}

bool process_has_session(const struct process *process)
{
	return *process->session_kinds && strcmp(process->session_kinds, "none") != 0;
}

void process_make_bystander(struct process *process)
{
	process->bystander = true;
	process->command_line[0] = process->session_kinds[0] = process->runtime_version[0] = 0;
	process->title[0] = 0;
	pod_destroy(take_ptr(&process->pod));
}

static void forget_code(struct model *model, struct process *process)
{
	if (model->namer && model->namer->forget)
		model->namer->forget(model->namer, process);
	address_space_clear(model, process);
}

static void process_destroy(struct model *model, struct process *process)
{
	forget_code(model, process);
	for (struct thread *thread = process->threads, *next; thread; thread = next) {
		next = thread->next;
		thread_destroy(model, thread);
	}
	map_deinit(&process->local_threads);
	process_copy_deinit(process);
	free(process);
}

struct model *model_create(struct namer *namer)
{
	struct model *model = must_new(struct model);
	model->namer = namer;
	return model;
}

void model_add_namer(struct model *model, struct namer *namer)
{
	model->second_namer = namer;
}

void model_destroy(struct model *model)
{
	if (!model)
		return;
	map_for_each(slot, &model->processes)
		process_destroy(model, slot->value);
	array_for_each(kernel, &model->kernels)
		process_destroy(model, *kernel);
	map_for_each(slot, &model->cgroups)
		free(((struct cgroup *)slot->value)->path);
	map_deinit_freeing(&model->cgroups);
	map_deinit(&model->processes);
	map_deinit(&model->threads);
	array_deinit(&model->kernels);
	array_deinit(&model->deaths);
	free((void *)model->config.json.data);
	free(model);
}

struct process *model_find_process(const struct model *model, uint32_t pid)
{
	return map_get(&model->processes, pid);
}

struct thread *model_find_thread(const struct model *model, uint32_t tid)
{
	return map_get(&model->threads, tid);
}

const struct cgroup *model_find_cgroup(const struct model *model, uint64_t id)
{
	return map_get(&model->cgroups, id);
}

const struct map *model_processes(const struct model *model)
{
	return &model->processes;
}

const struct config_info *model_config(const struct model *model)
{
	return &model->config;
}

uint32_t model_config_version(const struct model *model)
{
	return model->config_version;
}

uint64_t model_version(const struct model *model)
{
	return model->version;
}

struct process *model_process(struct model *model, uint32_t pid)
{
	struct process *process = model_find_process(model, pid);
	if (!process) {
		process = process_create(model, pid);
		must_put(&model->processes, pid, process);
	}
	return process;
}

struct thread *model_thread(struct model *model, uint32_t pid, uint32_t tid)
{
	struct thread *thread = model_find_thread(model, tid);
	if (likely(thread && thread->process->pid == pid))
		return thread;
	if (thread)
		thread_destroy(model, thread);

	struct process *process = model_process(model, pid);
	thread = must_new(struct thread);
	*thread = (struct thread){
		.serial = ++model->last_serial,
		.tid = tid,
		.name = must_strdup(""),
		.process = process,
		.next = process->threads,
		.link = &process->threads,
	};
	if (thread->next)
		thread->next->link = &thread->next;
	process->threads = thread;
	must_put(&model->threads, tid, thread);
	return thread;
}

uint32_t model_translate_tid(struct model *model, uint32_t pid, uint32_t local_tid)
{
	const struct process *process = model_find_process(model, pid);
	if (!process)
		return 0;
	const struct thread *thread = map_get(&process->local_threads, local_tid);
	if (thread)
		return thread->tid;
	return local_tid == process->local_pid ? pid : 0;
}

static void note_death(struct model *model, uint64_t time_ns, uint32_t id, uint64_t serial,
		       bool of_process)
{
	model->now_ns = max_u64(model->now_ns, time_ns);
	*array_add(&model->deaths) = (struct death){ model->now_ns, serial, id, of_process };
}

static void forget_the_dead(struct model *model)
{
	for (; model->first_death < model->deaths.count; model->first_death++) {
		const struct death *death = &model->deaths.items[model->first_death];
		if (model->now_ns - death->time_ns < REMEMBER_DEAD_NS)
			break;
		struct process *process = model_find_process(model, death->id);
		struct thread *thread = model_find_thread(model, death->id);
		if (death->of_process && process && process->serial == death->serial)
			process_destroy(model, map_remove(&model->processes, death->id));
		else if (thread && thread->serial == death->serial)
			thread_destroy(model, thread);
	}
	if (model->first_death > model->deaths.count / 2) {
		array_remove(&model->deaths, 0, model->first_death);
		model->first_death = 0;
	}
}

// Whether the record is about a new process that has been given the pid of `known`.
static bool is_successor(const struct process *known, const struct process_info *info)
{
	if (info->reason != PROCESS_FORKED && info->reason != PROCESS_EXISTING)
		return false;
	if (!info->start_ns || !known->start_ns)
		return known->exit_ns;
	return info->start_ns > known->start_ns + (known->exit_ns ? 0 : START_TOLERANCE_NS);
}

static void inherit(struct model *model, struct process *child)
{
	const struct process *parent = model_find_process(model, child->parent_pid);
	if (!parent || parent == child)
		return;
	update_text(&child->name, span_of(parent->name));
	update_text(&child->command_line, span_of(parent->command_line));
	update_text(&child->cgroup, span_of(parent->cgroup));
	update_text(&child->container_id, span_of(parent->container_id));
	address_space_inherit(model, child, parent);
}

static void apply_process(struct model *model, const struct record *record,
			  const struct process_info *info)
{
	struct process *process = model_process(model, record->pid);
	if (is_successor(process, info)) {
		process_destroy(model, map_remove(&model->processes, record->pid));
		process = model_process(model, record->pid);
	}
	bool changed = update_id(&process->parent_pid, info->parent_pid);
	if (info->reason == PROCESS_FORKED && !process->start_ns) {
		process->forked_in_trace = true;
		process->start_ns = info->start_ns ?: record->time_ns;
		inherit(model, process);
		changed = true;
	} else if (info->reason == PROCESS_EXECUTED) {
		forget_code(model, process);
		process->command_line[0] = 0;
		process->session_kinds[0] = process->runtime_version[0] = 0;
		process->session_command = 0;
		process->gc_joins = process->gc_events = false;
		process->settings = (struct runtime_settings){ 0 };
		memset(process->details, 0, sizeof(process->details));
		changed = true;
	}
	if (info->start_ns && !process->start_ns) {
		process->start_ns = info->start_ns;
		changed = true;
	}
	if (process->bystander != !!info->bystander &&
	    (info->reason != PROCESS_UPDATED || info->bystander)) {
		process->bystander = info->bystander;
		changed = true;
	}
	changed |= update_id(&process->local_pid, info->local_pid);
	changed |= update_id(&process->original_pid, info->original_pid);
	changed |= update_text(&process->name, info->name);
	changed |= update_text(&process->command_line, info->command_line);
	changed |= update_text(&process->cgroup, info->cgroup);
	changed |= update_text(&process->container_id, info->container_id);
	changed |= update_text(&process->host, info->host);
	if (changed)
		process_update_title(process);
	process->info_version += changed;
}

static void apply_thread(struct model *model, const struct record *record,
			 const struct thread_info *info)
{
	struct thread *thread = model_thread(model, record->pid, record->tid);
	if (thread->exit_ns && record->time_ns > thread->exit_ns) {
		thread_destroy(model, thread);
		thread = model_thread(model, record->pid, record->tid);
	}
	struct map *local_threads = &thread->process->local_threads;
	if (info->local_tid && map_get(local_threads, thread->local_tid) == thread)
		map_remove(local_threads, thread->local_tid);
	bool changed = update_id(&thread->local_tid, info->local_tid);
	if (info->local_tid)
		must_put(local_threads, thread->local_tid, thread);
	changed |= update_id(&thread->original_tid, info->original_tid);
	changed |= update_text(&thread->name, info->name);
	thread->info_version += changed;
}

void model_end_process(struct model *model, struct process *process, uint64_t time_ns)
{
	if (process->exit_ns)
		return;
	process->exit_ns = time_ns;
	note_death(model, time_ns, process->pid, process->serial, true);
}

void model_end_thread(struct model *model, struct thread *thread, uint64_t time_ns)
{
	if (thread->exit_ns)
		return;
	thread->exit_ns = time_ns;
	note_death(model, time_ns, thread->tid, thread->serial, false);
}

static void apply_exit(struct model *model, const struct record *record)
{
	struct process *process = model_find_process(model, record->pid);
	struct thread *thread = model_find_thread(model, record->tid);
	if (!process)
		return;
	if (record_kind(record) == RECORD_PROCESS_EXIT)
		model_end_process(model, process, record->time_ns);
	else if (thread && thread->process == process)
		model_end_thread(model, thread, record->time_ns);
}

static void apply_cgroup(struct model *model, const struct cgroup_info *info)
{
	struct cgroup *cgroup = map_get_or_make(&model->cgroups, info->id, struct cgroup,
						.id = info->id, .path = must_strdup(""));
	bool changed = update_text(&cgroup->path, info->path);
	changed |= cgroup->quota_us != info->quota_us || cgroup->period_us != info->period_us;
	cgroup->quota_us = info->quota_us;
	cgroup->period_us = info->period_us;
	cgroup->info_version += changed;
	cgroup->named_ns = model->now_ns;
}

void model_forget_cgroups(struct model *model, uint64_t before_ns)
{
	struct map kept = { 0 };
	map_for_each(slot, &model->cgroups) {
		struct cgroup *cgroup = slot->value;
		if (cgroup->named_ns >= before_ns) {
			must_put(&kept, slot->key, cgroup);
		} else {
			free_all(cgroup->path, cgroup);
		}
	}
	map_deinit(&model->cgroups);
	model->cgroups = kept;
}

static void apply_pod(struct process *process, const struct pod_info *info)
{
	if (pod_is(process->pod, info))
		return;
	pod_destroy(process->pod);
	process->pod = pod_create(info);
	process->info_version++;
}

static void apply_settings(struct process *process, const struct runtime_settings *settings)
{
	process->info_version += memcmp(&process->settings, settings, sizeof(*settings)) != 0;
	process->settings = *settings;
}

static void apply_session(struct process *process, const struct session_info *info)
{
	bool changed =
		process->gc_joins != !!info->gc_joins || process->gc_events != !!info->gc_events;
	process->gc_events = info->gc_events;
	process->gc_joins = info->gc_joins;
	changed |= update_id(&process->session_command, info->command);
	changed |= update_text(&process->session_kinds, info->kinds);
	changed |= update_text(&process->runtime_version, info->runtime_version);
	process->info_version += changed;
}

static void apply_config(struct model *model, const struct config_info *info)
{
	struct config_info *config = &model->config;
	if (model->config_version && span_equals(info->json, (const char *)config->json.data) &&
	    info->sample_period_ns == config->sample_period_ns &&
	    info->scheduling == config->scheduling)
		return;
	free((void *)config->json.data);
	*config = *info;
	config->json = span_of(must_span_dup(info->json));
	model->config_version++;
}

static void apply_declaration(struct model *model, const struct record *record)
{
	union builtin_fields info;
	if (!builtin_decode(record, &info))
		return;
	model->version++;
	switch (record_kind(record)) {
	case RECORD_PROCESS:
		apply_process(model, record, &info.process);
		break;
	case RECORD_THREAD_START:
	case RECORD_THREAD_NAME:
		apply_thread(model, record, &info.thread);
		break;
	case RECORD_PROCESS_EXIT:
	case RECORD_THREAD_EXIT:
		apply_exit(model, record);
		break;
	case RECORD_MAPPING:
		model_add_mapping(model, model_process(model, record->pid), &info.mapping);
		break;
	case RECORD_MODULE_UNLOAD:
		address_space_unmap(model, model_process(model, record->pid), info.mapping.start,
				    info.mapping.end);
		break;
	case RECORD_CODE:
		address_space_apply_code(model, model_process(model, record->pid), &info.code);
		break;
	case RECORD_CGROUP:
		apply_cgroup(model, &info.cgroup);
		break;
	case RECORD_POD:
		apply_pod(model_process(model, record->pid), &info.pod);
		break;
	case RECORD_SETTINGS:
		apply_settings(model_process(model, record->pid), &info.settings);
		break;
	case RECORD_DETAIL:
		process_apply_detail(model_process(model, record->pid), &info.detail);
		break;
	case RECORD_SESSION:
		apply_session(model_process(model, record->pid), &info.session);
		break;
	default:
		apply_config(model, &info.config);
	}
}

static void refresh_names(struct model *model)
{
	if (likely(model->now_ns - model->refreshed_ns < REFRESH_NAMES_NS))
		return;
	model->refreshed_ns = model->now_ns;
	if (model->namer && model->namer->refresh)
		model->namer->refresh(model->namer, model);
}

void model_apply(struct model *model, const struct record *record)
{
	model->now_ns = max_u64(model->now_ns, record->time_ns);
	refresh_names(model);
	if (!record_properties(record)->declares && record_kind(record) != RECORD_CLOCK)
		return;
	forget_the_dead(model);
	if (record_kind(record) != RECORD_CLOCK)
		apply_declaration(model, record);
}
