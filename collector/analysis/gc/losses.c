// Marks the pauses that overlap lost events. A loss may be reported before or after the pause.
#include "collector/analysis/gc/internal.h"

static void mark(struct suspension *suspension, const struct gap *gap)
{
	const struct phases *phases = &suspension->phases;
	struct interval lost =
		interval_common(gap->when, (struct interval){ phases->start_ns, phases->end_ns });
	if ((gap->pid && gap->pid != phases->pid) || lost.start_ns > lost.end_ns)
		return;
	suspension->pause.incomplete = true;
	if (gap->of_switches)
		suspension->unwatched_ns += interval_length(lost);
}

void pause_losses_mark(const struct pauses *pauses, struct suspension *suspension)
{
	array_for_each(gap, &pauses->gaps)
		mark(suspension, gap);
}

void pause_losses_forget(struct pauses *pauses, uint64_t time_ns)
{
	uint64_t needed_from_ns = min_u64(time_ns, pauses->log.needed_from(&pauses->log));
	size_t kept = 0;
	array_for_each(gap, &pauses->gaps)
		if (gap->when.end_ns >= needed_from_ns)
			pauses->gaps.items[kept++] = *gap;
	pauses->gaps.count = kept;
}

void pause_losses_add(struct pauses *pauses, const struct record *record)
{
	struct loss loss;
	if (!builtin_decode(record, &loss))
		return;
	struct gap *gap = array_add(&pauses->gaps);
	*gap = (struct gap){
		.when = { loss.from_ns, loss.to_ns },
		.pid = record->pid,
		.of_switches = span_equals(loss.source, "sched"),
	};
	struct interval missed = interval_common(gap->when, pauses->handed_early);
	pauses->losses_too_late += pauses->handed_early.end_ns && missed.start_ns <= missed.end_ns;
	for (struct suspension *ended = pauses->queue; ended; ended = ended->next)
		mark(ended, gap);
}
