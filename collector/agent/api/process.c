// The routes that list processes, and the choice of one by a request's parameters.
#include <strings.h>

#include "collector/agent/api/routes.h"
#include "collector/base/text.h"
#include "collector/diagnostics/discovery.h"
#include "collector/kubernetes/pods.h"
#include "collector/model/command_line.h"
#include "collector/platform/process_name.h"
#include "collector/platform/targets.h"
#include "collector/source/dotnet/source.h"

struct runtimes {
	struct attached_runtime *items;
	size_t count;
};

static struct runtimes list_runtimes(struct agent *agent)
{
	struct runtimes runtimes = { 0 };
	runtimes.items = dotnet_source_list(recorder_dotnet(agent->recorder), &runtimes.count);
	return runtimes;
}

static void runtimes_deinit(struct runtimes *runtimes)
{
	attached_runtimes_free(runtimes->items, runtimes->count);
}

static char *name_of(const struct attached_runtime *runtime)
{
	struct process_stat stat;
	if (!procfs_stat(runtime->pid, &stat))
		return must_strdup(runtime->info.entry_assembly);
	return process_application_name(stat.name, runtime->info.command_line);
}

static struct subject subject_of(struct agent *agent, const struct attached_runtime *runtime)
{
	struct subject subject = { .pid = runtime->pid,
				   .name = name_of(runtime),
				   .uid = must(malloc(GUID_TEXT_SIZE)) };
	guid_format(runtime->info.cookie, subject.uid);
	pods_find_process(agent->pods, runtime->pid, &subject.pod);
	return subject;
}

char *newest_runtime_version(struct agent *agent)
{
	scoped(runtimes_deinit) struct runtimes runtimes = list_runtimes(agent);
	const char *newest = "";
	array_for_each(runtime, &runtimes)
		if (strverscmp(runtime->info.version, newest) > 0)
			newest = runtime->info.version;
	return *newest ? must_strdup(newest) : NULL;
}

static bool has_name(const struct attached_runtime *runtime, const char *name, bool any_case)
{
	const char *assembly = runtime->info.entry_assembly;
	return any_case ? !strcasecmp(name, assembly) ||
				  process_has_name_in_any_case(runtime->pid, name)
			: !strcmp(name, assembly) || process_has_name(runtime->pid, name);
}

static size_t count_matches(const struct runtimes *runtimes, const struct http_request *request,
			    uint64_t pid, bool any_case, const struct attached_runtime **last)
{
	const char *uid = http_query(request, "uid"), *name = http_query(request, "name");
	size_t matches = 0;
	array_for_each(runtime, runtimes) {
		char own_uid[GUID_TEXT_SIZE];
		guid_format(runtime->info.cookie, own_uid);
		if ((!pid || runtime->pid == pid) && (!uid || strcasecmp(uid, own_uid) == 0) &&
		    (!name || has_name(runtime, name, any_case))) {
			*last = runtime;
			matches++;
		}
	}
	return matches;
}

struct error *request_read_pid(const struct http_request *request, uint64_t *pid)
{
	const char *text = http_query(request, "pid");
	return text ? error_wrap(parse_number(text, 1, UINT32_MAX, pid), "pid") : NULL;
}

static struct error *explain_no_match(struct agent *agent, uint32_t pid)
{
	scoped_endpoint struct ipc_endpoint *endpoint = NULL;
	struct error *err = pid && targets_contains(recorder_targets(agent->recorder), pid)
				    ? discovery_find(pid, &endpoint)
				    : NULL;
	if (error_means_no_socket(err)) {
		err->code = ESRCH;
		return error_wrap(err, "pid %u", pid);
	}
	error_free(err);
	return error_from_errno(ESRCH, "looking among the recorded .NET processes");
}

static struct error *choose(struct agent *agent, const struct runtimes *runtimes,
			    const struct http_request *request,
			    const struct attached_runtime **chosen)
{
	uint64_t pid = 0;
	TRY(request_read_pid(request, &pid));
	// Of two names that differ only in case, each still selects its own.
	size_t matches = count_matches(runtimes, request, pid, false, chosen)
				 ?: count_matches(runtimes, request, pid, true, chosen);
	if (matches > 1)
		return error_usage("%zu processes match; choose one by pid or uid", matches);
	return matches ? NULL : explain_no_match(agent, (uint32_t)pid);
}

bool request_names_process(const struct http_request *request)
{
	return http_query(request, "pid") || http_query(request, "uid") ||
	       http_query(request, "name");
}

struct error *request_find_process(struct agent *agent, const struct http_request *request,
				   struct subject *subject)
{
	scoped(runtimes_deinit) struct runtimes runtimes = list_runtimes(agent);
	const struct attached_runtime *runtime = NULL;
	struct error *err = choose(agent, &runtimes, request, &runtime);
	if (!err && runtime)
		*subject = subject_of(agent, runtime);
	return err;
}

static void identify(struct json *json, struct agent *agent, const struct attached_runtime *runtime)
{
	scoped(subject_deinit) struct subject subject = subject_of(agent, runtime);
	json_put_number(json, "pid", subject.pid);
	json_put_text(json, "uid", subject.uid);
	json_put_text(json, "name", subject.name);
	pod_put_json(json, subject.pod);
}

void route_processes(void *agent, struct http_request *request)
{
	scoped(runtimes_deinit) struct runtimes runtimes = list_runtimes(agent);
	struct json *json = http_begin_json(request, '[');
	array_for_each(runtime, &runtimes) {
		json_open(json, NULL, '{');
		identify(json, agent, runtime);
		json_put_boolean(json, "isDefault", runtimes.count == 1);
		json_close(json, "}");
	}
	http_reply_json(request, 200);
}

void route_process(void *agent, struct http_request *request)
{
	scoped(runtimes_deinit) struct runtimes runtimes = list_runtimes(agent);
	const struct attached_runtime *runtime = NULL;
	if (http_reply_if_failed(request, choose(agent, &runtimes, request, &runtime)) || !runtime)
		return;
	const struct runtime_info *info = &runtime->info;
	struct json *json = http_begin_json(request, '{');
	identify(json, agent, runtime);
	json_put_text(json, "commandLine", info->command_line);
	json_put_text(json, "operatingSystem", "Linux");
	json_put_text(json, "processArchitecture", info->architecture);
	json_put_text(json, "managedEntryPointAssemblyName", info->entry_assembly);
	json_put_text(json, "runtimeVersion", info->version);
	json_put_text(json, "session", runtime->session_kinds);
	http_reply_json(request, 200);
}
