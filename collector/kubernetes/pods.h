// The pods of this node, as the API server last described them. Any thread may use the table.
#pragma once

#include <jansson.h>

#include "collector/model/pod.h"

// A pod with this annotation set to "false" is left alone.
#define POD_RECORD_ANNOTATION "braid/record"

struct pods;

enum pod_lookup {
	POD_NONE, // The cgroup is no pod's.
	POD_UNKNOWN,
	POD_KNOWN, // Its container may be empty still: the kubelet reports ids after the start.
	POD_OPTED_OUT,
};

struct pods *pods_create(void);
void pods_destroy(struct pods *pods); // Accepts NULL.

// These take a Pod object of the Kubernetes API, and ignore one that is malformed.
void pods_put(struct pods *pods, const json_t *pod);
void pods_remove(struct pods *pods, const json_t *pod);
// Around the pods_put of every pod there is: the end forgets the others.
void pods_begin_listing(struct pods *pods);
void pods_end_listing(struct pods *pods);
// Learns names, but no labels, from the kubelet's folder of logs, usually /var/log.
void pods_read_kubelet_logs(struct pods *pods, const char *log_directory);

uint64_t pods_version(struct pods *pods); // Grows with every change.
// For a pod that is known or has opted out, these give a copy.
enum pod_lookup pods_find(struct pods *pods, const char *cgroup_path, struct pod **out);
enum pod_lookup pods_find_process(struct pods *pods, uint32_t pid, struct pod **out);
// The uid by which the kubelet and `kubectl describe` know a pod, to be freed. It differs from the
// API's for a static pod.
char *pods_kubelet_uid(struct pods *pods, const char *uid);

// The member "pod", with its labels; null for NULL.
void pod_put_json(struct json *json, const struct pod *pod);
