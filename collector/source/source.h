// What produces records live. A source runs threads of its own, and pushes into the merger.
#pragma once

#include "collector/merge/merger.h"
#include "collector/platform/targets.h"
#include "collector/source/pace.h"

struct dotnet_source;
struct launch_port;
struct module_store;
struct touch_inbox;
struct watches;

// It, and all that it points to, outlives the sources.
struct source_context {
	const struct recording_config *config;
	// The trace's start. What existed before is stamped with it, and the merger is held there
	// until every source has started. Nothing is stamped earlier.
	uint64_t start_ns;
	const struct pace *pace;
	struct targets *targets;
	struct schemas *schemas;
	struct merger *merger;
	struct module_store *modules;
	struct touch_inbox *touches;
	struct watches *watches;
	struct launch_port *launch_port; // NULL unless a command is launched.
	// Another recording of this program, whose ways of reaching runtimes are used too; or NULL.
	struct dotnet_source *parent_source;
};

struct source {
	// Begins to stop, and returns at once. By the deadline the source gives up on slow targets.
	void (*stop)(struct source *source, uint64_t deadline_ns);
	// Waits for the stop, pushes the rest, closes its inputs and frees it. Returns what went
	// wrong, if the recording should count as failed. The merger is consumed meanwhile.
	struct error *(*finish)(struct source *source);
	_Atomic bool failed; // Set by the source to end the recording; `finish` says why.
};
