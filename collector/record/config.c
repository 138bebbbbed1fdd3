#include "collector/record/config.h"

const char *const session_choice_names[] = { "auto", "user-events", "stream", NULL };
const char *const rundown_choice_names[] = { "start", "end", "none", NULL };

void recording_config_init(struct recording_config *config)
{
	*config = (struct recording_config){ .frequency_hz = 999,
					     .min_wait_ns = 100 * NS_PER_US,
					     .target.port_max_connections = 256 };
}
