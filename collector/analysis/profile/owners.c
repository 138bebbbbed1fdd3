// The processes, threads and routes of a profile, and which of them its filter lets through.
#include "collector/analysis/profile/builder.h"
#include "collector/model/names.h"

static void replace_text(char **text, const char *value)
{
	free(*text);
	*text = must_strdup(value);
}

uint32_t intern_process(struct builder *b, const struct process *process)
{
	uint32_t index;
	if (!index_find(&b->processes, process->serial, &index)) {
		*array_add(&b->profile.processes) = (struct profile_process){
			.pid = process->pid, .serial = process->serial, .end_ns = UINT64_MAX
		};
		index = index_remember(&b->processes, process->serial,
				       b->profile.processes.count - 1);
	}
	struct profile_process *entry = &b->profile.processes.items[index];
	if (!entry->name || entry->info_version != process->info_version) {
		entry->info_version = process->info_version;
		entry->start_ns = process->start_ns;
		entry->settings = process->settings;
		entry->in_pod = process->pod;
		entry->dotnet |= *process->session_kinds;
		replace_text(&entry->name, process->name);
		replace_text(&entry->title, process_title(process));
		replace_text(&entry->host, process->host);
		replace_text(&entry->cgroup, process->cgroup);
	}
	return index;
}

uint32_t intern_thread(struct builder *b, const struct thread *thread)
{
	struct profile *profile = &b->profile;
	uint32_t process = intern_process(b, thread->process), index;
	bool merged = profile->without_threads || (profile->threads.count >= PROFILE_MAX_THREADS &&
						   !map_get(&b->threads, thread->serial));
	uint64_t key = merged ? thread->process->serial : thread->serial;
	if (!index_find(&b->threads, key, &index)) {
		*array_add(&profile->threads) =
			(struct profile_thread){ .process = process,
						 .tid = merged ? 0 : thread->tid };
		index = index_remember(&b->threads, key, profile->threads.count - 1);
		profile->overflowed |= merged && !profile->without_threads;
	}
	struct profile_thread *entry = &profile->threads.items[index];
	if (!entry->name || (!merged && entry->info_version != thread->info_version)) {
		entry->info_version = thread->info_version;
		replace_text(&entry->name, merged ? "[other]" : thread->name);
		entry->shown = thread_signs(entry->name);
	}
	return index;
}

bool profile_filter_has_process(const struct profile_filter *filter, uint32_t pid, const char *name,
				const char *title)
{
	return ids_allow(&filter->pids, pid) &&
	       (!filter->process_name || strcmp(filter->process_name, name) == 0 ||
		strcmp(filter->process_name, title) == 0);
}

uint32_t route_of_thread(const struct builder *b, uint32_t tid)
{
	const struct thread_watch *watch = b->routes.count ? map_get(&b->watches, tid) : NULL;
	return watch ? watch->route : 0;
}

struct thread *wanted_thread(struct builder *b, const struct record *record)
{
	if (!record->pid || !ids_allow(&b->filter.tids, record->tid))
		return NULL;
	uint32_t route = b->filter.route ? route_of_thread(b, record->tid) : 0;
	if (b->filter.route && (!route || !b->profile.routes.items[route - 1].wanted))
		return NULL;
	struct thread *thread = model_thread(b->trace->model, record->pid, record->tid);
	const struct process *process = thread->process;
	return profile_filter_has_process(&b->filter, record->pid, process->name,
					  process_title(process))
		       ? thread
		       : NULL;
}
