#include "collector/agent/actions/firing_event.h"

#include "collector/base/clock.h"

static void append_cause(struct buffer *message, const struct firing *firing)
{
	const struct condition *when = &firing->rule->when;
	if (firing_sentence(firing))
		buffer_printf(message, "%s: %s", when->title, firing_sentence(firing));
	else if (firing->counter)
		buffer_printf(message, "%s: %s is %.10g", when->title, when->name,
			      firing->counter->value);
	else if (firing->event)
		buffer_printf(message, "%s: %s/%s", when->title, firing->event->provider,
			      firing->event->name);
	else
		buffer_puts(message, when->title);
}

void firing_leave_event(const struct firing *firing, const char *process_name,
			struct pod_events *events)
{
	const struct pod *pod = firing->process->pod;
	if (!events || !pod || !firing->config->pod_events)
		return;
	scoped_buffer struct buffer message = { 0 };
	buffer_printf(&message, "Rule %s fired for %.100s (pid %u%s%s) on ", firing->rule->name,
		      process_name, firing->process->pid, *pod->container ? ", container " : "",
		      pod->container);
	append_cause(&message, firing);
	enum condition_kind kind = firing->rule->when.kind;
	pod_events_add(events,
		       &(struct pod_event){
			       .pod = pod,
			       .reason = "RuleFired",
			       .message = buffer_text(&message),
			       .is_warning = kind != WHEN_SCHEDULE && kind != WHEN_PROCESS_START,
			       .unix_ns = clock_unix_of(firing->time_ns),
		       });
}
