#include "collector/agent/reload.h"

#include "collector/agent/actions/operations.h"
#include "collector/agent/artifacts/credentials.h"
#include "collector/agent/config/changes.h"
#include "collector/agent/rules/engine.h"
#include "collector/agent/rules/urgency.h"
#include "collector/agent/statistics.h"
#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/http/json_tree.h"
#include "collector/pipeline/budget/governor.h"
#include "collector/store/flight/flight.h"

static void warn_of_blind_rules(const struct agent *agent, const struct agent_config *config)
{
	array_for_each(rule, &config->rules)
		if (!agent->pod_watch && filter_needs_pod(&rule->filter))
			log_warning("the rule '%s' filters by pod, and will never fire without the "
				    "key `kubernetes`",
				    rule->name);
	if (recording_config_has_more_stacks(&config->recording, &agent->config->recording))
		log_warning("the stacks that the new rules need are recorded from the next start; "
			    "until then some findings are missed");
}

static void note_in_trace(struct agent *agent, const struct agent_config *config)
{
	scoped_json json_t *settings =
		config_in_force(agent->config->as_written, config->as_written);
	if (!json_object_get(settings, "rules"))
		json_object_set_new(settings, "rules", json_array());
	json_object_set_new(settings, "allow_memory_dumps",
			    json_string(config->allow_memory_dumps ? "true" : "false"));
	scoped_buffer struct buffer text = { 0 };
	struct json change = { .out = &text };
	json_open(&change, NULL, '{');
	json_put_tree(&change, "agent", settings);
	json_close(&change, "}");
	recorder_note_change(agent->recorder, buffer_text(&text));
}

void agent_apply(struct agent *agent, struct agent_config *config)
{
	warn_of_blind_rules(agent, config);
	agent->longest_window_ns = max_u64(agent->longest_window_ns, config->window_ns);
	flight_resize(agent->flight, config->window_ns, config->ring_size);
	artifacts_set_quota(agent->artifacts, config->output.max_size);
	operations_set_limit(agent->operations, config->max_operations);
	uploader_configure(agent->uploader, config);
	urgency_configure(agent->urgency, &config->rules);
	rules_configure(agent->rules, config, clock_now_ns());
	statistics_limit_routes(agent->statistics, config->max_routes);
	governor_resize(recorder_governor(agent->recorder), config->recording.budget);
	note_in_trace(agent, config);
}

static void tell_of_fixed_keys(struct agent *agent, const struct agent_config *config)
{
	scoped_buffer struct buffer keys = { 0 };
	config_append_fixed_changes(&keys, agent->config->as_written, config->as_written);
	if (keys.size)
		log_warning("the change of %s takes effect at the next start", buffer_text(&keys));
	agent->restart_needed = keys.size || recording_config_has_more_stacks(
						     &config->recording, &agent->config->recording);
}

void agent_reload(struct agent *agent)
{
	struct agent_config *config = NULL;
	struct error *err = config_load(agent->config_path, &config);
	if (!err && config->upload.endpoint)
		err = credentials_check(&config->upload);
	agent->config_refused = err;
	if (err) {
		agent->failed_reloads++;
		log_error(error_wrap(err, "the old rules stay in force, as do all other settings"));
	} else {
		tell_of_fixed_keys(agent, config);
		agent_apply(agent, config);
		log_info("reloaded %s: %s", agent->config_path,
			 text_counted(config->rules.count, "rule").text);
	}
	config_release(config);
}
