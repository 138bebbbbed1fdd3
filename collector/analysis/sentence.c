// The causes and culprits of an episode, in words.
#include "collector/analysis/episode.h"
#include "collector/model/names.h"

#define NAMED_HOLDERS 3
#define SECOND_CAUSE_PERCENT 20

unsigned percent_of(uint64_t part, uint64_t whole)
{
	return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

// The user's own code is where a user can do something.
static int interest_of(const struct culprit_frame *frame)
{
	if (!frame->name || frame->address >= KERNEL_START || strstr(frame->name, "IL_STUB_"))
		return 0;
	if (!frame->managed)
		return 1;
	return strcmp(frame->module, "System.Private.CoreLib") == 0 ? 2 : 3;
}

struct short_text culprit_method(const struct culprit *culprit)
{
	const struct culprit_frame *best = NULL;
	array_for_each(frame, &culprit->stack)
		if (interest_of(frame) > (best ? interest_of(best) : 0))
			best = frame;
	if (!best || !best->managed)
		return text_format("%s", best ? best->name : "");
	scoped_buffer struct buffer title = { 0 };
	method_append_title(&title, best->name);
	return text_format("%s", buffer_text(&title));
}

void say_cpu_limit(struct buffer *out, const char *cgroup, uint64_t quota_us, uint64_t period_us)
{
	if (quota_us && period_us)
		buffer_printf(out, "the %.4g-CPU limit", (double)quota_us / (double)period_us);
	else
		buffer_puts(out, "the CPU limit");
	buffer_printf(out, " of %s", cgroup && *cgroup ? cgroup : "its cgroup");
}

static void say_thread(struct buffer *out, const struct culprit *culprit)
{
	struct short_text method = culprit_method(culprit);
	buffer_printf(out, "thread %u", culprit->tid);
	if (*culprit->name)
		buffer_printf(out, " (%s)", culprit->name);
	if (*method.text)
		buffer_printf(out, " in %s", method.text);
}

static void say_rival(struct buffer *out, const struct rival *rival)
{
	buffer_puts(out, rival->name);
	if (rival->processes > 1)
		buffer_printf(out, " (%u processes)", rival->processes);
	else if (rival->pid)
		buffer_printf(out, " (%u)", rival->pid);
}

static void say_run_queue(struct buffer *out, const struct episode *episode)
{
	size_t count = 0;
	while (count < episode->rivals.count &&
	       episode->rivals.items[count].ns >= episode->causes_ns[CAUSE_RUN_QUEUE] / 20)
		count++;
	buffer_puts(out, episode->scheduling == SCHEDULING_FULL ? "" : "throttled or ");
	buffer_puts(out, causes[CAUSE_RUN_QUEUE].phrase);
	for (size_t i = 0; i < count && i < NAMED_HOLDERS; i++) {
		buffer_puts(out, !i ? " held by " : i + 1 == count ? " and " : ", ");
		say_rival(out, &episode->rivals.items[i]);
	}
	if (count > NAMED_HOLDERS)
		buffer_printf(out, " and %zu more", count - NAMED_HOLDERS);
}

void episode_say_cause(struct buffer *out, const struct episode *episode, enum cause cause,
		       const char *work)
{
	const struct cause_properties *words = &causes[cause];
	const struct culprit *culprit =
		array_find(first, &episode->culprits, first->cause == cause);
	buffer_printf(out, "%u%% ", percent_of(episode->causes_ns[cause], episode->duration_ns));
	if (cause == CAUSE_RUN_QUEUE)
		return say_run_queue(out, episode);
	if (!culprit || !words->before ||
	    (!words->after && culprit->ns < episode->causes_ns[cause] / 4))
		return buffer_puts(out, words->expected && work ? work : words->phrase);
	buffer_puts(out, words->before);
	if (culprit->kind == CULPRIT_CGROUP)
		say_cpu_limit(out, culprit->name, culprit->quota_us, culprit->period_us);
	else
		say_thread(out, culprit);
	buffer_puts(out, words->after ?: "");
}

void episode_say_causes(struct buffer *out, const struct episode *episode, const char *work)
{
	enum cause second = CAUSE_UNKNOWN;
	uint64_t second_ns = 0;
	for_each_cause(cause, episode->type->causes) {
		if (!causes[cause].expected && cause != episode->verdict &&
		    episode->causes_ns[cause] > second_ns) {
			second = cause;
			second_ns = episode->causes_ns[cause];
		}
	}
	episode_say_cause(out, episode, episode->verdict, work);
	if (percent_of(second_ns, episode->duration_ns) >= SECOND_CAUSE_PERCENT) {
		buffer_puts(out, "; ");
		episode_say_cause(out, episode, second, work);
	}
}
