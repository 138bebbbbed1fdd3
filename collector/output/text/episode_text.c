#include "collector/output/text/episode_text.h"

#include <inttypes.h>

#include "collector/model/names.h"

#define SHOWN_FRAMES 12
#define FRAMES_BELOW 1

void episode_append_stack(struct buffer *out, const struct culprit *culprit)
{
	// A method's stack is shown from a little below it, and not from deep in the kernel.
	size_t first = 0;
	while (culprit->title && first + FRAMES_BELOW < culprit->stack.count &&
	       !culprit->stack.items[first + FRAMES_BELOW].managed &&
	       culprit->stack.items[first].address)
		first++;
	for (size_t i = first; i < culprit->stack.count && i < first + SHOWN_FRAMES; i++) {
		const struct culprit_frame *frame = &culprit->stack.items[i];
		buffer_puts(out, EPISODE_INDENT "    at ");
		scoped_buffer struct buffer title = { 0 };
		if (frame->managed)
			method_append_title(&title, frame->name);
		if (frame->name)
			text_append_printable(out, frame->managed ? buffer_span(&title)
								  : span_of(frame->name));
		else
			buffer_printf(out, "0x%" PRIx64, frame->address);
		if (*frame->module)
			buffer_printf(out, " %s",
				      text_bracketed(text_printable(frame->module).text).text);
		buffer_u8(out, '\n');
	}
}

void episode_append_causes(struct buffer *out, const uint64_t causes_ns[CAUSE_COUNT],
			   uint64_t total_ns)
{
	const char *separator = "";
	for (int cause = 0; cause < CAUSE_COUNT; cause++) {
		if (!causes_ns[cause])
			continue;
		buffer_printf(out, "%s%s %s (%.0f%%)", separator, causes[cause].name,
			      text_duration(causes_ns[cause]).text,
			      100.0 * (double)causes_ns[cause] / (double)total_ns);
		separator = ", ";
	}
	buffer_u8(out, '\n');
}

void episode_append_details(struct buffer *out, const struct episode *episode)
{
	buffer_puts(out, EPISODE_INDENT);
	episode_append_causes(out, episode->causes_ns, episode->duration_ns);
	array_for_each(culprit, &episode->culprits) {
		buffer_printf(out, EPISODE_INDENT "%s %s: %s", causes[culprit->cause].name,
			      text_duration(culprit->ns).text,
			      text_printable(culprit->title ?: culprit->name).text);
		if (culprit->kind == CULPRIT_PROCESS || culprit->kind == CULPRIT_THREAD)
			buffer_printf(out, " (%u)", culprit->tid ?: culprit->pid);
		if (culprit->doing)
			buffer_printf(out, "%s%s", *culprit->name ? ", " : "", culprit->doing);
		if (culprit->count > 1)
			buffer_printf(out, ", %s times", text_count(culprit->count).text);
		for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
			if (culprit->phases_ns[phase])
				buffer_printf(out, ", %s %s", call_phase_names[phase],
					      text_duration(culprit->phases_ns[phase]).text);
		buffer_u8(out, '\n');
		episode_append_stack(out, culprit);
	}
}

void episode_append_process(struct buffer *out, const struct episode_process *process)
{
	buffer_printf(out, "\n%s (%u)",
		      *process->title ? text_printable(process->title).text : "Process",
		      process->pid);
	if (process->pod)
		buffer_printf(out, " of pod %s/%s",
			      text_printable(process->pod->namespace_name).text,
			      text_printable(process->pod->name).text);
	if (*process->host)
		buffer_printf(out, " on %s", text_printable(process->host).text);
}
