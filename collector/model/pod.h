// The Kubernetes identity of a process.
#pragma once

#include "collector/base/json.h"
#include "collector/record/builtin.h"

struct pod {
	char *namespace_name, *name, *uid, *container, *labels_json;
};

struct pod *pod_create(const struct pod_info *info);
struct pod_info pod_describe(const struct pod *pod); // It borrows the pod's strings.
// Adds all but the labels to a JSON object that is open.
void pod_put_json_names(struct json *json, const struct pod *pod);
// These accept NULL.
struct pod *pod_copy(const struct pod *pod);
void pod_destroy(struct pod *pod);
bool pod_is(const struct pod *pod, const struct pod_info *info);

static inline void pod_destroy_indirect(struct pod **pod)
{
	pod_destroy(*pod);
}
#define scoped_pod scoped(pod_destroy_indirect)
