#include "collector/record/config.h"

#include <strings.h>

#define LEAST_PERCENT 0.1
#define MOST_PERCENT 100000

const char *const session_choice_names[] = { "auto", "user-events", "stream", NULL };
const char *const rundown_choice_names[] = { "start", "end", "none", NULL };

void recording_config_init(struct recording_config *config)
{
	*config = (struct recording_config){ .frequency_hz = 999,
					     .min_wait_ns = 100 * NS_PER_US,
					     .target.port_max_connections = 256 };
}

struct error *budget_parse(struct budget *budget, const char *text)
{
	*budget = (struct budget){ 0 };
	if (strcasecmp(text, "off") == 0)
		return NULL;
	char *end = NULL;
	double percent = strtod(text, &end);
	size_t digits = strspn(text, "0123456789.");
	end += strspn(end, " ");
	if (!digits || strspn(text + digits, " %") != strlen(text + digits) ||
	    (*end && strcmp(end, "%") != 0) || percent < LEAST_PERCENT || percent > MOST_PERCENT)
		return error_usage(
			"'%s' is neither a percentage of one core from %g to %d, such as "
			"2 or 0.5%%, nor off",
			text, LEAST_PERCENT, MOST_PERCENT);
	budget->share = percent / 100;
	return NULL;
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
