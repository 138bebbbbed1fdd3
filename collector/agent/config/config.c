#include "collector/agent/config/config.h"

#include "collector/base/text.h"
#include "collector/clr/providers.h"
#include "collector/platform/cpus.h"
#include "collector/store/nettrace_sink.h"

#define IN_CONFIG(member) .offset = offsetof(struct agent_config, member)
#define DEFAULT_ADDRESS "127.0.0.1:52323"
#define STANDING_PROFILES "gc-collect,sched,cpu-sampling,memory"
#define LEAST_BUDGET 0.01
#define CPUS_OF_THE_LEAST_BUDGET 4
// On a large node the budget alone would let one process pay for all.
#define STORM_SHARE 0.04
#define DEFAULT_MAX_ROUTES 50
#define MAX_SIZE_IN_A_TRACE (48 * KIB)
#define DEFAULT_FREQUENCY_HZ 19 // A prime, so that it keeps step with no timer.

static struct error *read_pods(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "namespace", setting_string, IN_CONFIG(pods.namespace_name) },
		{ "labels", setting_labels, IN_CONFIG(pods.labels) },
		{ 0 },
	};
	((struct agent_config *)out)->only_pods = true;
	return setting_mapping(setting, keys, out);
}

static struct error *read_targets(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "all", setting_bool, IN_CONFIG(recording.target.all) },
		{ "cgroup", setting_string, IN_CONFIG(recording.target.cgroup) },
		{ "pods", .read = read_pods },
		{ 0 },
	};
	struct agent_config *config = out;
	struct target_spec *target = &config->recording.target;
	TRY(setting_mapping(setting, keys, config));
	if (target->all && (target->cgroup || config->only_pods))
		return setting_error(setting, "'all' goes with neither 'cgroup' nor 'pods'");
	target->all |= config->only_pods && !target->cgroup;
	return NULL;
}

static struct error *read_small_count(struct setting setting, void *out)
{
	uint64_t number;
	TRY(setting_number(setting, 1, 10000, &number));
	*(uint32_t *)out = (uint32_t)number;
	return NULL;
}

static const struct setting_key port_keys[] = {
	{ "path", setting_string, IN_CONFIG(recording.target.port_path), .required = true },
	{ "max_connections", read_small_count, IN_CONFIG(recording.target.port_max_connections) },
	{ 0 },
};

static struct error *read_address(struct setting setting, void *out)
{
	TRY(setting_string(setting, out));
	return setting_wrap(setting, http_check_address(*(const char **)out));
}

static const struct setting_key tls_keys[] = {
	{ "certificate_file", setting_string, IN_CONFIG(http.certificate_file), .required = true },
	{ "key_file", setting_string, IN_CONFIG(http.key_file), .required = true },
	{ 0 },
};

static struct error *read_http(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "address", read_address, IN_CONFIG(http.address) },
		{ "token_file", setting_string, IN_CONFIG(http.token_file) },
		{ "tls", .keys = tls_keys },
		{ "max_connections", IN_CONFIG(http.max_connections), .min = 2, .max = 512 },
		{ "timeout", setting_period, IN_CONFIG(http.timeout_ns) },
		{ 0 },
	};
	((struct agent_config *)out)->http.address = DEFAULT_ADDRESS;
	return setting_mapping(setting, keys, out);
}

static struct error *read_frequency(struct setting setting, void *out)
{
	uint64_t number;
	TRY(setting_number(setting, 0, 10000, &number));
	*(uint32_t *)out = (uint32_t)number;
	return NULL;
}

static struct error *read_session(struct setting setting, void *out)
{
	return setting_choice(setting, session_choice_names, out);
}

bool config_means_no_budget(const char *text)
{
	// YAML 1.1 makes false of off, and so tools write that back.
	return text && (!strcasecmp(text, "off") || !strcasecmp(text, "false"));
}

static struct error *read_budget(struct setting setting, void *out)
{
	const char *text;
	TRY(setting_string(setting, &text));
	return setting_wrap(setting,
			    budget_parse(out, config_means_no_budget(text) ? "off" : text));
}

static struct budget default_budget(void)
{
	double further = (double)sub_or_zero(cpu_online_count(), CPUS_OF_THE_LEAST_BUDGET);
	return (struct budget){ .share = LEAST_BUDGET * (1 + further / 4),
				.storm_share = STORM_SHARE };
}

static const struct setting_key flight_recorder_keys[] = {
	{ "window", setting_period, IN_CONFIG(window_ns) },
	{ "max_size", setting_size, IN_CONFIG(ring_size) },
	{ "frequency", read_frequency, IN_CONFIG(recording.frequency_hz) },
	{ "profile", setting_presets, IN_CONFIG(recording), .list = true },
	{ "providers", setting_providers, IN_CONFIG(recording.providers), .list = true },
	{ "session", read_session, IN_CONFIG(recording.session) },
	{ 0 },
};

static struct error *add_recipient(struct setting setting, void *out)
{
	const char **recipient = array_add((struct string_list *)out);
	TRY(setting_string(setting, recipient));
	return setting_wrap(setting, nettrace_sink_check_recipient(*recipient));
}

static const struct setting_key output_keys[] = {
	{ "directory", setting_string, IN_CONFIG(output.directory) },
	{ "max_size", setting_size, IN_CONFIG(output.max_size) },
	{ "compress", setting_bool, IN_CONFIG(output.compress) },
	{ "recipients", add_recipient, IN_CONFIG(output.recipients), .list = true },
	{ 0 },
};

static struct error *read_url(struct setting setting, void *out)
{
	TRY(setting_string(setting, out));
	return setting_wrap(setting, url_check(*(const char **)out));
}

static struct error *read_kubernetes(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "api_server", read_url, IN_CONFIG(kubernetes.api_server) },
		{ "node_name", setting_string, IN_CONFIG(kubernetes.node_name) },
		{ "token_file", setting_string, IN_CONFIG(kubernetes.token_file) },
		{ "ca_file", setting_string, IN_CONFIG(kubernetes.ca_file) },
		{ "events", setting_bool, IN_CONFIG(pod_events) },
		{ 0 },
	};
	((struct agent_config *)out)->use_kubernetes = true;
	return setting_mapping(setting, keys, out);
}

static const struct setting_key upload_keys[] = {
	{ "endpoint", read_url, IN_CONFIG(upload.endpoint), .required = true },
	{ "bucket", setting_string, IN_CONFIG(upload.bucket) },
	{ "prefix", setting_string, IN_CONFIG(upload.prefix) },
	{ "region", setting_string, IN_CONFIG(upload.region) },
	{ "credentials_file", setting_string, IN_CONFIG(upload.credentials_file) },
	{ "sts_endpoint", read_url, IN_CONFIG(upload.sts_endpoint) },
	{ "ca_file", setting_string, IN_CONFIG(upload.ca_file) },
	{ 0 },
};

static struct error *read_requests(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "max_routes", IN_CONFIG(max_routes), .min = 1, .max = 500 },
		{ 0 },
	};
	((struct agent_config *)out)->max_routes = DEFAULT_MAX_ROUTES;
	return setting_mapping(setting, keys, out);
}

static struct error *check_action(const struct agent_config *config, const char *rule,
				  const struct action *action)
{
	if (action->kind == ACTION_COREDUMP && !config->allow_memory_dumps)
		return error_usage(
			"the rule '%s' takes a coredump, which needs `allow_memory_dumps: true`",
			rule);
	if (action->kind == ACTION_SNAPSHOT && action->duration_ns >= config->window_ns)
		return error_usage("the snapshot of '%s' would not hold its cause: `after` must be "
				   "less than flight_recorder.window, %s",
				   rule, text_duration(config->window_ns).text);
	return NULL;
}

static struct error *check_rules(const struct agent_config *config)
{
	array_for_each(rule, &config->rules)
		array_for_each(action, &rule->actions)
			TRY(error_wrap(check_action(config, rule->name, action), "line %zu",
				       rule->line));
	return NULL;
}

// A rule turns a runtime's events on where it applies. The kernel's are the same for all.
static void add_kernel_events(struct recording_config *recording, const struct condition *when)
{
	struct provider_list standing = recording->providers;
	recording->providers = (struct provider_list){ 0 };
	condition_add_presets(when, recording);
	providers_deinit(&recording->providers);
	recording->providers = standing;
}

static struct error *read_root(struct setting root, struct agent_config *config)
{
	static const struct setting_key keys[] = {
		{ "targets", .read = read_targets },
		{ "diagnostic_port", .keys = port_keys },
		{ "http", .read = read_http },
		{ "flight_recorder", .keys = flight_recorder_keys },
		{ "budget", read_budget, IN_CONFIG(recording.budget) },
		{ "requests", .read = read_requests },
		{ "output", .keys = output_keys },
		{ "kubernetes", .read = read_kubernetes },
		{ "upload", .keys = upload_keys },
		{ "max_operations", IN_CONFIG(max_operations), .min = 1, .max = SETTING_MAX_COUNT },
		{ "allow_memory_dumps", setting_bool, IN_CONFIG(allow_memory_dumps) },
		{ "rules", rule_list_add, IN_CONFIG(rules), .list = true },
		{ 0 },
	};
	struct recording_config *recording = &config->recording;
	TRY(presets_apply(recording, STANDING_PROFILES));
	TRY(setting_mapping(root, keys, config));
	if (!recording->target.all && !recording->target.cgroup && !recording->target.port_path)
		return setting_error(root, "name what to record: `targets` with all, cgroup or "
					   "pods, or `diagnostic_port`");
	array_for_each(rule, &config->rules)
		add_kernel_events(recording, &rule->when);
	recording->cpu_sampling = recording->frequency_hz;
	recording->long_waits_named = recording->long_waits;
	recording->look_interval_ns = FINDING_WINDOW_NS;
	recording->memory_in_background = true;
	// Requests wait for memory at any time.
	recording->faults_in_pauses =
		budget_is_on(&recording->budget) && !recording->requests && !recording->thread_time;
	config->use_kubernetes |= config->only_pods;
	array_for_each(rule, &config->rules)
		TRY(condition_select_counter(&rule->when, &config->counters));
	config->as_written = setting_to_json(root);
	if (json_dumpb(config->as_written, NULL, 0, 0) > MAX_SIZE_IN_A_TRACE)
		return setting_error(
			root, "the settings, as JSON, exceed the %zu KiB that a trace has for them",
			MAX_SIZE_IN_A_TRACE / KIB);
	return check_rules(config);
}

struct error *config_parse(struct span text, struct agent_config **out)
{
	if (text.size > CONFIG_MAX_SIZE)
		return error_usage("the file is larger than %zu KiB", CONFIG_MAX_SIZE / KIB);
	struct agent_config *config = must_make(
		struct agent_config, .window_ns = 120 * NS_PER_S, .ring_size = 32 * MIB,
		.output = { .directory = "/var/lib/braid", .max_size = 2048 * MIB },
		.http = { .max_connections = 32, .timeout_ns = 30 * NS_PER_S }, .pod_events = true,
		.upload = { .region = "us-east-1" }, .max_operations = 3, .references = 1);
	recording_config_init(&config->recording);
	config->recording.frequency_hz = DEFAULT_FREQUENCY_HZ;
	config->recording.budget = default_budget();
	struct setting root;
	struct error *err = setting_load(text, &config->document, &root) ?: read_root(root, config);
	if (err)
		config_release(config);
	else
		*out = config;
	return err;
}

struct error *config_load(const char *path, struct agent_config **out)
{
	scoped_file FILE *file = fopen(path, "re");
	scoped_free uint8_t *bytes = must(malloc(CONFIG_MAX_SIZE + 1));
	size_t size = file ? fread(bytes, 1, CONFIG_MAX_SIZE + 1, file) : 0;
	if (!file || ferror(file))
		return error_usage("reading %s: %s", path, strerror(errno));
	return error_wrap(config_parse((struct span){ bytes, size }, out), "%s", path);
}

struct agent_config *config_retain(struct agent_config *config)
{
	config->references++;
	return config;
}

void config_release(struct agent_config *config)
{
	if (!config || --config->references)
		return;
	providers_deinit(&config->recording.providers);
	array_deinit(&config->pods.labels);
	array_deinit(&config->output.recipients);
	rule_list_deinit(&config->rules);
	counter_selection_deinit(&config->counters);
	json_decref(config->as_written);
	yaml_document_delete(&config->document);
	free(config);
}
