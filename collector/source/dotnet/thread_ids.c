#include "collector/source/dotnet/thread_ids.h"

#include "collector/base/clock.h"
#include "collector/platform/procfs.h"

#define MAX_MADE_UP_THREADS 65536
// Ids are used again, though not this soon.
#define RESCAN_AFTER_NS (10 * NS_PER_S)

void thread_ids_deinit(struct thread_ids *ids)
{
	map_deinit(&ids->by_local_tid);
	map_deinit(&ids->local_tids);
}

static void scan(struct thread_ids *ids, uint32_t pid)
{
	ids->scanned_ns = clock_now_ns();
	struct id_list tids = { 0 };
	if (!procfs_threads(pid, &tids) || !tids.count)
		return; // What is known of a dead process stays true.
	struct map before = ids->local_tids;
	ids->local_tids = (struct map){ 0 };
	map_clear(&ids->by_local_tid);
	array_for_each(tid, &tids) {
		struct task_status status;
		uint64_t local_tid = MAP_NUMBER(map_get(&before, *tid));
		if (!local_tid && procfs_status(*tid, &status))
			local_tid = status.local_id;
		if (!local_tid)
			continue;
		must_put(&ids->local_tids, *tid, MAP_VALUE(local_tid));
		must_put(&ids->by_local_tid, local_tid, MAP_VALUE(*tid));
	}
	map_deinit(&before);
	array_deinit(&tids);
}

static uint32_t make_up(struct thread_ids *ids, struct merger_input *input,
			const struct record *record)
{
	if (ids->by_local_tid.count >= MAX_MADE_UP_THREADS)
		map_clear(&ids->by_local_tid);
	uint32_t tid = (*ids->next_made_up_id)++;
	must_put(&ids->by_local_tid, record->tid, MAP_VALUE(tid));
	struct thread_info thread = { .local_tid = record->tid };
	merger_push_builtin(input, RECORD_THREAD_NAME, record->time_ns, record->pid, tid, &thread);
	return tid;
}

void thread_ids_translate(struct thread_ids *ids, struct merger_input *input, struct record *record)
{
	uint32_t tid = (uint32_t)MAP_NUMBER(map_get(&ids->by_local_tid, record->tid));
	if (ids->next_made_up_id) {
		tid = tid ?: make_up(ids, input, record);
	} else if (record->time_ns > ids->scanned_ns + (tid ? RESCAN_AFTER_NS : 0)) {
		scan(ids, record->pid);
		tid = (uint32_t)MAP_NUMBER(map_get(&ids->by_local_tid, record->tid));
	}
	if (tid)
		record->tid = tid;
	else
		record->flags |= RECORD_LOCAL_TID;
}
