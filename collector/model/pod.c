#include "collector/model/pod.h"

#include "collector/base/memory.h"

struct pod *pod_create(const struct pod_info *info)
{
	return must_make(struct pod, .namespace_name = must_span_dup(info->namespace_name),
			 .name = must_span_dup(info->name), .uid = must_span_dup(info->uid),
			 .container = must_span_dup(info->container),
			 .labels_json = must_span_dup(info->labels_json));
}

struct pod_info pod_describe(const struct pod *pod)
{
	return (struct pod_info){ span_of(pod->namespace_name), span_of(pod->name),
				  span_of(pod->uid), span_of(pod->container),
				  span_of(pod->labels_json) };
}

struct pod *pod_copy(const struct pod *pod)
{
	if (!pod)
		return NULL;
	struct pod_info info = pod_describe(pod);
	return pod_create(&info);
}

void pod_destroy(struct pod *pod)
{
	if (!pod)
		return;
	free_all(pod->namespace_name, pod->name, pod->uid, pod->container, pod->labels_json, pod);
}

bool pod_is(const struct pod *pod, const struct pod_info *info)
{
	return pod && span_equals(info->uid, pod->uid) && span_equals(info->name, pod->name) &&
	       span_equals(info->namespace_name, pod->namespace_name) &&
	       span_equals(info->container, pod->container) &&
	       span_equals(info->labels_json, pod->labels_json);
}

void pod_put_json_names(struct json *json, const struct pod *pod)
{
	json_put_text(json, "namespace", pod->namespace_name);
	json_put_text(json, "name", pod->name);
	json_put_text(json, "uid", pod->uid);
	json_put_text(json, "container", pod->container);
}
