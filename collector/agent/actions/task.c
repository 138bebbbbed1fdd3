// The file that a task writes to.
#include "collector/agent/actions/actions.h"

static bool make_room(void *context)
{
	const struct task *task = context;
	task->operation->unsaved = !artifacts_make_room(task->agent->artifacts);
	return !task->operation->unsaved;
}

struct error *task_open_draft(const struct task *task, struct output **output)
{
	struct operation *operation = task->operation;
	struct output_options options = { .secret = true,
					  .make_room = make_room,
					  .context = (void *)task };
	struct error *err = artifacts_begin_draft(task->agent->artifacts, &operation->draft)
				    ?: output_open(operation->draft, &options, output);
	operation->unsaved = err;
	return err;
}

struct nettrace_sink_options task_wrapping(const struct task *task)
{
	const struct output_config *output = &task->config->output;
	if (!task->stored)
		return (struct nettrace_sink_options){ 0 };
	return (struct nettrace_sink_options){ .compress = output->compress,
					       .recipients = output->recipients.items,
					       .recipient_count = output->recipients.count };
}
