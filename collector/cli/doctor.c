// braid doctor: what this host allows, and the remedy for what it does not.
#include <sys/epoll.h>

#include "collector/base/json.h"
#include "collector/cli/command.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/kernel_version.h"
#include "collector/platform/probes.h"
#include "collector/source/kernel/bpf.h"
#include "collector/source/stacks/samples_bpf.h"

struct check {
	const char *name, *gives;
	struct error *(*probe)(void);
	const char *without; // What happens instead.
	const char *remedy; // Unless `remedy_for` knows better.
	const char *(*remedy_for)(const struct error *err);
};

// Loads the real programs, with no target.
static struct error *probe_programs(void)
{
	struct kernel_programs *programs = NULL;
	TRY(kernel_programs_start(&(struct recording_config){ .sched = true, .ring_size = 4 * KIB },
				  0, &programs));
	kernel_programs_destroy(programs);
	return NULL;
}

static struct error *probe_wait_stacks(void)
{
	const struct recording_config config = { .thread_time = true };
	struct kernel_programs *programs = NULL;
	struct stack_sizing one_ring = { .unwinders = 1, .ring_size = (size_t)getpagesize() };
	struct sample_programs *stacks = NULL;
	scoped_fd int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	struct error *err = kernel_programs_start(&config, 0, &programs)
				    ?: sample_programs_load(&config, programs, one_ring, &epoll_fd, &stacks)
				    ?: sample_programs_take_switches(stacks);
	sample_programs_destroy(stacks);
	kernel_programs_destroy(programs);
	return err;
}

static const char *wait_stacks_remedy(const struct error *err)
{
	struct utsname system = kernel_version_read();
	struct error *no_bpf = probe_programs(), *bug = kernel_version_check_user_reads(&system);
	const char *remedy = "use Linux 6.16 or later, or a kernel with CONFIG_KPROBE_EVENTS";
	if (no_bpf)
		remedy = bpf_remedy(no_bpf);
	else if (bug)
		remedy =
			"use a kernel with the fix: 6.1.36 or later in that series, or from 6.3.10";
	else if (err->code == EACCES || err->code == EPERM)
		remedy = perf_remedy(err);
	error_free(error_first(no_bpf, bug));
	return remedy;
}

static struct error *probe_cgroups(void)
{
	scoped_free char *directory = cgroup_directory((uint32_t)getpid(), "cpu");
	return directory ? NULL : error_new("no mounted hierarchy has the cpu controller");
}

static const char *user_events_remedy(const struct error *err)
{
	return err->code == ENOENT ? "use Linux 6.4 or later with CONFIG_USER_EVENTS"
				   : "run as root";
}

static const struct check checks[] = {
	{ "proc", "processes and their files", procfs_check, "nothing can be recorded",
	  .remedy = "mount /proc for this PID namespace" },
	{ "perf", "CPU samples and mappings", probe_perf, "only runtime events are recorded",
	  .remedy_for = perf_remedy },
	{ "btf", "the kernel's types, for BPF", probe_btf, "BPF cannot be used",
	  .remedy = "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys" },
	{ "bpf", "scheduling, throttling and memory stalls", probe_programs,
	  "scheduling comes from perf if that works, and GC pauses have fewer causes",
	  .remedy_for = bpf_remedy },
	{ "wait_stacks", "the stacks at which threads wait", probe_wait_stacks,
	  "waits have no stacks", .remedy_for = wait_stacks_remedy },
	{ "mapped_files", "names in files that were replaced since", probe_mapped_files,
	  "an upgraded binary has no names, and cuts stacks", .remedy = MAPPED_FILES_REMEDY },
	{ "tracefs", "--perf-events", probe_tracefs, "tracepoints cannot be recorded",
	  .remedy = "run as root, with CAP_SYS_ADMIN or with tracefs at /sys/kernel/tracing" },
	{ "user_events", "runtime events through the kernel, from .NET 10", probe_user_events,
	  "runtime events are streamed, and none is missing", .remedy_for = user_events_remedy },
	{ "io_uring", "writing files without a thread", probe_io_uring, "a thread writes the file",
	  .remedy = "set kernel.io_uring_disabled to 0, and let seccomp allow io_uring" },
	{ "kernel_symbols", "names of kernel frames", probe_kernel_symbols,
	  "kernel frames show addresses",
	  .remedy = "run as root or with CAP_SYSLOG, and set kernel.kptr_restrict to 1 or 0" },
	{ "cgroups", "--cgroup, and the limits of targets", probe_cgroups,
	  "buffers are sized without regard to memory limits", .remedy = "mount /sys/fs/cgroup" },
};

// The version of the hierarchy that has the cpu controller, or 0.
static unsigned cgroup_version(void)
{
	scoped_free char *directory = cgroup_directory((uint32_t)getpid(), "cpu");
	struct cgroup_identity identity;
	struct error *err = directory ? cgroup_identify(directory, &identity) : NULL;
	unsigned version = !directory || err ? 0 : identity.hierarchy ? 1 : 2;
	error_free(err);
	return version;
}

static const char *remedy_of(const struct check *check, const struct error *err)
{
	return check->remedy ?: check->remedy_for(err);
}

static void append_text(struct buffer *out, const struct check *check, const struct error *err)
{
	buffer_printf(out, "%-15s %-4s %s\n", check->name, err ? "no" : "yes", check->gives);
	if (err)
		buffer_printf(out, "%21scause:   %s\n%21seffect:  %s\n%21sremedy:  %s\n", "",
			      err->message, "", check->without, "", remedy_of(check, err));
}

static void put_check(struct json *json, const struct check *check, const struct error *err)
{
	json_open(json, check->name, '{');
	json_put_boolean(json, "available", !err);
	if (err) {
		json_put_text(json, "cause", err->message);
		json_put_text(json, "effect", check->without);
		json_put_text(json, "remedy", remedy_of(check, err));
	}
	json_close(json, "}");
}

static struct error *refuse_operand(void *context, const char *value)
{
	return error_usage("doctor takes no '%s'; see `braid doctor --help`", value);
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	bool json = false;
	const struct command_option table[] = {
		{ OPERANDS, .read = refuse_operand },
		{ "json", .flag = &json },
		{ 0 },
	};
	TRY(options_parse(argc, argv, table, NULL));
	struct utsname system = kernel_version_read();
	scoped_buffer struct buffer out = { 0 };
	unsigned version = cgroup_version();
	struct json writer = { .out = &out };
	if (json) {
		json_open(&writer, NULL, '{');
		json_put_number(&writer, "uid", geteuid());
		json_put_number(&writer, "cgroup_version", version);
		json_put_text(&writer, "kernel", system.release);
		json_open(&writer, "checks", '{');
	} else {
		buffer_printf(&out, "Linux %s, %s, user %u\n\n", system.release,
			      (const char *[]){ "no cgroups", "cgroup v1", "cgroup v2" }[version],
			      geteuid());
	}
	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		struct error *err = check->probe();
		if (json)
			put_check(&writer, check, err);
		else
			append_text(&out, check, err);
		error_free(err);
	}
	json_close(&writer, json ? "}}\n" : "");
	fputs(buffer_text(&out), stdout);
	return NULL;
}

// clang-format off
COMMAND(doctor, run, "Show what this host allows, and how to get the rest",
	"Usage: braid doctor [--json]\n"
	"\n"
	"Tries perf, BPF, the stacks of waits, mapped files, tracefs, user_events,\n"
	"io_uring, kernel symbols and cgroups as this user. For each that fails it gives\n"
	"the cause, the effect and the remedy. It records nothing, and exits with 0\n"
	"whatever it finds.\n"
	"\n"
	"      --json                one JSON object\n"
	"\n"
	"Examples:\n"
	"  sudo braid doctor\n"
	"  braid doctor --json | jq .checks.bpf.available\n");
// clang-format on
