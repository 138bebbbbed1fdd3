// The agent's configuration file. docs/agent.md describes each key. Once read it never changes,
// and is counted by references, since actions outlive a reload.
#pragma once

#include "collector/agent/artifacts/upload.h"
#include "collector/agent/rules/rule.h"
#include "collector/http/server.h"
#include "collector/kubernetes/pod_watch.h"

#define CONFIG_MAX_SIZE (256 * KIB)

struct agent_config {
	struct recording_config recording; // What the flight recorder takes, and of whom.
	bool only_pods;
	struct filter pods; // With `only_pods`.
	uint64_t window_ns, ring_size;

	struct output_config {
		const char *directory;
		uint64_t max_size;
		bool compress;
		struct string_list recipients;
	} output;
	struct http_options http;
	bool use_kubernetes, pod_events;
	struct kubernetes_options kubernetes;
	struct upload_options upload;
	uint64_t max_operations;
	uint64_t max_routes; // In /metrics, of each application; 0 if requests are not counted.
	bool allow_memory_dumps;
	struct rule_list rules;
	struct counter_selection counters; // That any rule looks at.

	json_t *as_written;
	yaml_document_t document; // Holds the strings.
	_Atomic unsigned references;
};

// These fail with ERROR_USAGE, and name the line. They open no file that the text names.
struct error *config_parse(struct span text, struct agent_config **out);
struct error *config_load(const char *path, struct agent_config **out);
bool config_means_no_budget(const char *text); // The value of `budget`, or NULL if it has none.

struct agent_config *config_retain(struct agent_config *config);
void config_release(struct agent_config *config); // Accepts NULL.
