#include "collector/agent/agent.h"
#include "collector/agent/rules/replay.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/store/replay.h"

struct agent_options {
	const char *path, *trace_path, *identity_path;
	bool check, json;
};

static struct error *set_path(void *context, const char *value)
{
	struct agent_options *options = context;
	if (options->path)
		return error_usage("name one configuration file");
	options->path = value;
	return NULL;
}

static void describe(const struct agent_config *config)
{
	printf("The configuration is valid: the last %s in at most %s, and %s.\n",
	       text_duration(config->window_ns).text, text_size(config->ring_size).text,
	       text_counted(config->rules.count, "rule").text);
	array_for_each(rule, &config->rules) {
		printf("  %s: %s ->", rule->name, rule->when.title);
		array_for_each(action, &rule->actions)
			printf(" %s", action_name(action->kind));
		putchar('\n');
	}
}

static struct error *replay_rules(const struct agent_options *options, struct agent_config *config)
{
	struct replay_options wanted = { .identity_path = options->identity_path,
					 .need_names = true };
	struct replay *replay = NULL;
	TRY(replay_open(options->trace_path, &wanted, &replay));
	struct sink *sink = rule_replay_create(replay_trace(replay), config, options->json);
	struct error *err = replay_run(replay, sink);
	sink_destroy(sink);
	replay_close(replay);
	return err;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	struct agent_options options = { 0 };
	const struct command_option table[] = {
		{ OPERANDS, .read = set_path, .context = &options },
		{ "config", 'c', .read = set_path, .context = &options },
		{ "check", .flag = &options.check },
		{ "replay", .text = &options.trace_path },
		{ "json", .flag = &options.json },
		{ "identity", .text = &options.identity_path },
		{ 0 },
	};
	TRY(options_parse(argc, argv, table, NULL));
	if (!options.path)
		return error_usage("name the configuration with --config FILE");
	if (!options.trace_path && (options.json || options.identity_path))
		return error_usage("--json and --identity go with --replay");
	if (!options.check && !options.trace_path)
		return agent_run(options.path);
	struct agent_config *config = NULL;
	TRY(config_load(options.path, &config));
	if (options.check)
		describe(config);
	struct error *err = options.trace_path ? replay_rules(&options, config) : NULL;
	config_release(config);
	return err;
}

// clang-format off
COMMAND(agent, run, "Keep the last minutes of a node, and save them when a rule fires",
	"Usage: braid agent --config FILE [--check | --replay TRACE]\n"
	"\n"
	"Records GC pauses, scheduling and CPU samples into a ring in memory, runs rules on\n"
	"them, and serves an HTTP API and metrics. It reloads its configuration on SIGHUP,\n"
	"and when the kubelet changes a ConfigMap's file.\n"
	"\n"
	"Options:\n"
	"  -c, --config FILE   the configuration, in YAML\n"
	"      --check         only validate it\n"
	"      --replay TRACE  only print when its rules would have fired in a trace\n"
	"      --json          with --replay: one object a line\n"
	"      --identity FILE with --replay: the key of an encrypted trace\n"
	"\n"
	"Examples:\n"
	"  braid agent --config agent.yaml\n"
	"\n"
	"With this as agent.yaml:\n"
	"  targets: {all: true}\n"
	"  http: {address: \"127.0.0.1:52323\", token_file: /etc/braid/token}\n"
	"  flight_recorder: {window: 2m, max_size: 32MiB}\n"
	"  output: {directory: /var/lib/braid, max_size: 2GiB, compress: true}\n"
	"  rules:\n"
	"    - name: long-pause\n"
	"      when: {gc_pause: {longer_than: 100ms}}\n"
	"      do: [{snapshot: {after: 2s}}]\n"
	"      limit: {count: 5, per: 1h}\n");
// clang-format on
