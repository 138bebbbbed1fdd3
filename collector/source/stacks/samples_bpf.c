#include "collector/source/stacks/samples_bpf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "bpf/stacks.h"
#include "collector/base/log.h"
#include "collector/platform/cpus.h"
#include "collector/platform/kernel_version.h"
#include "collector/source/kernel/bpf.h"
#include "collector/source/kernel/pace.h"
#include "collector/source/kernel/skeleton.h"
#include "collector/source/kernel/types.h"
#include "collector/source/stacks/touch_events.h"
#include "stacks.skel.h"
#include "stacks_5_10.skel.h"

// Room for CPUs that come online later: this many, or as many as are online if that is more.
#define LEAST_SPARE_PLACES 16
#define TOUCHES_PER_STRIDE 32
#define TOUCHES_PER_STRIDE_IN_BACKGROUND 8

_Static_assert(sizeof(struct stacks_bpf__bss) == sizeof(struct stacks_5_10_bpf__bss),
	       "both builds have the same variables");
_Static_assert(STACK_REGISTERS == REGISTER_COUNT, "both sides have the same registers");

struct sample_ring {
	struct ring_buffer *reader;
	int own_fd; // -1 for the first, which is the skeleton's.
	size_t size;

	// During a drain.
	struct sample_consumer *consumer;
	size_t drained_bytes;
	uint64_t last_ns;
};

struct sample_programs {
	struct stacks_bpf *skeleton;
	struct bpf_link *switch_link;
	struct stack_sizing sizing;
	struct sample_ring *rings[MAX_UNWINDERS];
	struct perf_group *faults;
	struct touch_events touches;
	int fault_program_fds[2];
	uint64_t reported_samples, reported_switches, reported_faults;
	uint32_t place_count, places_taken;
	bool out_of_places;
};

static struct error *share_maps(struct bpf_object *object, struct bpf_object *shared)
{
	for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
		if (bpf_map__is_internal(map))
			continue;
		int fd = bpf_object__find_map_fd_by_name(shared, bpf_map__name(map));
		if (fd >= 0 && bpf_map__reuse_fd(map, fd))
			return error_from_errno(errno, "sharing the map %s", bpf_map__name(map));
	}
	return NULL;
}

// Gives each CPU that is online room to copy stacks to.
static void hand_out_places(struct sample_programs *programs)
{
	int fd = bpf_map__fd(programs->skeleton->maps.draft_places);
	scoped_free bool *online = must_new_array(bool, cpu_possible_count());
	programs->skeleton->bss->place_wanted = false;
	cpu_read_online(online);
	for (uint32_t cpu = 0, place; cpu < cpu_possible_count(); cpu++) {
		if (!online[cpu] || bpf_map_lookup_elem(fd, &cpu, &place) || place)
			continue;
		if (programs->places_taken == programs->place_count) {
			log_warning("too many CPUs came online: the stacks of all but %u are lost "
				    "until braid is started again",
				    programs->place_count);
			programs->out_of_places = true;
			return;
		}
		place = ++programs->places_taken;
		bpf_map_update_elem(fd, &cpu, &place, BPF_ANY);
	}
}

static void configure(struct sample_programs *programs, const struct recording_config *config,
		      const struct btf *types)
{
	struct stacks_bpf *skeleton = programs->skeleton;
	unsigned online = cpu_online_count();
	programs->place_count =
		min_u64(online + max_u64(online, LEAST_SPARE_PLACES), cpu_possible_count());
	bool waits = recording_config_has_wait_stacks(config);
	bool tracepoints = config->perf_events.count;
	unsigned sample_drafts =
		config->cpu_sampling || config->page_faults || config->page_touches || tracepoints
			? programs->place_count
			: 0;
	unsigned tracepoint_drafts = tracepoints ? programs->place_count : 0;
	unsigned switch_drafts = waits ? programs->place_count : 0;
	bpf_map__set_max_entries(skeleton->maps.draft_places, cpu_possible_count());
	skeleton->rodata->switch_drafts = sample_drafts;
	skeleton->rodata->tracepoint_drafts = sample_drafts + switch_drafts;
	skeleton->rodata->ring_bytes = programs->sizing.ring_size;
	skeleton->rodata->ring_count = programs->sizing.unwinders;
	skeleton->rodata->place_count = programs->place_count;
	bpf_map__set_max_entries(skeleton->maps.drafts,
				 sample_drafts + switch_drafts + tracepoint_drafts);
	bpf_map__set_max_entries(skeleton->maps.stack_ring, skeleton->rodata->ring_bytes);
	bpf_program__set_autoload(skeleton->progs.take_sample, config->cpu_sampling);
	bpf_program__set_autoload(skeleton->progs.take_minor_fault, config->page_faults);
	bpf_program__set_autoload(skeleton->progs.take_major_fault, config->page_faults);
	bpf_program__set_autoload(skeleton->progs.take_touch, config->page_touches);
	skeleton->rodata->touch_marks = config->target.all ? MARK_SCHEDULING : MARK_TARGET;
	skeleton->rodata->touches_per_stride = config->memory_in_background
						       ? TOUCHES_PER_STRIDE_IN_BACKGROUND
						       : TOUCHES_PER_STRIDE;
	bpf_program__set_autoload(skeleton->progs.at_tracepoint, tracepoints);
	bpf_program__set_autoload(skeleton->progs.at_system_call, tracepoints);
	bool has_exit = waits && btf__find_by_name_kind(types, "btf_trace_sched_exit_tp",
							BTF_KIND_TYPEDEF) > 0;
	bpf_program__set_autoload(skeleton->progs.resume_at_tracepoint, has_exit);
	// A kernel without kprobes refuses to load such a program at all.
	bpf_program__set_autoload(skeleton->progs.resume_at_kprobe,
				  waits && !has_exit &&
					  !access("/sys/bus/event_source/devices/kprobe", F_OK));
}

static void set_fields(struct raw_sample *sample, const struct stack_event *event)
{
	if (event->flags & STACK_SWITCH) {
		sample->kind = RECORD_TARGET_SWITCH;
		sample->fields.context_switch = (struct context_switch){
			.off_ns = event->event.off_ns,
			.ready_ns = event->event.ready_ns,
			.waker_tid = event->event.waker_tid,
			.previous_tid = event->event.previous_tid,
			.previous_state = event->event.previous_state,
		};
	} else if (event->flags & STACK_FAULT) {
		sample->kind = RECORD_FAULT_SAMPLE;
		sample->fields.fault =
			(struct fault_sample){ event->count, !!(event->flags & STACK_MAJOR_FAULT) };
	} else if (event->flags & STACK_TOUCH) {
		uint64_t page = (uint64_t)getpagesize();
		sample->kind = RECORD_PAGE_TOUCH;
		sample->fields.touch =
			(struct page_touch){ TOUCH_MADE, .address = event->address & -page,
					     .bytes = event->count * page };
	} else if (!(event->flags & STACK_TRACEPOINT)) {
		sample->fields.stride = event->count;
	}
}

static struct raw_sample sample_of(const struct stack_event *event, struct cursor *rest)
{
	struct raw_sample sample = {
		.time_ns = event->event.time_ns,
		.pid = event->event.pid,
		.tid = event->event.tid,
		.cpu = event->cpu,
		.kind = RECORD_CPU_SAMPLE,
		.of_tracepoint = event->flags & STACK_TRACEPOINT,
		.kernel_frames = cursor_span(rest, event->kernel_frame_count * sizeof(uint64_t)),
		.user = { .initial_sp = event->initial_sp, .time_ns = event->event.time_ns },
	};
	set_fields(&sample, event);
	if (event->flags & STACK_USER)
		sample.user_state = event->flags & STACK_32_BIT ? USER_FOREIGN : USER_CAPTURED;
	memcpy(sample.user.registers.value, event->registers, sizeof(event->registers));
	for (size_t i = 0; i < ARRAY_SIZE(event->region_start); i++) {
		sample.user.memory.regions[i].start = event->region_start[i];
		sample.user.memory.regions[i].bytes = cursor_span(rest, event->region_size[i]);
	}
	return sample;
}

static int handle_event(void *context, void *data, size_t size)
{
	struct sample_ring *ring = context;
	struct cursor rest = cursor_of(data, size);
	struct stack_event event;
	cursor_copy(&rest, &event, sizeof(event));
	struct raw_sample sample = sample_of(&event, &rest);
	ring->consumer->take(ring->consumer, &sample);
	ring->last_ns = sample.time_ns;
	ring->drained_bytes += size;
	return ring->drained_bytes > ring->size ? -EAGAIN : 0;
}

// Before the load, since a map of maps is made after the pattern of one of them.
static struct error *make_rings(struct sample_programs *programs)
{
	struct bpf_map *further = programs->skeleton->maps.further_rings;
	unsigned count = programs->sizing.unwinders;
	for (unsigned i = 0; i < count; i++) {
		struct sample_ring *ring = programs->rings[i] = must_make(
			struct sample_ring, .own_fd = -1, .size = programs->sizing.ring_size);
		if (i && (ring->own_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "stack_ring", 0, 0,
							ring->size, NULL)) < 0)
			return error_from_errno(errno, "making a ring of stacks");
	}
	bpf_map__set_max_entries(further, count);
	if (count > 1)
		bpf_map__set_inner_map_fd(further, programs->rings[1]->own_fd);
	else
		bpf_map__set_autocreate(further, false);
	return NULL;
}

static struct error *open_ring(struct sample_programs *programs, uint32_t index, int epoll_fd)
{
	struct sample_ring *ring = programs->rings[index];
	int fd = index ? ring->own_fd : bpf_map__fd(programs->skeleton->maps.stack_ring);
	if (index && bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.further_rings),
					 &index, &fd, BPF_ANY))
		return error_from_errno(errno, "giving the programs a ring of stacks");
	ring->reader = ring_buffer__new(fd, handle_event, ring, NULL);
	// Edge-triggered, as the ring counts as readable whenever it holds anything.
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	if (!ring->reader || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &readable))
		return error_from_errno(errno, "mapping the ring of stacks");
	return NULL;
}

static struct error *load(struct sample_programs *programs, const struct recording_config *config,
			  const struct kernel_programs *shared, const int *epoll_fds)
{
	struct utsname system = kernel_version_read();
	TRY(kernel_version_check_user_reads(&system));
	scoped(type_excerpt_deinit) struct type_excerpt excerpt;
	TRY(type_excerpt_init(&excerpt));
	TRY(KERNEL_SKELETON_OPEN(stacks, &programs->skeleton, excerpt.path));
	configure(programs, config, shared->types);
	programs->skeleton->bss->own_namespace = shared->own_namespace;
	TRY(share_maps(programs->skeleton->obj, shared->object));
	TRY(make_rings(programs));
	TRY(type_excerpt_fill(&excerpt, shared->types, programs->skeleton->obj));
	if (stacks_bpf__load(programs->skeleton))
		return error_from_errno(errno, "loading the BPF programs");
	hand_out_places(programs);
	for (unsigned i = 0; i < programs->sizing.unwinders; i++)
		TRY(open_ring(programs, i, epoll_fds[i]));
	return NULL;
}

struct error *sample_programs_load(const struct recording_config *config,
				   const struct kernel_programs *shared, struct stack_sizing sizing,
				   const int *epoll_fds, struct sample_programs **out)
{
	struct sample_programs *programs = must_make(struct sample_programs, .sizing = sizing);
	struct error *err = load(programs, config, shared, epoll_fds);
	if (err)
		sample_programs_destroy(programs);
	else
		*out = programs;
	return err;
}

void sample_programs_destroy(struct sample_programs *programs)
{
	if (!programs)
		return;
	bpf_link__destroy(programs->switch_link);
	perf_group_close(programs->faults);
	touch_events_close(&programs->touches);
	for (unsigned i = 0; i < MAX_UNWINDERS && programs->rings[i]; i++) {
		ring_buffer__free(programs->rings[i]->reader);
		close_fd(&programs->rings[i]->own_fd);
		free(programs->rings[i]);
	}
	stacks_bpf__destroy(programs->skeleton);
	free(programs);
}

int sample_programs_sampler_fd(const struct sample_programs *programs)
{
	return bpf_program__fd(programs->skeleton->progs.take_sample);
}

struct error *sample_programs_take_switches(struct sample_programs *programs)
{
	// The compiler usually specialises the function, and renames it.
	static const char *const functions[] = { "finish_task_switch.isra.0",
						 "finish_task_switch" };
	const struct bpf_program *kprobe = programs->skeleton->progs.resume_at_kprobe;
	const struct bpf_program *tracepoint = programs->skeleton->progs.resume_at_tracepoint;
	if (bpf_program__autoload(tracepoint) &&
	    !(programs->switch_link = bpf_program__attach(tracepoint)))
		return error_from_errno(errno, "attaching to the scheduler");
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!programs->switch_link && bpf_program__autoload(kprobe))
			programs->switch_link =
				bpf_program__attach_kprobe(kprobe, false, functions[i]);
	if (!programs->switch_link && bpf_program__autoload(kprobe) && errno != ENOENT)
		return error_from_errno(errno, "placing a kprobe");
	if (!programs->switch_link)
		return error_new("that takes Linux 6.16, or a kernel with kprobes");
	return NULL;
}

struct error *sample_programs_take_faults(struct sample_programs *programs)
{
	const struct perf_event_attr faults[] = {
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		  .sample_period = 1 },
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		  .sample_period = 1 },
	};
	programs->fault_program_fds[0] =
		bpf_program__fd(programs->skeleton->progs.take_minor_fault);
	programs->fault_program_fds[1] =
		bpf_program__fd(programs->skeleton->progs.take_major_fault);
	struct perf_group_options options = { .events = faults,
					      .event_count = ARRAY_SIZE(faults),
					      .program_fds = programs->fault_program_fds };
	return perf_group_open(&options, &programs->faults);
}

struct error *sample_programs_take_touches(struct sample_programs *programs,
					   const struct recording_config *config)
{
	int fd = bpf_program__fd(programs->skeleton->progs.take_touch);
	programs->touches = (struct touch_events){
		.program_fds = { fd, fd },
		.period = &programs->skeleton->bss->touch_period,
		.runs = &programs->skeleton->bss->touch_runs,
		.may_rest = !kernel_wants_scheduling(config) && !config->page_faults,
	};
	return touch_events_open(&programs->touches);
}

int sample_programs_attach(const struct sample_programs *programs,
			   const struct nettrace_type *tracepoint)
{
	__auto_type all = &programs->skeleton->progs;
	const char *system = tracepoint->provider;
	if (strcmp(system, "syscalls") == 0) {
		// The program belongs to the tracepoint, for as long as this event is open.
		struct perf_event_attr event = { .type = PERF_TYPE_TRACEPOINT,
						 .config = tracepoint->id,
						 .disabled = 1 };
		scoped_fd int fd = perf_open(&event, -1, sched_getcpu());
		return fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF,
				       bpf_program__fd(all->at_system_call))
			       ? -1
			       : take_fd(&fd);
	}
	// The first two fire while the ring's own lock is held, and the next where the kernel may
	// not be ready for the program. The names of the last are anybody's to choose.
	static const char *const unsafe[] = { "lock", "preemptirq", "rcu",	  "nmi",
					      "msr",  "tlb",	    "user_events" };
	for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
		if (strcmp(system, unsafe[i]) == 0)
			return -1;
	return bpf_raw_tracepoint_open(tracepoint->name, bpf_program__fd(all->at_tracepoint));
}

void sample_programs_stop(struct sample_programs *programs)
{
	if (programs->faults)
		perf_group_disable(programs->faults);
	touch_events_close(&programs->touches);
}

void sample_programs_tend(struct sample_programs *programs, struct sample_consumer *consumer)
{
	const struct stacks_bpf__bss *bss = programs->skeleton->bss;
	if (bss->place_wanted && !programs->out_of_places)
		hand_out_places(programs);
	if (programs->faults)
		perf_group_follow_cpus(programs->faults, clock_now_ns());
	touch_events_tend(&programs->touches, clock_now_ns());
	uint64_t samples = __atomic_load_n(&bss->lost_samples, __ATOMIC_RELAXED);
	uint64_t switches = __atomic_load_n(&bss->lost_switches, __ATOMIC_RELAXED);
	uint64_t faults = __atomic_load_n(&bss->lost_faults, __ATOMIC_RELAXED);
	consumer->lost_faults += growth(&programs->reported_faults, faults);
	consumer->lost_samples += growth(&programs->reported_samples, samples);
	consumer->lost_switches += growth(&programs->reported_switches, switches);
}

uint64_t sample_programs_drain(struct sample_programs *programs, unsigned index,
			       struct sample_consumer *consumer)
{
	struct sample_ring *ring = programs->rings[index];
	ring->consumer = consumer;
	ring->drained_bytes = 0;
	return ring_buffer__consume(ring->reader) < 0 ? ring->last_ns : UINT64_MAX;
}
