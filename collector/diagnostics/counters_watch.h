// Counters from a session of their own, outside any recording.
#pragma once

#include "collector/clr/counters.h"
#include "collector/diagnostics/ipc.h"

// Runs a session of its own on this thread until the time has passed (0: never), `cancel` is set
// (it may be NULL) or the process has ended. None of these is a failure. See startup.h first.
struct error *counters_watch(struct ipc_endpoint *endpoint,
			     const struct counter_selection *selection, uint64_t duration_ns,
			     const _Atomic bool *cancel, counter_handler *handle, void *context);
