#include "collector/kubernetes/pod_sink.h"

static struct error *identify(struct pod_sink *self, const struct process *process,
			      uint64_t time_ns)
{
	scoped_pod struct pod *pod = NULL;
	if (process && !process->exit_ns)
		pods_find(self->pods, process->cgroup, &pod);
	// The kubelet drops a container's id from the pod's status as soon as it has a successor.
	if (!pod || (process->pod && *process->pod->container && !*pod->container))
		return NULL;
	struct pod_info info = pod_describe(pod);
	if (pod_is(process->pod, &info))
		return NULL;
	scoped_buffer struct buffer payload = { 0 };
	struct record record =
		builtin_record(RECORD_POD, time_ns, process->pid, process->pid, &info, &payload);
	model_apply(self->trace->model, &record);
	return self->next->write(self->next, &record);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct pod_sink *self = CONTAINER_OF(sink, struct pod_sink, sink);
	TRY(self->next->write(self->next, record));
	sink->done = self->next->done;
	if (sink->done || record_kind(record) != RECORD_PROCESS)
		return NULL;
	return identify(self, model_find_process(self->trace->model, record->pid), record->time_ns);
}

static struct error *identify_all(struct pod_sink *self, uint64_t time_ns)
{
	// Applying a record may forget the dead, which changes the map.
	ARRAY(uint32_t) pids = { 0 };
	map_for_each(slot, model_processes(self->trace->model))
		*array_add(&pids) = (uint32_t)slot->key;
	struct error *err = NULL;
	for (size_t i = 0; i < pids.count && !err; i++)
		err = identify(self, model_find_process(self->trace->model, pids.items[i]),
			       time_ns);
	array_deinit(&pids);
	return err;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct pod_sink *self = CONTAINER_OF(sink, struct pod_sink, sink);
	uint64_t version = pods_version(self->pods);
	if (version != self->version) {
		self->version = version;
		TRY(identify_all(self, time_ns));
	}
	struct error *err = sink_advance(self->next, time_ns);
	sink->done = self->next->done;
	return err;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	return sink_finish(CONTAINER_OF(sink, struct pod_sink, sink)->next, end_ns);
}

void pod_sink_init(struct pod_sink *sink, struct trace *trace, struct pods *pods, struct sink *next)
{
	*sink = (struct pod_sink){
		.sink = { .write = write_record, .advance = advance, .finish = finish },
		.next = next,
		.trace = trace,
		.pods = pods,
	};
}
