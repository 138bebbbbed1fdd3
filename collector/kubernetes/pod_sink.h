// A sink before another that puts a RECORD_POD behind each process that is in a pod, and another
// whenever its pod changes. The identity is thus there from the process's first record.
#pragma once

#include "collector/kubernetes/pods.h"
#include "collector/model/trace.h"
#include "collector/record/sink.h"

struct pod_sink {
	struct sink sink;
	struct sink *next;
	struct trace *trace;
	struct pods *pods;
	uint64_t version; // Of the table, when all processes were last looked at.
};

// What it points to must outlive it. It needs no clean-up.
void pod_sink_init(struct pod_sink *sink, struct trace *trace, struct pods *pods,
		   struct sink *next);
