// The agent's sink: feeds the flight recorder, explains pauses, and tells the rules and the
// statistics of .NET processes and what happens in them. It never blocks.
#pragma once

#include "collector/agent/agent.h"

struct intake *intake_create(struct agent *agent);
void intake_destroy(struct intake *intake); // Accepts NULL.
struct sink *intake_sink(struct intake *intake);
// How far the pipeline is behind the present. Any thread.
uint64_t intake_lag_ns(const struct intake *intake);
// How long ago the pipeline thread last came by. Any thread.
uint64_t intake_silence_ns(const struct intake *intake);
