// Reads a PodList as it arrives, one pod at a time. The API server's cache answers with all of a
// node's pods at once, and their tree could take more memory than the rest of the agent.
#pragma once

#include "collector/kubernetes/pods.h"
#include "nettrace/base/error.h"

#define POD_MAX_JSON_SIZE (16 * MIB)

// Set `pods`, and leave the rest zero.
struct pod_list {
	struct pods *pods;
	struct buffer outline; // The list with its array empty.
	struct buffer item;
	unsigned depth;
	bool in_array, in_string, escaped, malformed;
};

void pod_list_deinit(struct pod_list *list);
// Puts each pod that is now whole into the table. False if this can be no list of pods.
bool pod_list_add(struct pod_list *list, struct span bytes);
// Gives the version from which to watch, to be freed.
struct error *pod_list_finish(struct pod_list *list, char **resource_version);
