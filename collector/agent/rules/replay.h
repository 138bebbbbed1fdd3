// Runs rules over a stored trace, and prints when they would have fired. No action is performed.
#pragma once

#include "collector/agent/config/config.h"

// Borrows both.
struct sink *rule_replay_create(struct trace *trace, struct agent_config *config, bool json);
