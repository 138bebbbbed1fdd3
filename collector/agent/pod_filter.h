// Takes out of a recording the processes of pods that have opted out and, if only some pods are
// wanted, all other processes. A process whose pod is not known yet stays in until it is.
#pragma once

#include "collector/agent/rules/rule.h"
#include "collector/kubernetes/pods.h"
#include "collector/platform/targets.h"

struct pod_filter; // Works on a thread of its own.

// Looks at the present targets before it returns. `wanted` is NULL to keep all but those that have
// opted out. The arguments must outlive the filter.
struct error *pod_filter_start(struct targets *targets, struct pods *pods,
			       const struct filter *wanted, struct pod_filter **out);
// Any thread: the table of pods has changed. Accepts NULL.
void pod_filter_wake(struct pod_filter *filter);
void pod_filter_stop(struct pod_filter *filter); // Frees it. Accepts NULL.
