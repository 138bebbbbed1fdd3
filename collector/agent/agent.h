// The node agent. This is what its parts share: the members are set before any thread that uses
// them starts, and outlive all of those.
#pragma once

#include "collector/agent/config/config.h"
#include "collector/pipeline/recorder.h"

struct agent {
	const char *config_path;
	const struct agent_config *config; // As at the start; rules_config is the latest.

	const char *host; // The node's name in Kubernetes, where the host name is only the pod's.

	struct recorder *recorder;
	struct flight *flight;
	struct snapshots *snapshots;
	struct agent_sink *sink;
	struct statistics *statistics;
	struct profiles *profiles;
	struct rules *rules;
	struct urgency *urgency;
	struct subscriptions *subscriptions;
	struct jobs *jobs;
	struct operations *operations;
	struct artifacts *artifacts;
	struct output_watch *output_watch;
	struct uploader *uploader;
	struct pods *pods; // Empty without Kubernetes.
	struct pod_watch *pod_watch; // Or NULL.
	struct pod_events *pod_events; // Or NULL.
	_Atomic uint64_t longest_window_ns; // That the ring has had.
	atomic_bool config_refused, restart_needed; // By the last reload, and the last good one.
	_Atomic uint64_t failed_reloads, dropped_firings, incomplete_snapshots;
	_Atomic bool has_page; // An artifact's page is being made or sent.
};

// Runs until SIGINT, SIGTERM or SIGQUIT. Call it before the program has other threads.
struct error *agent_run(const char *config_path);
