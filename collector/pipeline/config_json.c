#include "collector/pipeline/config_json.h"

#include <inttypes.h>

#include "collector/base/text.h"

static void append_text(struct buffer *out, const char *before, const char *text)
{
	buffer_puts(out, before);
	text_append_json(out, span_of(text));
}

static void append_provider(struct buffer *out, const struct provider *provider)
{
	append_text(out, "{\"name\":", provider->name);
	buffer_printf(out, ",\"keywords\":\"0x%" PRIx64 "\",\"level\":%" PRIu32, provider->keywords,
		      provider->level);
	if (provider->arguments)
		append_text(out, ",\"arguments\":", provider->arguments);
	if (provider->allow_listed || provider->ids.count) {
		buffer_printf(out, ",\"%sevent_ids\":[", provider->allow_listed ? "" : "exclude_");
		for (size_t i = 0; i < provider->ids.count; i++)
			buffer_printf(out, "%s%" PRIu32, i ? "," : "", provider->ids.items[i]);
		buffer_u8(out, ']');
	}
	buffer_u8(out, '}');
}

static void append_target(struct buffer *out, const struct target_spec *target)
{
	buffer_printf(out, "{\"all\":%s,\"pids\":[", target->all ? "true" : "false");
	for (size_t i = 0; i < target->pids.count; i++)
		buffer_printf(out, "%s%" PRIu32, i ? "," : "", target->pids.items[i]);
	buffer_u8(out, ']');
	if (target->name)
		append_text(out, ",\"name\":", target->name);
	if (target->cgroup)
		append_text(out, ",\"cgroup\":", target->cgroup);
	if (target->command)
		append_text(out, ",\"command\":", target->command[0]);
	if (target->port_path)
		append_text(out, ",\"diagnostic_port\":", target->port_path);
	buffer_u8(out, '}');
}

void config_append_json(struct buffer *out, const struct recording_config *config,
			const struct config_info *obtained, const char *change_json)
{
	static const char *const scheduling[] = { "none", "switches", "full" };
	buffer_puts(out, "{\"braid\":\"" BRAID_VERSION "\",\"target\":");
	append_target(out, &config->target);
	buffer_puts(out, ",\"providers\":[");
	for (size_t i = 0; i < config->providers.count; i++) {
		buffer_puts(out, i ? "," : "");
		append_provider(out, &config->providers.items[i]);
	}
	buffer_puts(out, "],\"perf_events\":[");
	for (size_t i = 0; i < config->perf_events.count; i++)
		append_text(out, i ? "," : "", config->perf_events.items[i]);
	append_text(out, "],\"session\":", session_choice_names[config->session]);
	append_text(out, ",\"rundown\":", rundown_choice_names[config->rundown]);
	append_text(out, ",\"buffering_mode\":", config->block_when_full ? "Block" : "Drop");
	buffer_printf(out, ",\"frequency_hz\":%" PRIu32,
		      obtained->sample_period_ns ? config->frequency_hz : 0);
	append_text(out, ",\"scheduling\":", scheduling[obtained->scheduling]);
	if (config->thread_time)
		buffer_printf(out, ",\"min_wait_ns\":%" PRIu64, config->min_wait_ns);
	if (change_json)
		buffer_printf(out, ",\"change\":%s", change_json);
	buffer_u8(out, '}');
}
