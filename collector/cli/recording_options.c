#include "collector/cli/recording_options.h"

#include <strings.h>

#include "collector/base/text.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/ipc_message.h"

#define OWN_FAILURE_EXIT_CODE 125

enum {
	OPTION_CGROUP = OPTION_LONG,
	OPTION_PORT,
	OPTION_MAX_CONNECTIONS,
	OPTION_PROVIDERS,
	OPTION_PROFILE,
	OPTION_CLR_EVENTS,
	OPTION_CLR_LEVEL,
	OPTION_PERF_EVENTS,
	OPTION_EVENT_IDS,
	OPTION_EXCLUDE_EVENT_IDS,
	OPTION_SESSION,
	OPTION_RUNDOWN,
	OPTION_BUFFER_SIZE,
	OPTION_BUFFERING_MODE,
	OPTION_RESUME_RUNTIME,
	OPTION_RUNTIME_STACKS,
	OPTION_MIN_WAIT,
	OPTION_FREQUENCY,
	OPTION_RING_SIZE,
	OPTION_DURATION,
};

void recording_options_init(struct recording_options *options)
{
	*options = (struct recording_options){ .recorder.stop_on_enter = true };
	recording_config_init(&options->config);
}

void recording_options_deinit(struct recording_options *options)
{
	providers_deinit(&options->config.providers);
	array_for_each(name, &options->config.perf_events)
		free(*name);
	array_deinit(&options->config.perf_events);
	array_deinit(&options->config.target.pids);
	array_deinit(&options->allowed_ids);
	array_deinit(&options->denied_ids);
	free(options->port_path);
}

static struct error *parse_u32(const char *text, uint32_t max, uint32_t *out)
{
	uint64_t number;
	TRY(parse_number(text, 1, max, &number));
	*out = (uint32_t)number;
	return NULL;
}

// `names` ends with NULL.
static struct error *parse_choice(const char *text, const char *const *names, unsigned *choice)
{
	scoped_buffer struct buffer known = { 0 };
	for (unsigned i = 0; names[i]; i++) {
		if (strcasecmp(text, names[i]) == 0) {
			*choice = i;
			return NULL;
		}
		buffer_printf(&known, "%s%s", i ? ", " : "", names[i]);
	}
	return error_usage("'%s' is not one of %s", text, buffer_text(&known));
}

// The names alternate between those that mean false and those that mean true.
static struct error *parse_switch(const char *text, const char *const *names, bool *on)
{
	unsigned choice = 0;
	TRY(parse_choice(text, names, &choice));
	*on = choice % 2;
	return NULL;
}

static struct error *add_pid(struct target_spec *target, const char *text)
{
	uint32_t pid = 0;
	TRY(parse_u32(text, MAX_REAL_PID, &pid));
	array_for_each(known, &target->pids)
		if (*known == pid)
			return NULL;
	*array_add(&target->pids) = pid;
	return NULL;
}

static struct error *set_once(const char **setting, const char *value)
{
	if (*setting)
		return error_usage("may be given only once");
	*setting = value;
	return *value ? NULL : error_usage("the value is empty");
}

static struct error *set_port(struct recording_options *options, const char *value)
{
	static const char *const modes[] = { "listen", "connect", NULL };
	struct target_spec *target = &options->config.target;
	const char *comma = strrchr(value, ',');
	if (comma)
		TRY(parse_switch(comma + 1, modes, &target->port_connect));
	free(options->port_path);
	options->port_path = must(strndup(value, comma ? (size_t)(comma - value) : strlen(value)));
	return set_once(&target->port_path, options->port_path);
}

static struct error *handle_target_option(void *context, int option, const char *value)
{
	struct recording_options *options = context;
	struct target_spec *target = &options->config.target;
	switch (option) {
	case 'p':
		return add_pid(target, value);
	case 'n':
		return set_once(&target->name, value);
	case 'a':
		target->all = true;
		return NULL;
	case OPTION_CGROUP:
		return set_once(&target->cgroup, value);
	case OPTION_PORT:
		return set_port(options, value);
	case OPTION_MAX_CONNECTIONS:
		return parse_u32(value, 65536, &target->port_max_connections);
	default:
		return error_usage("unexpected word '%s'; a command to launch goes after --",
				   value);
	}
}

struct option_group target_option_group(struct recording_options *options)
{
	static const struct option table[] = {
		{ "process-id", required_argument, NULL, 'p' },
		{ "name", required_argument, NULL, 'n' },
		{ "all", no_argument, NULL, 'a' },
		{ "cgroup", required_argument, NULL, OPTION_CGROUP },
		{ "diagnostic-port", required_argument, NULL, OPTION_PORT },
		{ "max-connections", required_argument, NULL, OPTION_MAX_CONNECTIONS },
		{ 0 },
	};
	return (struct option_group){ table, handle_target_option, options };
}

static struct error *add_perf_events(struct recording_config *config, const char *value)
{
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

static struct error *parse_ring_size(const char *text, size_t *size)
{
	uint64_t bytes;
	TRY(parse_size(text, &bytes));
	if (bytes < 4 * KIB || bytes > 1024 * MIB || (bytes & (bytes - 1)))
		return error_usage("'%s' is not a power of two from 4KiB to 1GiB", text);
	*size = bytes;
	return NULL;
}

static struct error *handle_setting(struct recording_options *options, int option,
				    const char *value)
{
	static const char *const buffering_modes[] = { "Drop", "Block", "0", "1", NULL };
	static const char *const true_is_off[] = { "true", "false", NULL };
	struct recording_config *config = &options->config;
	switch (option) {
	case OPTION_CLR_LEVEL:
		return set_once(&options->clr_level, value);
	case OPTION_EVENT_IDS:
		*array_add(&options->allowed_ids) = value;
		return NULL;
	case OPTION_EXCLUDE_EVENT_IDS:
		*array_add(&options->denied_ids) = value;
		return NULL;
	case OPTION_SESSION:
		return parse_choice(value, session_choice_names, &config->session);
	case OPTION_RUNDOWN:
		return parse_choice(value, rundown_choice_names, &config->rundown);
	case OPTION_BUFFER_SIZE:
		return parse_u32(value, 65536, &config->buffer_mb);
	case OPTION_BUFFERING_MODE:
		return parse_switch(value, buffering_modes, &config->block_when_full);
	case OPTION_RESUME_RUNTIME:
		return parse_switch(value, true_is_off, &config->keep_suspended);
	case OPTION_RUNTIME_STACKS:
		return parse_switch(value, true_is_off, &config->no_runtime_stacks);
	case OPTION_MIN_WAIT:
		return parse_duration(value, &config->min_wait_ns);
	case OPTION_FREQUENCY:
		return parse_u32(value, 20000, &config->frequency_hz);
	case OPTION_RING_SIZE:
		return parse_ring_size(value, &config->ring_size);
	default:
		TRY(parse_duration(value, &options->recorder.duration_ns));
		return options->recorder.duration_ns ? NULL : error_usage("must be more than zero");
	}
}

static struct error *handle_recording_option(void *context, int option, const char *value)
{
	struct recording_options *options = context;
	struct error *err;
	switch (option) {
	case OPTION_PROVIDERS:
		err = providers_parse(&options->config.providers, value);
		break;
	case OPTION_PROFILE:
		err = presets_apply(&options->config, value);
		break;
	case OPTION_CLR_EVENTS:
		err = set_once(&options->clr_events, value);
		break;
	case OPTION_PERF_EVENTS:
		err = add_perf_events(&options->config, value);
		break;
	default:
		return handle_setting(options, option, value);
	}
	options->named_events = true;
	return err;
}

struct option_group recording_option_group(struct recording_options *options)
{
	static const struct option table[] = {
		{ "providers", required_argument, NULL, OPTION_PROVIDERS },
		{ "profile", required_argument, NULL, OPTION_PROFILE },
		{ "clrevents", required_argument, NULL, OPTION_CLR_EVENTS },
		{ "clreventlevel", required_argument, NULL, OPTION_CLR_LEVEL },
		{ "perf-events", required_argument, NULL, OPTION_PERF_EVENTS },
		{ "event-ids", required_argument, NULL, OPTION_EVENT_IDS },
		{ "exclude-event-ids", required_argument, NULL, OPTION_EXCLUDE_EVENT_IDS },
		{ "session", required_argument, NULL, OPTION_SESSION },
		{ "rundown", required_argument, NULL, OPTION_RUNDOWN },
		{ "buffersize", required_argument, NULL, OPTION_BUFFER_SIZE },
		{ "buffering-mode", required_argument, NULL, OPTION_BUFFERING_MODE },
		{ "resume-runtime", required_argument, NULL, OPTION_RESUME_RUNTIME },
		{ "runtime-stacks", required_argument, NULL, OPTION_RUNTIME_STACKS },
		{ "min-wait", required_argument, NULL, OPTION_MIN_WAIT },
		{ "frequency", required_argument, NULL, OPTION_FREQUENCY },
		{ "ring-size", required_argument, NULL, OPTION_RING_SIZE },
		{ "duration", required_argument, NULL, OPTION_DURATION },
		{ 0 },
	};
	return (struct option_group){ table, handle_recording_option, options };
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
	if (options->clr_events)
		TRY(error_wrap(providers_add_clr_events(providers, options->clr_events,
							options->clr_level),
			       "--clrevents"));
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
	if (config->block_when_full && config->session == SESSION_USER_EVENTS)
		return error_usage(
			"--buffering-mode Block needs a streaming session, not user-events");
	if (config->block_when_full)
		config->session = SESSION_STREAM;
	if (!options->named_events && default_presets && *default_presets)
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
