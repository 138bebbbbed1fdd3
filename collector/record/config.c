#include "collector/record/config.h"

const char *const session_choice_names[] = { "auto", "user-events", "stream", NULL };
const char *const rundown_choice_names[] = { "start", "end", "none", NULL };

void recording_config_init(struct recording_config *config)
{
	*config = (struct recording_config){ .frequency_hz = 999,
					     .min_wait_ns = 100 * NS_PER_US,
					     .target.port_max_connections = 256 };
}

bool recording_config_has_stacks(const struct recording_config *config)
{
	return config->cpu_sampling || recording_config_has_wait_stacks(config) ||
	       config->thread_stacks || config->page_faults || config->page_touches;
}

bool recording_config_has_more_stacks(const struct recording_config *config,
				      const struct recording_config *than)
{
	return config->thread_time > than->thread_time ||
	       config->long_waits > recording_config_has_wait_stacks(than) ||
	       config->thread_stacks > than->thread_stacks ||
	       config->page_touches > than->page_touches;
}
