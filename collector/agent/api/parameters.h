// Turns dotnet-monitor's parameters and request bodies into actions. Failures are ERROR_USAGE.
#pragma once

#include "collector/agent/rules/rule.h"

// "Cpu,Http", or the profiles of `braid record`.
struct error *api_trace_presets(const char *names, struct action *action);
// Seconds, or -1 for as long as a capture may last.
struct error *api_duration(const char *text, struct action *action);
// "WithHeap", or the types of a rule's `coredump`.
struct error *api_dump_type(const char *text, struct action *action);
// {"providers": [{"name", "keywords", "eventLevel", "arguments"}], "requestRundown",
// "bufferSizeInMB"}. Keys may be in any case.
struct error *api_trace_body(struct span body, struct action *action);
struct error *api_default_counters(struct action *action);
// {"includeDefaultProviders", "providers": [{"providerName", "counterNames"}],
// "meters": [{"meterName", "instrumentNames"}]}
struct error *api_counters_body(struct span body, struct action *action);
