#include "collector/analysis/omissions.h"

#include "collector/base/text.h"

#define MOST_APART 1000
#define MOST_OMISSIONS 10000
#define LASTING UINT64_MAX

void omissions_deinit(struct omissions *omissions)
{
	array_deinit(&omissions->list);
	map_deinit(&omissions->open);
}

static uint64_t key_of(uint32_t pid, uint64_t subject)
{
	return (uint64_t)pid * DETAIL_SUBJECTS + subject;
}

static void change(struct omissions *omissions, struct omission next)
{
	uint64_t key = key_of(next.pid, next.subject);
	uint64_t number = MAP_NUMBER(map_get(&omissions->open, key));
	struct omission *open = number ? &omissions->list.items[number - 1] : NULL;
	if (open ? open->level == next.level : !next.level)
		return;
	if (open)
		open->to_ns = next.from_ns;
	map_remove(&omissions->open, key);
	if (!next.level)
		return;
	open = omissions->list.count < MOST_APART
		       ? NULL
		       : array_find(old, &omissions->list,
				    key_of(old->pid, old->subject) == key &&
					    old->level == next.level);
	if (!open && omissions->list.count == MOST_OMISSIONS)
		return;
	if (!open)
		*(open = array_add(&omissions->list)) = next;
	open->to_ns = LASTING;
	must_put(&omissions->open, key, MAP_VALUE(open - omissions->list.items + 1));
}

void omissions_write(struct omissions *omissions, const struct trace *trace,
		     const struct record *record)
{
	enum record_kind kind = record_kind(record);
	if (likely(kind != RECORD_DETAIL &&
		   (!omissions->open.count ||
		    (kind != RECORD_PROCESS && kind != RECORD_PROCESS_EXIT))))
		return;
	// A segment restates the process before its details.
	if (kind == RECORD_PROCESS && record->flags & RECORD_RESTATED)
		return;
	for (enum detail_subject subject = 0; subject < DETAIL_SUBJECTS; subject++) {
		enum detail_level level =
			kind == RECORD_PROCESS_EXIT
				? DETAIL_FULL
				: model_detail(trace->model, record->pid, subject);
		change(omissions,
		       (struct omission){ record->pid, subject, level, record->time_ns, LASTING });
	}
}

void omissions_finish(struct omissions *omissions, uint64_t from_ns, uint64_t to_ns)
{
	array_for_each(omission, &omissions->list) {
		omission->from_ns = max_u64(omission->from_ns, from_ns);
		omission->to_ns = min_u64(omission->to_ns, to_ns);
	}
	array_keep(omission, &omissions->list, omission->from_ns < omission->to_ns);
	map_deinit(&omissions->open);
}

void omissions_put_json(struct json *json, const struct omissions *omissions)
{
	json_for_each_object(json, "left_out", omission, &omissions->list) {
		json_put_number(json, "pid", omission->pid);
		json_put_text(json, "subject", detail_subject_names[omission->subject]);
		json_put_text(json, "detail", detail_level_names[omission->level]);
		json_put_number(json, "from_ns", omission->from_ns);
		json_put_number(json, "to_ns", omission->to_ns);
	}
}

void omission_append_text(struct buffer *out, const struct omission *omission, uint64_t start_ns)
{
	static const char *const nouns[] = { "exceptions", "waits for locks", "allocations",
					     "switches", "CPU samples" };
	static const char *const fates[] = {
		[DETAIL_FEW_STACKS] = "have few stacks, so their sites are estimated",
		[DETAIL_SAMPLED] = "were sampled, so their totals and sites are estimated",
		[DETAIL_IN_PAUSES] = "were recorded only in GC pauses and for long waits; the "
				     "others are in totals for each thread",
		[DETAIL_LONG_WAITS] = "were recorded only for long waits; the others are in totals "
				      "for each thread, and its GC pauses, if any, have no causes",
	};
	bool samples = omission->subject == DETAIL_SAMPLES;
	buffer_printf(out, "from %s to %s, the %s of pid %u %s",
		      text_duration(sub_or_zero(omission->from_ns, start_ns)).text,
		      text_duration(sub_or_zero(omission->to_ns, start_ns)).text,
		      nouns[omission->subject], omission->pid,
		      samples ? "were taken less often, and each counts for more"
			      : fates[omission->level]);
}
