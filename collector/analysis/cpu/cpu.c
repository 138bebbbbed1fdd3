// Adds up the time for which a quota or other processes kept each process from a CPU.
#include "collector/analysis/cpu/internal.h"
#include "collector/model/names.h"

#define SLICES_KEPT 64
// A client on the same machine hands the CPU back and forth in shorter turns than this.
#define LEAST_WAIT_NS NS_PER_MS

// A thread had the CPU until `end_ns`, since the slice before ended.
struct slice {
	uint64_t end_ns;
	uint32_t tid;
	uint32_t charged_pid; // The last process that counted it, from `charged_ns` on.
	uint64_t charged_ns;
};

struct cpu_history {
	struct slice slices[SLICES_KEPT];
	uint64_t count;
};

struct competition {
	const struct analysis_context *context;
	ARRAY(struct cpu_history *) cpus;
	ARRAY(struct shortage) processes; // By their index in the profile.
	struct map throttled_until; // By tid, for the wait that is about to end.
};

static void *create(const struct analysis_context *context)
{
	return must_make(struct competition, .context = context);
}

static void destroy(void *state)
{
	struct competition *self = state;
	array_for_each(shortage, &self->processes) {
		free(shortage->cgroup);
		for (size_t i = 0; i < RIVAL_COUNT; i++)
			free(shortage->rivals[i].name);
	}
	array_deinit(&self->processes);
	array_deinit_freeing(&self->cpus);
	map_deinit(&self->throttled_until);
	free(self);
}

static void add_throttle(struct competition *self, const struct record *record)
{
	struct throttle throttle;
	uint32_t process = profile_process_of(self->context->profile, record);
	if (process == PROFILE_NONE || !builtin_decode(record, &throttle))
		return;
	struct shortage *shortage = array_at(&self->processes, process);
	uint64_t end_ns = sub_or_zero(record->time_ns, throttle.ended_ago_ns);
	uint64_t from_ns =
		max_u64(sub_or_zero(end_ns, throttle.duration_ns), shortage->throttled_until_ns);
	shortage->throttled_ns += profile_time_within(self->context->profile, from_ns, end_ns);
	shortage->throttled_until_ns = max_u64(shortage->throttled_until_ns, end_ns);
	must_put(&self->throttled_until, record->tid, MAP_VALUE(end_ns ?: 1));
	const struct cgroup *cgroup =
		model_find_cgroup(self->context->trace->model, throttle.cgroup_id);
	if (!cgroup)
		return;
	shortage->quota_us = cgroup->quota_us;
	shortage->period_us = cgroup->period_us;
	if (!shortage->cgroup || strcmp(shortage->cgroup, cgroup->path) != 0) {
		free(shortage->cgroup);
		shortage->cgroup = must_strdup(cgroup->path);
	}
}

// In constant memory: a new name takes over the smallest entry, time and all.
static void count_rival(struct shortage *shortage, const struct process *holder, uint64_t ns)
{
	struct short_text name = holder->pod ? text_format("pod %s/%s", holder->pod->namespace_name,
							   holder->pod->name)
					     : text_format("%s", process_title(holder));
	struct taker *found = shortage->rivals;
	for (struct taker *rival = found; rival < shortage->rivals + RIVAL_COUNT; rival++) {
		bool same = rival->name && strcmp(rival->name, name.text) == 0;
		found = same || rival->ns < found->ns ? rival : found;
		if (same)
			break;
	}
	if (!found->name || strcmp(found->name, name.text) != 0) {
		free(found->name);
		found->name = must_strdup(name.text);
	}
	found->ns += ns;
	shortage->taken_ns += ns;
}

// What the recording takes is gone with it.
static bool is_collector(const struct process *process)
{
	return strcmp(process->name, "braid") == 0 || strcmp(process->name, "braid-files") == 0;
}

static void charge_wait(struct competition *self, struct cpu_history *cpu,
			const struct record *record, uint64_t from_ns)
{
	uint32_t process = profile_process_of(self->context->profile, record);
	uint64_t oldest = sub_or_zero(cpu->count, SLICES_KEPT - 1);
	for (uint64_t i = cpu->count; process != PROFILE_NONE && i-- > oldest;) {
		struct slice *slice = &cpu->slices[i % SLICES_KEPT];
		if (slice->end_ns <= from_ns)
			break;
		uint64_t start_ns =
			max_u64(from_ns, i ? cpu->slices[(i - 1) % SLICES_KEPT].end_ns : 0);
		uint64_t end_ns =
			slice->charged_pid == record->pid ? slice->charged_ns : slice->end_ns;
		const struct thread *holder =
			slice->tid ? model_find_thread(self->context->trace->model, slice->tid)
				   : NULL;
		if (!holder || holder->process->pid == record->pid || start_ns >= end_ns ||
		    is_collector(holder->process))
			continue;
		slice->charged_pid = record->pid;
		slice->charged_ns = start_ns;
		count_rival(array_at(&self->processes, process), holder->process,
			    end_ns - start_ns);
	}
}

static void add_switch(struct competition *self, const struct record *record)
{
	struct context_switch change;
	if (record->cpu >= MAX_CPU_COUNT || !builtin_decode(record, &change))
		return;
	struct cpu_history **cpu = array_at(&self->cpus, record->cpu);
	*cpu = *cpu ?: must_new(struct cpu_history);
	(*cpu)->slices[(*cpu)->count++ % SLICES_KEPT] =
		(struct slice){ record->time_ns, .tid = (uint32_t)change.previous_tid };
	if (change.ready_ns < LEAST_WAIT_NS)
		return;
	uint64_t from_ns = max_u64(sub_or_zero(record->time_ns, change.ready_ns),
				   MAP_NUMBER(map_remove(&self->throttled_until, record->tid)));
	charge_wait(self, *cpu, record, from_ns);
}

static struct error *write_record(void *state, const struct record *record)
{
	if (record_kind(record) == RECORD_THROTTLE)
		add_throttle(state, record);
	else
		add_switch(state, record);
	return NULL;
}

static void conclude(void *state)
{
	struct competition *self = state;
	for_each_suspect(process, self->context) {
		judge_shortage(self->context, process, array_at(&self->processes, process));
		judge_heat(self->context, process);
		judge_hand_offs(self->context, process);
	}
}

const struct analysis cpu_analysis = {
	.name = "cpu",
	.presets = "cpu-sampling,sched",
	.kinds = BIT(RECORD_THROTTLE) | BIT(RECORD_TARGET_SWITCH) | BIT(RECORD_OTHER_SWITCH),
	.findings = cpu_findings,
	.create = create,
	.write = write_record,
	.conclude = conclude,
	.destroy = destroy,
};
