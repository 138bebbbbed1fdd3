#include "collector/source/kernel/sched_records.h"

_Static_assert((int)LEFT_IO_WAIT == THREAD_IO_WAIT && (int)LEFT_DEAD == THREAD_DEAD,
	       "the programs write enum thread_state");

_Static_assert(STRANGER_ID == MAX_REAL_PID, "readers know a stranger by this id");

static void name_bystander(struct sched_records *records, const struct sched_slot *slot)
{
	// Just before the record that refers to it.
	uint64_t time_ns = max_u64(slot->time_ns - 1, records->in.start_ns);
	const char *text = slot->bystander.name;
	struct span name = { (const uint8_t *)text, strnlen(text, TASK_NAME_SIZE) };
	if (slot->kind == SLOT_BYSTANDER_PROCESS) {
		struct process_info process = { .reason = PROCESS_EXISTING,
						.start_ns = slot->bystander.start_ns,
						.bystander = 1,
						.name = name };
		merger_push_builtin(records->in.input, RECORD_PROCESS, time_ns, slot->pid,
				    slot->pid, &process);
	}
	merger_push_builtin(records->in.input, RECORD_THREAD_NAME, time_ns, slot->pid, slot->tid,
			    &(struct thread_info){ .name = name });
}

static void name_stranger(struct sched_records *records, uint64_t time_ns)
{
	struct sched_slot slot = { .time_ns = time_ns,
				   .pid = STRANGER_ID,
				   .tid = STRANGER_ID,
				   .kind = SLOT_BYSTANDER_PROCESS,
				   .bystander.name = "(outside)" };
	records->stranger_named = true;
	name_bystander(records, &slot);
}

void sched_records_deinit(struct sched_records *records)
{
	merger_close_input(records->in.input);
	buffer_deinit(&records->payload);
}

void sched_records_push(struct sched_records *records, const struct sched_slot *slot, uint16_t cpu)
{
	struct record record;
	if (likely(slot->kind <= SLOT_OTHER_SWITCH)) {
		bool stranger =
			slot->tid == STRANGER_ID || slot->change.previous_tid == STRANGER_ID;
		// Named at the earliest time allowed: CPUs read later may have met it earlier.
		if (unlikely(!records->stranger_named && stranger))
			name_stranger(records, records->in.watermark_ns + 1);
		struct context_switch change = { slot->change.off_ns, slot->change.ready_ns,
						 slot->change.waker_tid, slot->change.previous_tid,
						 slot->previous_state };
		// Made in place: copying what was just written stalls the processor.
		struct record made = builtin_record(
			slot->kind == SLOT_TARGET_SWITCH ? RECORD_TARGET_SWITCH
							 : RECORD_OTHER_SWITCH,
			slot->time_ns, slot->pid, slot->tid, &change, &records->payload);
		made.cpu = cpu;
		merger_push(records->in.input, &made);
		return;
	}
	if (slot->kind == SLOT_THROTTLE) {
		struct throttle throttle = { slot->throttle.ended_ago_ns,
					     slot->throttle.duration_ns, slot->throttle.cgroup_id };
		record = builtin_record(RECORD_THROTTLE, slot->time_ns, slot->pid, slot->tid,
					&throttle, &records->payload);
	} else if (slot->kind == SLOT_TOTALS) {
		struct totals totals = { slot->previous_state, slot->totals.running_ns,
					 slot->totals.ready_ns, slot->totals.blocked_ns };
		record = builtin_record(RECORD_TOTALS, slot->time_ns, slot->pid, slot->tid, &totals,
					&records->payload);
	} else if (slot->kind == SLOT_SUSPEND_SIGNAL) {
		record = builtin_record(RECORD_SUSPEND_SIGNAL, slot->time_ns, slot->pid, slot->tid,
					NULL, &records->payload);
	} else {
		name_bystander(records, slot);
		return;
	}
	record.cpu = cpu;
	merger_push(records->in.input, &record);
}
