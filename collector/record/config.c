#include "collector/record/config.h"

const char *const session_choice_names[] = { "auto", "user-events", "stream", NULL };
const char *const rundown_choice_names[] = { "start", "end", "none", NULL };
