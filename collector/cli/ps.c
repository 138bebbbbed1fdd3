// braid ps: the .NET processes, and how each would be recorded.
#include <inttypes.h>

#include "collector/base/json.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/cli/shared/recording_options.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/diagnostics/runtime_query.h"
#include "collector/kubernetes/pod_watch.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/probes.h"
#include "collector/platform/targets.h"

#define SHORT_CONTAINER_ID 12

struct ps_command {
	struct recording_options options;
	bool json, has_user_events;
	size_t shown;
	struct pods *pods;
};

// All text is UTF-8 from the process itself, and empty where it is not known.
struct row {
	const struct queried_runtime *runtime;
	struct task_status status;
	const char *version, *assembly, *architecture, *session, *gc_mode;
	char *command_line, *cgroup, *container_id;
	struct pod *pod;
	char *pod_name; // "namespace/pod/container"
};

static void row_deinit(struct row *row)
{
	free_all(row->command_line, row->cgroup, row->container_id);
	pod_destroy(row->pod);
	free(row->pod_name);
}

static struct row describe(const struct ps_command *ps, const struct queried_runtime *runtime)
{
	const struct runtime_info *info = &runtime->info;
	bool user_events = ps->has_user_events && info->major_version >= FIRST_VERSION_WITH_FILTERS;
	struct row row = {
		.runtime = runtime,
		.version = info->version ?: "",
		.assembly = info->entry_assembly ?: "",
		.architecture = info->architecture ?: "",
		.session = user_events ? "user_events" : "stream",
		.gc_mode = runtime->server_gc_threads ? "server" : "workstation",
		.command_line = procfs_command_line(runtime->pid) ?: must_strdup(""),
		.cgroup = cgroup_of_process(runtime->pid) ?: must_strdup(""),
	};
	if (runtime->problem)
		row.session = "none";
	row.container_id = must_span_dup(cgroup_container_id(row.cgroup));
	pods_find(ps->pods, row.cgroup, &row.pod);
	row.pod_name = row.pod ? must_format("%s/%s%s%s", row.pod->namespace_name, row.pod->name,
					     *row.pod->container ? "/" : "", row.pod->container)
			       : must_strdup("");
	procfs_status(runtime->pid, &row.status);
	return row;
}

static void put_text_or_null(struct json *json, const char *key, const char *value)
{
	json_put_text(json, key, value[0] ? value : NULL);
}

static void append_json(struct buffer *out, const struct row *row)
{
	const struct queried_runtime *runtime = row->runtime;
	struct json *json = &(struct json){ .out = out };
	json_open(json, NULL, '{');
	json_put_number(json, "pid", runtime->pid);
	json_put_number(json, "local_pid", row->status.local_id);
	json_put_number(json, "uid", row->status.uid);
	put_text_or_null(json, "name", row->status.name);
	put_text_or_null(json, "runtime_version", row->version);
	put_text_or_null(json, "architecture", row->architecture);
	put_text_or_null(json, "entry_assembly", row->assembly);
	put_text_or_null(json, "command_line", row->command_line);
	put_text_or_null(json, "gc_mode", row->gc_mode);
	json_put_number(json, "gc_heaps", runtime->server_gc_threads ?: 1);
	put_text_or_null(json, "session", row->session);
	put_text_or_null(json, "cgroup", row->cgroup);
	put_text_or_null(json, "container_id", row->container_id);
	pod_put_json(json, row->pod);
	put_text_or_null(json, "problem", runtime->problem ? runtime->problem->message : "");
	json_close(json, "}\n");
}

static void append_line(struct buffer *out, const char *label, const char *value)
{
	if (!value[0])
		return;
	buffer_printf(out, "  %-16s", label);
	text_append_printable(out, span_of(value));
	buffer_u8(out, '\n');
}

static void append_details(struct buffer *out, const struct row *row)
{
	const struct queried_runtime *runtime = row->runtime;
	buffer_printf(out, "pid %" PRIu32, runtime->pid);
	if (row->status.local_id != runtime->pid)
		buffer_printf(out, " (%" PRIu32 " in its own namespace)", row->status.local_id);
	buffer_u8(out, '\n');
	append_line(out, "command line", row->command_line);
	append_line(out, "entry assembly", row->assembly);
	append_line(out, "runtime version", row->version);
	append_line(out, "architecture", row->architecture);
	struct short_text server =
		text_format("server, up to %u heaps", runtime->server_gc_threads);
	append_line(out, "GC mode", runtime->server_gc_threads ? server.text : row->gc_mode);
	append_line(out, "session", row->session);
	append_line(out, "cgroup", row->cgroup);
	append_line(out, "container", row->container_id);
	append_line(out, "pod", row->pod_name);
	append_line(out, "no answer", runtime->problem ? runtime->problem->message : "");
}

static const char *or_dash(const char *text)
{
	return text[0] ? text : "-";
}

static void append_table_row(struct buffer *out, const struct row *row, bool first)
{
	if (first)
		buffer_printf(out, "%8s  %-20s  %-8s  %-11s  %-12s  %-30s  %s\n", "PID", "NAME",
			      "RUNTIME", "SESSION", "CONTAINER", "POD", "COMMAND");
	buffer_printf(out, "%8" PRIu32 "  %-20s  %-8s  %-11s  %-12.*s  %-30s  %s\n",
		      row->runtime->pid,
		      text_printable(row->assembly[0] ? row->assembly : row->status.name).text,
		      text_printable(or_dash(row->version)).text, row->session, SHORT_CONTAINER_ID,
		      or_dash(row->container_id), text_printable(or_dash(row->pod_name)).text,
		      text_printable(row->command_line).text);
}

static void show(struct ps_command *ps, const struct queried_runtime *runtime)
{
	scoped(row_deinit) struct row row = describe(ps, runtime);
	scoped_buffer struct buffer out = { 0 };
	if (ps->json) {
		append_json(&out, &row);
	} else if (ps->options.config.target.pids.count) {
		append_details(&out, &row);
	} else {
		append_table_row(&out, &row, !ps->shown);
		if (runtime->problem)
			log_warning("pid %" PRIu32 ": %s", runtime->pid, runtime->problem->message);
	}
	fputs(buffer_text(&out), stdout);
	ps->shown++;
}

static bool kernel_has_user_events(void)
{
	struct error *err = probe_user_events();
	bool available = !err;
	error_free(err);
	return available;
}

static struct error *list(struct ps_command *ps, const uint32_t *pids, size_t count)
{
	bool named = ps->options.config.target.pids.count;
	struct queried_runtime *runtimes = runtime_query_run(pids, count);
	struct error *err = NULL;
	size_t denied = 0;
	for (size_t i = 0; i < count; i++) {
		int code = runtimes[i].problem ? runtimes[i].problem->code : 0;
		bool is_denied = code == EACCES || code == EPERM;
		denied += is_denied;
		// A runtime without a socket is listed, but cannot be described.
		if (!is_denied && code != ENOENT && code != ESRCH && code != ECONNREFUSED &&
		    !(named && error_means_no_socket(runtimes[i].problem)))
			show(ps, &runtimes[i]);
		else if (named)
			err = error_first(err, error_wrap(take_ptr(&runtimes[i].problem),
							  "pid %" PRIu32, pids[i]));
	}
	runtime_query_free(runtimes, count);
	if (!named && !ps->shown)
		log_info("no .NET processes were found");
	if (!named && denied)
		log_info("%zu processes of other users could not be looked into; run as root",
			 denied);
	return err;
}

static void ps_command_deinit(struct ps_command *ps)
{
	recording_options_deinit(&ps->options);
	pods_destroy(ps->pods);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	scoped(ps_command_deinit) struct ps_command ps = { 0 };
	const struct command_option table[] = { { "json", .flag = &ps.json }, { 0 } };
	struct target_spec *spec = &ps.options.config.target;
	TRY(target_options_parse(&ps.options, argc, argv, table, &spec->command));
	if (spec->command || spec->port_path)
		return error_usage("ps lists running processes: use -p, -n, --cgroup or nothing");
	spec->all |= !recording_options_have_target(&ps.options);

	struct targets *targets = NULL;
	TRY(targets_create(spec, 0, &targets));
	size_t count = 0;
	scoped_free uint32_t *pids = targets_list(targets, &count);
	targets_destroy(targets);
	ps.has_user_events = kernel_has_user_events();
	ps.pods = pods_of_this_node();
	return list(&ps, pids, count);
}

// clang-format off
COMMAND(ps, run, "List .NET processes, or describe one",
	"Usage: braid ps [-p PID | -n NAME | --cgroup DIR] [--json]\n"
	"\n"
	"Lists the .NET processes in this PID namespace, those in containers included,\n"
	"with the kind of session that `braid record` would use for each.\n"
	"\n"
	"  -p, --process-id PID  describe a process: its command line, entry assembly,\n"
	"                        runtime version and GC mode; may be repeated\n"
	"  -n, --name NAME       only processes of that name\n"
	"      --cgroup DIR      only processes in or below a cgroup\n"
	"      --json            one JSON object for each process\n"
	"\n"
	"Examples:\n"
	"  braid ps\n"
	"  braid ps -p 1234 --json\n");
// clang-format on
