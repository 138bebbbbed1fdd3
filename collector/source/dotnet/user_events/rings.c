#include "collector/source/dotnet/user_events/rings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <strings.h>

#include "collector/base/log.h"
#include "collector/diagnostics/plan.h"
#include "collector/platform/cpus.h"
#include "collector/platform/perf/tracefs.h"
#include "userevents/dotnet_record.h"
#include "userevents/registration.h"

struct tracepoint {
	char name[48];
	uint64_t id;
	int provider;
	enum ring_kind kind;
	bool stacks;
	struct user_event registration;
};

struct cpu_ring {
	struct perf_ring ring;
	ARRAY(int) shared_fds; // Of the tracepoints after the ring's own.
	uint64_t lost;
};

struct cpu {
	struct cpu_ring rings[RING_KINDS];
	bool open;
	uint64_t enabled_ns;
};

struct user_event_rings {
	int data_fd;
	size_t ring_sizes[RING_KINDS];
	struct tracepoint *tracepoints;
	size_t tracepoint_count;
	struct tracepoint_route *routes;
	struct cpu *cpus;
};

struct counter {
	uint64_t value, enabled_ns, lost;
};

static const char *add_tracepoint(struct user_event_rings *rings, uint32_t tag, int provider,
				  enum ring_kind kind, bool stacks)
{
	struct tracepoint *tracepoint = &rings->tracepoints[rings->tracepoint_count];
	*tracepoint = (struct tracepoint){ .provider = provider, .kind = kind, .stacks = stacks };
	snprintf(tracepoint->name, sizeof(tracepoint->name), "braid_%08" PRIx32 "_%zu", tag,
		 rings->tracepoint_count++);
	return tracepoint->name;
}

static void plan_routes(struct user_event_rings *rings, const struct provider_list *providers,
			bool stacks)
{
	uint32_t tag = arc4random();
	rings->tracepoints = must_new_array(struct tracepoint, providers->count + 2);
	rings->routes = must_new_array(struct tracepoint_route, providers->count);
	for (int i = 0; i < (int)providers->count; i++) {
		struct tracepoint_route *route = &rings->routes[i];
		route->name = add_tracepoint(rings, tag, i, RING_OTHER, stacks);
		if (strcasecmp(providers->items[i].name, PROVIDER_CLR) != 0)
			continue;
		// A walk of the stack for each of these would only lengthen the pause.
		route->sets[route->set_count++] =
			(struct tracepoint_set){ add_tracepoint(rings, tag, i, RING_GC, false),
						 plan_gc_ids, plan_gc_id_count };
		route->sets[route->set_count++] =
			(struct tracepoint_set){ add_tracepoint(rings, tag, i, RING_GC, stacks),
						 &plan_gc_trigger_id, 1 };
	}
}

static struct error *open_event(struct user_event_rings *rings, const struct tracepoint *tracepoint,
				int cpu)
{
	size_t size = rings->ring_sizes[tracepoint->kind];
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = tracepoint->id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
			       PERF_SAMPLE_RAW,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST,
		.exclude_callchain_kernel = 1,
		.exclude_callchain_user = !tracepoint->stacks,
		.watermark = 1,
		.wakeup_watermark = (uint32_t)(size / 4),
	};
	struct cpu_ring *ring = &rings->cpus[cpu].rings[tracepoint->kind];
	if (!ring->ring.page)
		return perf_ring_open(&ring->ring, &attr, -1, cpu, size);
	int fd = perf_open(&attr, -1, cpu);
	if (fd < 0)
		return error_from_errno(errno, "opening a perf event");
	*array_add(&ring->shared_fds) = fd;
	return perf_ring_share(&ring->ring, fd);
}

static void close_cpu(struct cpu *cpu)
{
	for (int kind = 0; kind < RING_KINDS; kind++) {
		struct cpu_ring *ring = &cpu->rings[kind];
		array_deinit_each(&ring->shared_fds, close_fd);
		perf_ring_close(&ring->ring);
	}
	*cpu = (struct cpu){ 0 };
}

// A CPU that is offline is left closed.
static struct error *open_cpu(struct user_event_rings *rings, int cpu)
{
	struct error *err = NULL;
	for (size_t i = 0; i < rings->tracepoint_count && !err; i++)
		err = open_event(rings, &rings->tracepoints[i], cpu);
	rings->cpus[cpu].open = !err;
	if (err)
		close_cpu(&rings->cpus[cpu]);
	if (err && err->code == ENODEV)
		error_free(take_ptr(&err));
	return err;
}

static struct error *open_all(struct user_event_rings *rings)
{
	TRY(tracefs_open_file(USER_EVENTS_FILE, O_RDWR, &rings->data_fd));
	for (size_t i = 0; i < rings->tracepoint_count; i++) {
		struct tracepoint *tracepoint = &rings->tracepoints[i];
		TRY(user_event_register(&tracepoint->registration, rings->data_fd, tracepoint->name,
					DOTNET_RECORD_FIELDS));
		TRY(tracefs_read_id(USER_EVENTS_SYSTEM, tracepoint->name, &tracepoint->id));
	}
	for (int cpu = 0; cpu < (int)cpu_possible_count(); cpu++)
		TRY(open_cpu(rings, cpu));
	return NULL;
}

struct error *user_event_rings_create(const struct provider_list *providers, bool stacks,
				      size_t other_ring_size, size_t gc_ring_size,
				      struct user_event_rings **out)
{
	struct user_event_rings *rings = must_make(struct user_event_rings, .data_fd = -1);
	rings->ring_sizes[RING_GC] = gc_ring_size;
	rings->ring_sizes[RING_OTHER] = other_ring_size;
	rings->cpus = must_new_array(struct cpu, cpu_possible_count());
	plan_routes(rings, providers, stacks);
	struct error *err = open_all(rings);
	if (err)
		user_event_rings_destroy(rings);
	else
		*out = rings;
	return err;
}

void user_event_rings_destroy(struct user_event_rings *rings)
{
	if (!rings)
		return;
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		close_cpu(&rings->cpus[cpu]);
	for (size_t i = 0; i < rings->tracepoint_count; i++)
		user_event_unregister(&rings->tracepoints[i].registration, rings->data_fd);
	close_fd(&rings->data_fd);
	free_all(rings->tracepoints, rings->routes, rings->cpus, rings);
}

const struct tracepoint_route *user_event_rings_routes(const struct user_event_rings *rings)
{
	return rings->routes;
}

int user_event_rings_provider(const struct user_event_rings *rings, uint16_t tracepoint_id)
{
	for (size_t i = 0; i < rings->tracepoint_count; i++)
		if (rings->tracepoints[i].id == tracepoint_id)
			return rings->tracepoints[i].provider;
	return -1;
}

void user_event_rings_fill_poll(const struct user_event_rings *rings, struct pollfd *fds)
{
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++) {
		for (int kind = 0; kind < RING_KINDS; kind++) {
			const struct perf_ring *ring = &rings->cpus[cpu].rings[kind].ring;
			*fds++ = (struct pollfd){ ring->page ? ring->fd : -1, POLLIN, 0 };
		}
	}
}

static struct counter read_counter(int fd)
{
	struct counter counter;
	return read(fd, &counter, sizeof(counter)) == sizeof(counter) ? counter
								      : (struct counter){ 0 };
}

struct drain {
	const struct ring_visitor *visitor;
	enum ring_kind kind;
	uint16_t cpu;
	bool saw_loss;
};

static void on_record(void *context, const struct perf_event_header *header, struct cursor *body)
{
	struct drain *drain = context;
	if (likely(header->type == PERF_RECORD_SAMPLE))
		drain->visitor->sample(drain->visitor->context, drain->kind, drain->cpu, body);
	else
		drain->saw_loss |= header->type == PERF_RECORD_LOST;
}

static void drain_cpu(struct user_event_rings *rings, unsigned cpu, bool thorough,
		      const struct ring_visitor *visitor)
{
	for (int kind = 0; kind < RING_KINDS; kind++) {
		struct cpu_ring *ring = &rings->cpus[cpu].rings[kind];
		struct drain drain = { visitor, kind, (uint16_t)cpu, false };
		size_t size = perf_ring_drain(&ring->ring, on_record, &drain);
		if (!ring->ring.page || !(thorough || drain.saw_loss || size > ring->ring.size / 4))
			continue;
		uint64_t lost = read_counter(ring->ring.fd).lost;
		array_for_each(fd, &ring->shared_fds)
			lost += read_counter(*fd).lost;
		if (lost > ring->lost)
			visitor->lost(visitor->context, kind, lost - ring->lost);
		ring->lost = max_u64(lost, ring->lost);
	}
}

void user_event_rings_drain(struct user_event_rings *rings, bool thorough,
			    const struct ring_visitor *visitor)
{
	for (unsigned cpu = 0; cpu < cpu_possible_count(); cpu++)
		drain_cpu(rings, cpu, thorough, visitor);
}

void user_event_rings_follow_cpus(struct user_event_rings *rings,
				  const struct ring_visitor *visitor)
{
	for (unsigned i = 0; i < cpu_possible_count(); i++) {
		struct cpu *cpu = &rings->cpus[i];
		if (cpu->open) {
			// Going offline ends a CPU's events for good, and stops their clocks.
			uint64_t before_ns = cpu->enabled_ns;
			cpu->enabled_ns = read_counter(cpu->rings[RING_OTHER].ring.fd).enabled_ns;
			if (cpu->enabled_ns != before_ns)
				continue;
			drain_cpu(rings, i, true, visitor);
			close_cpu(cpu);
		}
		error_free(open_cpu(rings, (int)i));
		if (cpu->open)
			log_warning("CPU %u has come online; user_events of its first moments "
				    "may be missing",
				    i);
	}
}
