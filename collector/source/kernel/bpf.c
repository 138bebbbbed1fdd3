#include "collector/source/kernel/bpf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sys/mman.h>

#include "collector/base/log.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/cpus.h"
#include "collector/platform/kernel_version.h"
#include "collector/platform/probes.h"
#include "collector/source/kernel/pace.h"
#include "collector/source/kernel/skeleton.h"
#include "collector/source/kernel/types.h"
#include "kernel.skel.h"
#include "kernel_5_10.skel.h"

#define LIFE_RING_SIZE MIB
#define STALL_RING_SIZE (256 * KIB)
#define SLOTS_TOTAL (128 * KIB)
#define LEAST_SLOTS_PER_CPU (4 * KIB)
#define LEAST_SLOTS_PER_OFFLINE_CPU 256
#define TRACKS_PER_CPU (2 * KIB)
#define LEAST_TRACKS (16 * KIB)
#define MOST_TRACKS (128 * KIB)

_Static_assert(sizeof(struct kernel_bpf__data) == sizeof(struct kernel_5_10_bpf__data) &&
		       offsetof(struct kernel_bpf__bss, own_namespace) ==
			       offsetof(struct kernel_5_10_bpf__bss, own_namespace),
	       "both builds have their variables in the same places");

uint32_t kernel_new_marks(const struct recording_config *config)
{
	bool scheduling = config->thread_time || (config->sched && !config->target.all);
	return MARK_TARGET | (scheduling ? MARK_SCHEDULING : 0);
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	scoped_free char *text = NULL;
	if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0) {
		text = NULL;
		return 0;
	}
	char *rest = text;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

static uint32_t power_of_two_from(size_t least)
{
	uint32_t size = 1;
	while (size < least)
		size *= 2;
	return size;
}

static struct error *choose_settings(const struct recording_config *config, uint32_t launched_pid,
				     struct kernel_bpf *skeleton)
{
	const struct target_spec *spec = &config->target;
	struct cgroup_identity cgroup = { 0 };
	if (spec->cgroup)
		TRY(cgroup_identify(spec->cgroup, &cgroup));
	size_t tracks =
		min_u64(max_u64(cpu_online_count() * TRACKS_PER_CPU, LEAST_TRACKS), MOST_TRACKS);
	skeleton->data->recorded_cgroup_id = cgroup.id;
	struct kernel_settings *settings = &skeleton->rodata->settings;
	*settings = (struct kernel_settings){
		.take_all = spec->all,
		.take_descendants = launched_pid != 0,
		.launched_pid = launched_pid,
		.own_pid = (uint32_t)getpid(),
		.cgroup_hierarchy = cgroup.hierarchy,
		.take_cgroup = spec->cgroup != NULL,
		.new_marks = kernel_new_marks(config),
		.scheduling = kernel_wants_scheduling(config),
		.max_tracks = kernel_wants_scheduling(config) ? tracks : 1,
		.long_waits = config->long_waits,
		.all_faults = !config->faults_in_pauses,
		.min_wait_ns = config->thread_time ? config->min_wait_ns : UINT64_MAX,
	};
	// The kernel cuts names, so a longer one is matched only by a look at /proc.
	if (spec->name && strlen(spec->name) < TASK_NAME_SIZE)
		memcpy(settings->name, spec->name, strlen(spec->name));
	return NULL;
}

// Gives each possible CPU its ring, and returns the slots of all. Those that are offline may be
// many and never come, so they share half as many as the online ones.
static uint32_t share_out_slots(const struct recording_config *config, struct slot_range *rings)
{
	unsigned count = cpu_possible_count(), offline = 0;
	scoped_free bool *online = must_new_array(bool, count);
	cpu_read_online(online);
	for (unsigned cpu = 0; cpu < count; cpu++)
		offline += !online[cpu];
	uint32_t full = power_of_two_from(
		config->ring_size ? config->ring_size / sizeof(struct sched_slot)
				  : kernel_ring_size(config, SLOTS_TOTAL, LEAST_SLOTS_PER_CPU));
	full = kernel_wants_scheduling(config) ? full : 1;
	uint32_t spare = full, total = 0;
	while (spare > LEAST_SLOTS_PER_OFFLINE_CPU && (size_t)spare * offline > SLOTS_TOTAL / 2)
		spare /= 2;
	for (unsigned cpu = 0; cpu < count; cpu++) {
		rings[cpu].first = total;
		rings[cpu].count = online[cpu] ? full : spare;
		total += rings[cpu].count;
	}
	return total;
}

static void size_maps(struct kernel_bpf *skeleton, const struct recording_config *config,
		      uint32_t slot_count)
{
	const struct kernel_settings *settings = &skeleton->rodata->settings;
	// An exec with long arguments must fit in the smallest.
	uint32_t page_size = (uint32_t)getpagesize(), least = max_u64(8 * KIB, page_size);
	uint32_t chosen =
		config->ring_size ? power_of_two_from(max_u64(config->ring_size, least)) : 0;
	uint32_t stall_size = settings->scheduling ? STALL_RING_SIZE : page_size;
	bpf_map__set_max_entries(skeleton->maps.life_ring, chosen ?: LIFE_RING_SIZE);
	bpf_map__set_max_entries(skeleton->maps.stall_ring, chosen ?: stall_size);
	bpf_map__set_max_entries(skeleton->maps.bell_ring, page_size);
	bpf_map__set_max_entries(skeleton->maps.cpu_states, cpu_possible_count());
	bpf_map__set_max_entries(skeleton->maps.sched_slots, slot_count);
	bpf_map__set_max_entries(skeleton->maps.thread_tracks, settings->max_tracks);
}

static void leave_out_scheduling(struct kernel_bpf *skeleton)
{
	__auto_type all = &skeleton->progs;
	struct bpf_program *programs[] = {
		all->on_switch,	   all->on_waking,	all->on_first_wake,  all->on_migration,
		all->on_fault,	   all->on_minor_fault, all->on_major_fault, all->on_reclaim,
		all->on_reclaimed, all->on_compaction,	all->on_compacted,   all->on_signal,
		all->on_timer,
	};
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		bpf_program__set_autoload(programs[i], false);
}

static size_t mapped_size(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * ((bpf_map__value_size(map) + 7) & ~7u);
}

static void *map_array(const struct bpf_map *map)
{
	void *memory = mmap(NULL, mapped_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static struct error *reach_maps(struct kernel_programs *programs)
{
	struct kernel_bpf *skeleton = programs->skeleton;
	programs->object = skeleton->obj;
	programs->life_ring_fd = bpf_map__fd(skeleton->maps.life_ring);
	programs->life_lost = &skeleton->data->life_lost;
	programs->stall_ring_fd = bpf_map__fd(skeleton->maps.stall_ring);
	programs->stall_ring_size = bpf_map__max_entries(skeleton->maps.stall_ring);
	programs->stalls_lost = &skeleton->data->stalls_lost;
	programs->bell_ring_fd = bpf_map__fd(skeleton->maps.bell_ring);
	programs->fault_ends_rest = &skeleton->data->fault_ends_rest;
	programs->hand_over_switches = &skeleton->data->hand_over_switches;
	programs->untracked = &skeleton->data->untracked;
	programs->cgroup_id = &skeleton->data->recorded_cgroup_id;
	if (!(programs->table = map_array(skeleton->maps.target_table)) ||
	    !(programs->watches = map_array(skeleton->maps.watches)) ||
	    !(programs->cpus = map_array(skeleton->maps.cpu_states)) ||
	    !(programs->slots = map_array(skeleton->maps.sched_slots)))
		return error_from_errno(errno, "mapping BPF memory");
	LIBBPF_OPTS(bpf_test_run_opts, run);
	if (bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.learn_namespace), &run) < 0)
		return error_from_errno(errno, "running a BPF program");
	programs->own_namespace = skeleton->bss->own_namespace;
	programs->can_thin = skeleton->data->can_thin;
	return NULL;
}

// A tp_btf program knows its tracepoint, and takes NULL.
static bool attach(struct kernel_programs *programs, const struct bpf_program *program,
		   const char *tracepoint)
{
	int fd = bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(program));
	if (fd >= 0)
		*array_add(&programs->link_fds) = fd;
	return fd >= 0;
}

// Elsewhere the program would run at every timer for nothing.
static bool machine_has_steal(void)
{
	scoped_buffer struct buffer text = { 0 };
	char ticks[2] = "0";
	return procfs_read(&text, "/proc/stat") &&
	       sscanf(buffer_text(&text), "cpu %*s %*s %*s %*s %*s %*s %*s %1s", ticks) == 1 &&
	       *ticks != '0';
}

// Only x86 has a tracepoint for the start of a fault. Elsewhere perf counts it.
static bool attach_fault_starts(struct kernel_programs *programs)
{
	const struct bpf_program *program = programs->skeleton->progs.on_fault;
	if (bpf_program__type(program) != BPF_PROG_TYPE_PERF_EVENT)
		return attach(programs, program, "page_fault_user");
	const struct perf_event_attr start = { .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_PAGE_FAULTS,
					       .sample_period = 1,
					       .exclude_kernel = 1 };
	programs->fault_start_fd = bpf_program__fd(program);
	struct perf_group_options options = { .events = &start,
					      .event_count = 1,
					      .program_fds = &programs->fault_start_fd };
	error_free(perf_group_open(&options, &programs->fault_starts));
	return programs->fault_starts;
}

// In each pair the end is attached first, so that no stall begins without ending.
static void attach_stalls(struct kernel_programs *programs)
{
	__auto_type all = &programs->skeleton->progs;
	if (machine_has_steal())
		attach(programs, all->on_timer, "hrtimer_expire_exit");
	if (attach(programs, all->on_reclaimed, "mm_vmscan_direct_reclaim_end"))
		attach(programs, all->on_reclaim, "mm_vmscan_direct_reclaim_begin");
	if (attach(programs, all->on_reclaimed, "mm_vmscan_memcg_reclaim_end"))
		attach(programs, all->on_reclaim, "mm_vmscan_memcg_reclaim_begin");
	if (attach(programs, all->on_compacted, "mm_compaction_end"))
		attach(programs, all->on_compaction, "mm_compaction_begin");

	const struct perf_event_attr ends[] = {
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		  .sample_period = 1,
		  .exclude_kernel = 1 },
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		  .sample_period = 1,
		  .exclude_kernel = 1 },
	};
	programs->fault_program_fds[0] = bpf_program__fd(all->on_minor_fault);
	programs->fault_program_fds[1] = bpf_program__fd(all->on_major_fault);
	struct perf_group_options options = { .events = ends,
					      .event_count = ARRAY_SIZE(ends),
					      .program_fds = programs->fault_program_fds };
	error_free(perf_group_open(&options, &programs->fault_ends));
	if (programs->fault_ends && !attach_fault_starts(programs))
		perf_group_close(take_ptr(&programs->fault_ends));
}

static struct error *attach_all(struct kernel_programs *programs)
{
	struct bpf_program *program = NULL;
	while ((program = bpf_object__next_program(programs->object, program)))
		if (bpf_program__autoload(program) &&
		    bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
		    !attach(programs, program, NULL))
			return error_from_errno(errno, "attaching %s",
						bpf_program__section_name(program));
	if (programs->skeleton->rodata->settings.scheduling)
		attach_stalls(programs);
	return NULL;
}

static struct error *load(struct kernel_programs *programs, const struct recording_config *config,
			  uint32_t launched_pid)
{
	struct utsname system = kernel_version_read();
	TRY(kernel_version_check_rings(&system));
	TRY(probe_bpf());
	TRY(probe_btf());
	libbpf_set_print(print_libbpf);
	TRY(kernel_types_read(&programs->types));
	scoped(type_excerpt_deinit) struct type_excerpt excerpt;
	TRY(type_excerpt_init(&excerpt));
	TRY(KERNEL_SKELETON_OPEN(kernel, &programs->skeleton, excerpt.path));
	struct kernel_bpf *skeleton = programs->skeleton;
	TRY(choose_settings(config, launched_pid, skeleton));
	scoped_free struct slot_range *rings =
		must_new_array(struct slot_range, cpu_possible_count());
	size_maps(skeleton, config, share_out_slots(config, rings));
	if (!kernel_wants_scheduling(config))
		leave_out_scheduling(skeleton);
	skeleton->data->preempt_count = kernel_find_preempt_count(programs->types);
	TRY(type_excerpt_fill(&excerpt, programs->types, skeleton->obj));
	if (kernel_bpf__load(skeleton))
		return error_from_errno(errno, "loading the BPF programs");
	TRY(reach_maps(programs));
	struct error *unsafe = kernel_version_check_user_reads(&system);
	programs->reads_user_memory = !unsafe;
	error_free(unsafe);
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		programs->cpus[cpu].ring = rings[cpu];
	return attach_all(programs);
}

struct error *kernel_programs_start(const struct recording_config *config, uint32_t launched_pid,
				    struct kernel_programs **out)
{
	struct kernel_programs *programs = must_new(struct kernel_programs);
	struct error *err = load(programs, config, launched_pid);
	if (err)
		kernel_programs_destroy(programs);
	else
		*out = programs;
	return err;
}

void kernel_programs_forget_types(struct kernel_programs *programs)
{
	if (programs)
		btf__free(take_ptr(&programs->types));
}

void kernel_programs_destroy(struct kernel_programs *programs)
{
	if (!programs)
		return;
	kernel_programs_forget_types(programs);
	array_deinit_each(&programs->link_fds, close_fd);
	perf_group_close(programs->fault_starts);
	perf_group_close(programs->fault_ends);
	struct kernel_bpf *skeleton = programs->skeleton;
	if (programs->table)
		munmap(programs->table, mapped_size(skeleton->maps.target_table));
	if (programs->watches)
		munmap(programs->watches, mapped_size(skeleton->maps.watches));
	if (programs->cpus)
		munmap(programs->cpus, mapped_size(skeleton->maps.cpu_states));
	if (programs->slots)
		munmap((void *)programs->slots, mapped_size(skeleton->maps.sched_slots));
	kernel_bpf__destroy(skeleton);
	free(programs);
}
