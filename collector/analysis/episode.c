#include "collector/analysis/episode.h"

#include <fnmatch.h>
#include <xxhash.h>

#include "collector/model/names.h"

const char *const call_phase_names[] = { "dns", "connect", "tls", "connection_wait" };

void episode_process_init(struct episode_process *copy, const struct process *process)
{
	*copy = (struct episode_process){
		.serial = process->serial,
		.pid = process->pid,
		.name = must_strdup(process->name),
		.title = must_strdup(process_title(process)),
		.host = must_strdup(process->host),
		.container_id = must_strdup(process->container_id),
		.pod = pod_copy(process->pod),
	};
}

void episode_process_deinit(struct episode_process *copy)
{
	free_all(copy->name, copy->title, copy->host, copy->container_id);
	pod_destroy(copy->pod);
}

void culprit_deinit(struct culprit *culprit)
{
	array_for_each(frame, &culprit->stack)
		free_all(frame->module, frame->name);
	array_deinit(&culprit->stack);
	pod_destroy(culprit->pod);
	free_all(culprit->name, culprit->title);
}

void episode_deinit(struct episode *episode)
{
	array_deinit_each(&episode->culprits, culprit_deinit);
	array_for_each(lane, &episode->lanes) {
		free(lane->name);
		array_deinit(&lane->spans);
	}
	array_deinit_freeing_member(&episode->cpus, name);
	array_deinit_freeing_member(&episode->rivals, name);
	array_deinit(&episode->lanes);
	array_deinit(&episode->critical_path);
	free(episode->sentence);
}

size_t culprit_memory(const struct culprit *culprit)
{
	size_t bytes = text_memory(culprit->name) + text_memory(culprit->title) +
		       array_memory(&culprit->stack);
	array_for_each(frame, &culprit->stack)
		bytes += text_memory(frame->module) + text_memory(frame->name);
	return bytes + (culprit->pod ? KIB + text_memory(culprit->pod->labels_json) : 0);
}

size_t episode_memory(const struct episode *episode)
{
	size_t bytes = array_memory(&episode->culprits) + array_memory(&episode->lanes) +
		       array_memory(&episode->cpus) + array_memory(&episode->critical_path);
	array_for_each(culprit, &episode->culprits)
		bytes += culprit_memory(culprit);
	array_for_each(lane, &episode->lanes)
		bytes += text_memory(lane->name) + array_memory(&lane->spans);
	array_for_each(span, &episode->cpus)
		bytes += text_memory(span->name);
	array_for_each(rival, &episode->rivals)
		bytes += text_memory(rival->name);
	return bytes + array_memory(&episode->rivals);
}

bool route_matches(const char *pattern, const char *method, const char *route)
{
	return !pattern || fnmatch(pattern, route, 0) == 0 ||
	       (strchr(pattern, ' ') &&
		fnmatch(pattern, text_format("%s %s", method, route).text, 0) == 0);
}

uint64_t route_key(const char *method, const char *route)
{
	return XXH3_64bits_withSeed(route, strlen(route), XXH3_64bits(method, strlen(method)));
}

void episode_choose_verdict(struct episode *episode)
{
	episode->verdict = CAUSE_UNKNOWN;
	for_each_cause(cause, episode->type->causes)
		if (episode->causes_ns[cause] > episode->causes_ns[episode->verdict])
			episode->verdict = cause;
}

void culprit_set_stack(struct culprit *culprit, struct model *model, const uint64_t *frames,
		       size_t count)
{
	struct process *process = model_find_process(model, culprit->pid);
	for (size_t i = 0; i < count && frames[i] != FRAME_CUT; i++) {
		struct frame frame =
			process ? model_resolve(model, process, frames[i]) : (struct frame){ 0 };
		*array_add(&culprit->stack) = (struct culprit_frame){
			.address = frames[i],
			.module = must_strdup(frame_module(frame)),
			.name = frame.symbol ? must_strdup(frame.symbol->name) : NULL,
			.managed = frame.symbol && frame.symbol->module,
		};
	}
}
