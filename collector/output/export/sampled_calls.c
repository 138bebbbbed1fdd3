#include "collector/output/export/sampled_calls.h"

#include <xxhash.h>

struct sampled_thread {
	uint32_t pid, tid;
	uint64_t until_ns;
	ARRAY(uint64_t) open; // Hashes of names, outermost first.
};

static void end_calls(struct sampled_calls *calls, struct sampled_thread *thread, size_t depth)
{
	for (; thread->open.count > depth; thread->open.count--)
		calls->put(calls->context, thread->pid, thread->tid, thread->until_ns, NULL);
}

static const char *name_of(struct sampled_calls *calls, struct process *process, uint64_t address)
{
	if (address == FRAME_CUT)
		return "[cut]";
	struct frame frame = model_resolve(calls->trace->model, process, address);
	calls->name.size = 0;
	if (frame.symbol && *frame_module(frame))
		buffer_printf(&calls->name, "%s!", frame_module(frame));
	frame_append_name(&calls->name, frame, address);
	return buffer_text(&calls->name);
}

static void add_sample(struct sampled_calls *calls, const struct record *record, uint64_t weight_ns)
{
	struct sampled_thread *thread = map_get_or_make(&calls->threads, record->tid,
							struct sampled_thread, .tid = record->tid);
	uint64_t from_ns = max_u64(sub_or_zero(record->time_ns, weight_ns), thread->until_ns);
	// A timer is never quite on time.
	if (thread->pid != record->pid || from_ns - thread->until_ns > weight_ns / 2)
		end_calls(calls, thread, 0);
	else
		from_ns = thread->until_ns;
	thread->pid = record->pid;
	struct process *process = model_process(calls->trace->model, record->pid);
	size_t count = min_u64(record->frame_count, RECORD_MAX_FRAMES);
	for (size_t depth = 0; depth < count; depth++) {
		const char *name = name_of(calls, process, record->frames[count - 1 - depth]);
		uint64_t hash = XXH3_64bits(name, strlen(name));
		if (depth < thread->open.count && thread->open.items[depth] == hash)
			continue;
		end_calls(calls, thread, depth);
		*array_add(&thread->open) = hash;
		calls->put(calls->context, record->pid, record->tid, from_ns, name);
	}
	end_calls(calls, thread, count);
	thread->until_ns = max_u64(record->time_ns, from_ns);
}

static void forget_thread(struct sampled_calls *calls, uint32_t tid)
{
	scoped_free struct sampled_thread *thread = map_remove(&calls->threads, tid);
	if (!thread)
		return;
	end_calls(calls, thread, 0);
	array_deinit(&thread->open);
}

static uint64_t weigh_managed(struct sampled_calls *calls, const struct record *record)
{
	return samplers_weigh(&calls->samplers, record->pid, record->tid, record->time_ns,
			      calls->trace->managed_sample_period_ns ?: NS_PER_MS);
}

void sampled_calls_write(struct sampled_calls *calls, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	const struct config_info *config = model_config(calls->trace->model);
	if (kind == RECORD_THREAD_EXIT)
		forget_thread(calls, record->tid);
	else if (kind == RECORD_PROCESS_EXIT)
		samplers_forget(&calls->samplers, record->pid);
	else if (kind == RECORD_CPU_SAMPLE)
		add_sample(calls, record,
			   model_sample_period_ns(calls->trace->model, record->pid) ?: NS_PER_MS);
	// The two kinds have different stacks, and would break each other's calls up.
	else if (kind == RECORD_MANAGED_SAMPLE && !config->sample_period_ns)
		add_sample(calls, record, weigh_managed(calls, record));
}

void sampled_calls_finish(struct sampled_calls *calls)
{
	map_for_each_value(struct sampled_thread, thread, &calls->threads)
		end_calls(calls, thread, 0);
}

void sampled_calls_deinit(struct sampled_calls *calls)
{
	map_for_each_value(struct sampled_thread, thread, &calls->threads)
		array_deinit(&thread->open);
	map_deinit_freeing(&calls->threads);
	samplers_deinit(&calls->samplers);
	buffer_deinit(&calls->name);
}
