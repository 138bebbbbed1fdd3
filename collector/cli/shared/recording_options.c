#include "collector/cli/shared/recording_options.h"

#include "collector/base/text.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/ipc_message.h"
#include "collector/record/schema.h"

#define OWN_FAILURE_EXIT_CODE 125
#define STORM_SHARE 0.1
#define FEWER_SAMPLES_HZ 249
#define FEWER_WAITS_NS (500 * NS_PER_US)

void recording_options_deinit(struct recording_options *options)
{
	providers_deinit(&options->config.providers);
	array_deinit_freeing(&options->config.perf_events);
	array_deinit(&options->config.target.pids);
	array_deinit(&options->allowed_ids);
	array_deinit(&options->denied_ids);
	free(options->port_path);
}

void recording_take_fewer_stacks(struct recording_config *config)
{
	config->frequency_hz = FEWER_SAMPLES_HZ;
	config->min_wait_ns = FEWER_WAITS_NS;
}

static struct error *add_pid(void *context, const char *value)
{
	struct target_spec *target = context;
	uint64_t pid;
	TRY(parse_number(value, 1, UINT32_MAX, &pid)); // A merged trace has made-up ones.
	array_for_each(known, &target->pids)
		if (*known == pid)
			return NULL;
	*array_add(&target->pids) = (uint32_t)pid;
	return NULL;
}

static struct error *set_port(void *context, const char *value)
{
	static const char *const modes[] = { "listen", "connect", NULL };
	struct recording_options *options = context;
	struct target_spec *target = &options->config.target;
	const struct command_option mode = { .toggle = &target->port_connect, .names = modes };
	const char *comma = strrchr(value, ',');
	if (comma)
		TRY(option_store(&mode, comma + 1));
	free(options->port_path);
	options->port_path = must(strndup(value, comma ? (size_t)(comma - value) : strlen(value)));
	return option_store(&(struct command_option){ .once = &target->port_path },
			    options->port_path);
}

static struct error *refuse_operand(void *context, const char *value)
{
	return error_usage("unexpected word '%s'; a command to launch goes after --", value);
}

struct error *target_options_parse(struct recording_options *options, int argc, char **argv,
				   const struct command_option *own, char ***command)
{
	options->recorder.stop_on_enter = true;
	recording_config_init(&options->config);
	options->config.budget.storm_share = STORM_SHARE;
	if (options->change_defaults)
		options->change_defaults(&options->config);
	struct target_spec *target = &options->config.target;
	const struct command_option table[] = {
		{ OPERANDS, .read = refuse_operand },
		{ "process-id", 'p', .read = add_pid, .context = target },
		{ "name", 'n', .once = &target->name },
		{ "all", 'a', .flag = &target->all },
		{ "cgroup", .once = &target->cgroup },
		{ "diagnostic-port", .read = set_port, .context = options },
		{ "max-connections", .u32 = &target->port_max_connections, .min = 1, .max = 65536 },
		{ .more = own },
	};
	return options_parse(argc, argv, table, command);
}

struct error *recording_add_perf_events(void *context, const char *value)
{
	struct recording_config *config = context;
	scoped_free char *copy = must_strdup(value);
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, ",");
		const char *colon = strchr(name, ':');
		if (!colon || colon == name || !colon[1])
			return error_usage(
				"'%s' is not of the form system:event, as in sched:sched_wakeup",
				name);
		bool known = false;
		array_for_each(other, &config->perf_events)
			known |= strcmp(*other, name) == 0;
		if (!known)
			*array_add(&config->perf_events) = must_strdup(name);
	}
	return NULL;
}

static struct error *set_ring_size(void *size, const char *text)
{
	uint64_t bytes;
	TRY(parse_size(text, &bytes));
	if (bytes < 4 * KIB || bytes > 1024 * MIB || (bytes & (bytes - 1)))
		return error_usage("'%s' is not a power of two from 4KiB to 1GiB", text);
	*(size_t *)size = bytes;
	return NULL;
}

static void keep_named(struct recording_options *options, const struct provider_list *named)
{
	const struct provider *clr = providers_find(named, PROVIDER_CLR);
	options->named_keywords |= clr ? clr->keywords : 0;
}

static struct error *add_providers(void *context, const char *value)
{
	struct recording_options *options = context;
	scoped(providers_deinit) struct provider_list named = { 0 };
	TRY(providers_parse(&named, value));
	keep_named(options, &named);
	return providers_parse(&options->config.providers, value);
}

static struct error *set_budget(void *budget, const char *value)
{
	return budget_parse(budget, value);
}

static struct error *add_presets(void *context, const char *value)
{
	struct recording_options *options = context;
	options->adds_presets |= *value == '+';
	options->has_presets = true;
	if (*value != '+')
		options->named_events = options->named_events ?: "profile";
	return presets_apply(&options->config, value);
}

struct error *recording_options_parse(struct recording_options *options, int argc, char **argv,
				      const struct command_option *own)
{
	static const char *const buffering_modes[] = { "Drop", "Block", "0", "1", NULL };
	static const char *const true_is_off[] = { "true", "false", NULL };
	struct recording_config *config = &options->config;
	const char **named = &options->named_events;
	const struct command_option table[] = {
		{ "providers", .read = add_providers, .context = options, .given = named },
		{ "profile", .read = add_presets, .context = options },
		{ "clrevents", .once = &options->clr_events, .given = named },
		{ "clreventlevel", .once = &options->clr_level },
		{ "perf-events", .read = recording_add_perf_events, .context = config,
		  .given = named },
		{ "event-ids", .texts = &options->allowed_ids },
		{ "exclude-event-ids", .texts = &options->denied_ids },
		{ "session", .choice = &config->session, .names = session_choice_names },
		{ "rundown", .choice = &config->rundown, .names = rundown_choice_names },
		{ "buffersize", .u32 = &config->buffer_mb, .min = 1, .max = 65536 },
		{ "buffering-mode", .toggle = &config->block_when_full, .names = buffering_modes },
		{ "resume-runtime", .toggle = &config->keep_suspended, .names = true_is_off },
		{ "runtime-stacks", .toggle = &config->no_runtime_stacks, .names = true_is_off },
		{ "diagnostic-source", .toggle = &config->no_diagnostic_source,
		  .names = true_is_off },
		{ "keep-literals", .flag = &config->keep_literals },
		{ "min-wait", .ns = &config->min_wait_ns, .given = &options->min_wait },
		{ "frequency", .u32 = &config->frequency_hz, .min = 1, .max = 20000,
		  .given = &options->frequency },
		{ "ring-size", .read = set_ring_size, .context = &config->ring_size },
		{ "budget", .read = set_budget, .context = &config->budget },
		{ "duration", .ns = &options->recorder.duration_ns,
		  .if_empty = "must be more than zero" },
		{ .given = &options->first_given, .more = own },
	};
	return target_options_parse(options, argc, argv, table, &config->target.command);
}

static int count_target_kinds(const struct target_spec *target)
{
	return !!target->pids.count + !!target->name + !!target->cgroup + target->all +
	       !!target->command;
}

bool recording_options_have_target(const struct recording_options *options)
{
	return count_target_kinds(&options->config.target) || options->config.target.port_path;
}

static struct error *check_request_size(const struct provider_list *providers)
{
	scoped_buffer struct buffer request = { 0 };
	ipc_put_collect(&request, COLLECT_WITH_BLOCKING,
			&(struct session_options){ .providers = providers });
	if (request.size > IPC_MAX_PAYLOAD)
		return error_usage("the providers, with their arguments and ids, take %zu bytes; a "
				   "runtime accepts %d",
				   request.size, IPC_MAX_PAYLOAD);
	return NULL;
}

static struct error *finish_providers(struct recording_options *options)
{
	struct provider_list *providers = &options->config.providers;
	if (options->clr_level && !options->clr_events)
		return error_usage("--clreventlevel goes with --clrevents");
	scoped(providers_deinit) struct provider_list named = { 0 };
	if (options->clr_events)
		TRY(error_wrap(
			providers_add_clr_events(&named, options->clr_events, options->clr_level),
			"--clrevents"));
	keep_named(options, &named);
	array_for_each(provider, &named)
		providers_add(providers, provider->name, provider->keywords, provider->level, NULL);
	if (!options->config.budget.share)
		options->config.budget.kept_keywords |= options->named_keywords;
	array_for_each(text, &options->allowed_ids)
		TRY(error_wrap(providers_filter_ids(providers, *text, true), "--event-ids"));
	array_for_each(text, &options->denied_ids)
		TRY(error_wrap(providers_filter_ids(providers, *text, false),
			       "--exclude-event-ids"));
	return check_request_size(providers);
}

struct error *recording_options_finish(struct recording_options *options,
				       const char *default_presets)
{
	struct recording_config *config = &options->config;
	if (!recording_options_have_target(options))
		return error_usage("no target: give -p PID, -n NAME, --cgroup DIR, --all, "
				   "--diagnostic-port PATH or -- COMMAND");
	if (count_target_kinds(&config->target) > 1)
		return error_usage("give only one of -p, -n, --cgroup, --all and -- COMMAND");
	if (array_find(pid, &config->target.pids, *pid > MAX_REAL_PID))
		return error_usage("--process-id: no pid is above %u", MAX_REAL_PID);
	if (config->block_when_full && config->session == SESSION_USER_EVENTS)
		return error_usage(
			"--buffering-mode Block needs a streaming session, not user-events");
	if (config->block_when_full)
		config->session = SESSION_STREAM;
	config->long_waits_named = config->long_waits;
	if (config->requests && options->named_events) {
		config->frequency_hz = options->frequency ? config->frequency_hz : FEWER_SAMPLES_HZ;
		config->min_wait_ns = options->min_wait ? config->min_wait_ns : FEWER_WAITS_NS;
	}
	if ((!options->named_events || options->adds_presets) && default_presets &&
	    *default_presets)
		TRY(presets_apply(config, default_presets));
	return finish_providers(options);
}

void recording_exit_code(const struct recording_options *options, const struct recorder *recorder,
			 const struct error *err, int *exit_code)
{
	if (!options->config.target.command || (err && err->kind == ERROR_USAGE))
		return;
	*exit_code = err || !recorder ? OWN_FAILURE_EXIT_CODE : recorder_exit_code(recorder);
}
