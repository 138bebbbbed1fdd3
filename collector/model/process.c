// Makes and copies processes.
#include "collector/model/internal.h"

struct process *process_create(struct model *model, uint32_t pid)
{
	struct process *process = &must_new(struct process_entry)->process;
	process->serial = ++model->last_serial;
	process->pid = pid;
	char **texts[] = PROCESS_TEXTS(process);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = must_strdup("");
	return process;
}

struct process *model_kernel_of(struct model *model, const struct process *process)
{
	array_for_each(kernel, &model->kernels)
		if (strcmp((*kernel)->host, process->host) == 0)
			return *kernel;
	struct process *kernel = process_create(model, 0);
	free(kernel->host);
	kernel->host = must_strdup(process->host);
	*array_add(&model->kernels) = kernel;
	return kernel;
}

void process_copy_init(struct process *copy, const struct process *process)
{
	*copy = *process;
	copy->mappings = copy->symbols = (struct ranges){ 0 };
	copy->local_threads = (struct map){ 0 };
	copy->threads = NULL;
	char **texts[] = PROCESS_TEXTS(copy);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = must_strdup(*texts[i]);
	copy->pod = pod_copy(process->pod);
}

void process_copy_deinit(struct process *copy)
{
	char **texts[] = PROCESS_TEXTS(copy);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free(*texts[i]);
	pod_destroy(copy->pod);
}
