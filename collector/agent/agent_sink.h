// The agent's sink: feeds the analyses, the rules, the statistics and the flight recorder, and
// notices when a .NET process is gone. It never blocks.
#pragma once

#include "collector/agent/agent.h"

struct agent_sink *agent_sink_create(struct agent *agent);
void agent_sink_destroy(struct agent_sink *sink); // Accepts NULL.
struct sink *agent_sink_input(struct agent_sink *sink);
// How far the pipeline is behind the present. Any thread.
uint64_t agent_sink_lag_ns(const struct agent_sink *sink);
// How long ago the pipeline thread last came by. Any thread.
uint64_t agent_sink_silence_ns(const struct agent_sink *sink);
