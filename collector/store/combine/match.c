// Every container has a pid 1, so a pid alone seldom tells which process a foreign trace is of.
// Candidates get a vote for each thread that they share with it, and for each of a sample of its
// events at whose time that very thread was on a CPU. Our recording need not have the process at
// all, so even a lone candidate must have been on a CPU for a good part of those.
#include "collector/store/combine/internal.h"

#define MAX_SIGHTINGS 4096
#define MAX_THREADS 65536
// One hit in this many is enough: switches get lost, and some events come from other threads.
#define SIGHTINGS_PER_HIT 4

struct sighting {
	uint64_t time_ns;
	uint32_t tid;
};

struct candidate {
	uint32_t pid;
	bool ended_earlier; // It exited before the foreign trace began.
	uint64_t hits;
	struct map tids; // The tid in our recording, by the tid in the foreign trace.
};

struct match {
	uint32_t local_pid;
	uint64_t first_ns, last_ns;
	struct map local_tids;
	ARRAY(struct sighting) sightings;
	size_t next_sighting;
	uint64_t checked; // Sightings at whose time switches were being recorded.
	struct map candidates; // By serial.
	uint32_t *running; // The tid on each CPU.
	struct trace_file *file;
};

static void match_deinit(struct match *match)
{
	map_for_each(slot, &match->candidates)
		map_deinit(&((struct candidate *)slot->value)->tids);
	map_deinit_freeing(&match->candidates);
	map_deinit(&match->local_tids);
	array_deinit(&match->sightings);
	free(match->running);
	trace_file_close(match->file);
}

static struct error *read_again(struct match *match, const struct combine_input *input)
{
	trace_file_close(take_ptr(&match->file));
	struct nettrace_input *again;
	TRY(nettrace_input_reopen(trace_file_input(input->file), true, &again));
	if (!again)
		return error_new("%s cannot be read twice, as --same-host needs",
				 input->source.path);
	return trace_file_open(again, false, &match->file);
}

// Keeps an even sample, by dropping every other sighting whenever there are too many.
static void scan_foreign(struct match *match, int64_t shift_ns)
{
	uint64_t count = 0, stride = 1;
	for (const struct record *record; (record = trace_file_next(match->file));) {
		match->last_ns = record->time_ns + (uint64_t)shift_ns;
		match->first_ns = match->first_ns ?: match->last_ns;
		if (match->local_tids.count < MAX_THREADS)
			must_put(&match->local_tids, record->tid, MAP_VALUE(1));
		// The sample profiler tells of threads that need not be running.
		if (record_kind(record) == RECORD_MANAGED_SAMPLE || count++ % stride)
			continue;
		if (match->sightings.count == MAX_SIGHTINGS) {
			for (size_t i = 0; i < MAX_SIGHTINGS / 2; i++)
				match->sightings.items[i] = match->sightings.items[2 * i];
			match->sightings.count /= 2;
			stride *= 2;
		}
		*array_add(&match->sightings) = (struct sighting){ match->last_ns, record->tid };
	}
}

static struct candidate *candidate_of(struct match *match, const struct process *process)
{
	if (!process || (process->local_pid ?: process->pid) != match->local_pid ||
	    process->start_ns > match->last_ns)
		return NULL;
	struct candidate *candidate = map_get_or_make(&match->candidates, process->serial,
						      struct candidate, .pid = process->pid);
	candidate->ended_earlier = process->exit_ns && process->exit_ns < match->first_ns;
	return candidate;
}

static uint32_t local_tid_of(const struct match *match, const struct thread *thread)
{
	return thread->local_tid ?: thread->process->pid == match->local_pid ? thread->tid : 0;
}

static void note_declaration(struct match *match, const struct model *model,
			     const struct record *record)
{
	struct candidate *candidate = candidate_of(match, model_find_process(model, record->pid));
	const struct thread *thread = model_find_thread(model, record->tid);
	uint32_t local_tid = candidate && thread ? local_tid_of(match, thread) : 0;
	if (!map_get(&match->local_tids, local_tid) || !local_tid ||
	    map_get(&candidate->tids, local_tid))
		return;
	must_put(&candidate->tids, local_tid, MAP_VALUE(thread->tid));
}

static void check_sightings(struct match *match, const struct trace *trace, uint64_t until_ns)
{
	for (; match->next_sighting < match->sightings.count; match->next_sighting++) {
		const struct sighting *sighting = &match->sightings.items[match->next_sighting];
		if (sighting->time_ns >= until_ns)
			return;
		match->checked += model_config(trace->model)->scheduling != SCHEDULING_NONE &&
				  sighting->time_ns >= trace->start_ns;
		for (uint32_t cpu = 0; cpu < trace->cpu_count; cpu++) {
			const struct thread *thread =
				model_find_thread(trace->model, match->running[cpu]);
			struct candidate *candidate =
				thread ? candidate_of(match, thread->process) : NULL;
			if (candidate && local_tid_of(match, thread) == sighting->tid)
				candidate->hits++;
		}
	}
}

static void scan_own(struct match *match)
{
	const struct trace *trace = trace_file_trace(match->file);
	match->running = must_new_array(uint32_t, trace->cpu_count);
	trace_file_skip(match->file, CHANNEL_RUNTIME | CHANNEL_SAMPLES, 0);
	for (const struct record *record; (record = trace_file_next(match->file));) {
		enum record_kind kind = record_kind(record);
		check_sightings(match, trace, record->time_ns);
		if (record_kinds[kind].life_cycle)
			note_declaration(match, trace->model, record);
		else if ((kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH) &&
			 record->cpu != CPU_UNKNOWN)
			match->running[record->cpu] = record->tid;
	}
}

static uint64_t votes_of(const struct candidate *candidate)
{
	return candidate->ended_earlier ? 0 : 1 + candidate->tids.count + candidate->hits;
}

// NULL on a tie.
static struct candidate *winner(const struct match *match)
{
	struct candidate *best = NULL;
	uint64_t most = 0;
	map_for_each_value(struct candidate, candidate, &match->candidates) {
		uint64_t votes = votes_of(candidate);
		if (votes >= most)
			best = votes > most ? candidate : NULL;
		most = max_u64(most, votes);
	}
	return best;
}

struct error *combine_match(struct combine_input *input, const struct combine_input *own)
{
	scoped(match_deinit) struct match match = { 0 };
	match.local_pid = input->trace->only_pid;
	TRY(read_again(&match, input));
	scan_foreign(&match, (int64_t)((uint64_t)input->shift_ns - (uint64_t)own->shift_ns));
	TRY(read_again(&match, own));
	scan_own(&match);
	struct candidate *found = winner(&match);
	bool exact = input->shift_ns == own->shift_ns;
	if (!found || (exact && found->hits * SIGHTINGS_PER_HIT < match.checked))
		return NULL;
	input->matched_space = own->space;
	input->matched_ids = found->tids;
	found->tids = (struct map){ 0 };
	must_put(&input->matched_ids, match.local_pid, MAP_VALUE(found->pid));
	// Outside any namespace, threads that we never saw have their own ids too.
	if (found->pid == match.local_pid)
		map_for_each(slot, &match.local_tids)
			if (slot->key)
				must_put(&input->matched_ids, slot->key, MAP_VALUE(slot->key));
	return NULL;
}
