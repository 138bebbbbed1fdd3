#include "collector/pipeline/config_json.h"

#include <inttypes.h>

static void put_ids(struct json *json, const char *key, const uint32_t *ids, size_t count)
{
	json_open(json, key, '[');
	for (size_t i = 0; i < count; i++)
		json_put_number(json, NULL, ids[i]);
	json_close(json, "]");
}

void provider_open_json(struct json *json, const struct provider *provider)
{
	json_open(json, NULL, '{');
	json_put_text(json, "name", provider->name);
	buffer_printf(json_put(json, "keywords"), "\"0x%" PRIx64 "\"", provider->keywords);
	json_put_number(json, "level", provider->level);
}

static void put_provider(struct json *json, const struct provider *provider)
{
	provider_open_json(json, provider);
	if (provider->arguments)
		json_put_text(json, "arguments", provider->arguments);
	if (provider->allow_listed || provider->ids.count)
		put_ids(json, provider->allow_listed ? "event_ids" : "exclude_event_ids",
			provider->ids.items, provider->ids.count);
	json_close(json, "}");
}

static void put_target(struct json *json, const struct target_spec *target)
{
	json_open(json, "target", '{');
	json_put_boolean(json, "all", target->all);
	put_ids(json, "pids", target->pids.items, target->pids.count);
	if (target->name)
		json_put_text(json, "name", target->name);
	if (target->cgroup)
		json_put_text(json, "cgroup", target->cgroup);
	if (target->command)
		json_put_text(json, "command", target->command[0]);
	if (target->port_path)
		json_put_text(json, "diagnostic_port", target->port_path);
	json_close(json, "}");
}

void config_append_json(struct buffer *out, const struct recording_config *config,
			const struct config_info *obtained, const char *change_json)
{
	struct json *json = &(struct json){ .out = out, .style = JSON_TIGHT };
	json_open(json, NULL, '{');
	json_put_text(json, "braid", BRAID_VERSION);
	put_target(json, &config->target);
	json_for_each(json, "providers", provider, &config->providers)
		put_provider(json, provider);
	json_for_each(json, "perf_events", name, &config->perf_events)
		json_put_text(json, NULL, *name);
	json_put_text(json, "session", session_choice_names[config->session]);
	json_put_text(json, "rundown", rundown_choice_names[config->rundown]);
	json_put_text(json, "buffering_mode", config->block_when_full ? "Block" : "Drop");
	json_put_number(json, "frequency_hz",
			obtained->sample_period_ns ? config->frequency_hz : 0);
	json_put_text(json, "scheduling", scheduling_names[obtained->scheduling]);
	if (config->thread_time)
		json_put_number(json, "min_wait_ns", config->min_wait_ns);
	if (config->budget.share)
		buffer_printf(json_put(json, "budget_percent"), "%g", 100 * config->budget.share);
	if (config->faults_in_pauses)
		json_put_text(json, "stalls", "in_pauses");
	if (change_json)
		json_put_raw(json, "change", change_json);
	json_close(json, "}");
}
