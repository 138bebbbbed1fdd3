// Gives up on the target of a capture that cannot answer, since the capture holds one of the few
// turns that all processes share, and the agent's stop waits for it.
#pragma once

#include "collector/agent/actions/actions.h"
#include "collector/diagnostics/ipc.h"

// Starts as zeros.
struct capture_watch {
	const struct task *task;
	struct ipc_endpoint *endpoint;
	_Atomic uint64_t next_look_ns, halted_since_ns;
	_Atomic bool found_halted;
};

// Gets the endpoint of the task's subject. Fails if that is stopped or frozen.
struct error *capture_watch_init(struct capture_watch *watch, const struct task *task);
void capture_watch_deinit(struct capture_watch *watch);
// Takes the capture's outcome, and names the true cause if the watch ended it.
struct error *capture_watch_explain(const struct capture_watch *watch, struct error *err);
