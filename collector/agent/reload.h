// Puts a configuration in force in the running agent. One thread at a time.
#pragma once

#include "collector/agent/agent.h"

// The keys that can change, as config/changes.c lists them. Also for the first configuration.
void agent_apply(struct agent *agent, struct agent_config *config);
// Reads the file again, and logs what came of it. A bad file changes nothing.
void agent_reload(struct agent *agent);
