#include "collector/agent/agent.h"
#include "collector/base/text.h"
#include "collector/cli/command.h"

enum {
	OPTION_CHECK = OPTION_LONG,
};

struct agent_options {
	const char *path;
	bool check;
};

static struct error *handle_option(void *context, int option, const char *value)
{
	struct agent_options *options = context;
	if (option == OPTION_CHECK) {
		options->check = true;
		return NULL;
	}
	if (options->path)
		return error_usage("name one configuration file");
	options->path = value;
	return NULL;
}

static struct error *check(const char *path)
{
	struct agent_config *config = NULL;
	TRY(config_load(path, &config));
	printf("The configuration is valid: the last %s in at most %s, and %s.\n",
	       text_duration(config->window_ns).text, text_size(config->ring_size).text,
	       text_counted(config->rules.count, "rule").text);
	array_for_each(rule, &config->rules) {
		printf("  %s: %s ->", rule->name, condition_name(rule->when.kind));
		array_for_each(action, &rule->actions)
			printf(" %s", action_name(action->kind));
		putchar('\n');
	}
	config_release(config);
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	static const struct option table[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, OPTION_CHECK },
		{ 0 },
	};
	struct agent_options options = { 0 };
	TRY(options_parse(argc, argv, &(struct option_group){ table, handle_option, &options }, 1,
			  NULL));
	if (!options.path)
		return error_usage("name the configuration with --config FILE");
	return options.check ? check(options.path) : agent_run(options.path);
}

COMMAND(agent, .summary = "Keep the last minutes of a node, and save them when a rule fires",
	.help = "Usage: braid agent --config FILE [--check]\n\n"
		"Records GC pauses, scheduling and CPU samples into a ring in memory, runs rules "
		"on\n"
		"them, and serves an HTTP API and metrics. SIGHUP reloads the rules.\n\n"
		"Options:\n"
		"  -c, --config FILE   the configuration, in YAML\n"
		"      --check         only validate it\n\n"
		"Example:\n"
		"  braid agent --config agent.yaml\n\n"
		"With this as agent.yaml:\n"
		"  targets: {all: true}\n"
		"  http: {address: \"127.0.0.1:52323\", token_file: /etc/braid/token}\n"
		"  flight_recorder: {window: 2m, max_size: 32MiB}\n"
		"  output: {directory: /var/lib/braid, max_size: 2GiB, compress: true}\n"
		"  rules:\n"
		"    - name: long-pause\n"
		"      when: {gc_pause: {longer_than: 100ms}}\n"
		"      do: [{snapshot: {after: 2s}}]\n"
		"      limit: {count: 5, per: 1h}\n",
	.run = run);
