// Tells the names of the agent's own files from all others, such as those that a client makes up.
#pragma once

#define ARTIFACT_NAME_SIZE 160
#define SUMMARY_ENDING ".json"

// The ending of a name that we could have made, or NULL.
const char *artifact_name_ending(const char *name);
