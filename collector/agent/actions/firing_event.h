// The Kubernetes Event that a firing leaves on its pod.
#pragma once

#include "collector/agent/rules/engine.h"
#include "collector/kubernetes/pod_events.h"

// Never blocks. Does nothing if `events` is NULL, the process is in no known pod, or the
// configuration says so.
void firing_leave_event(const struct firing *firing, const char *process_name,
			struct pod_events *events);
