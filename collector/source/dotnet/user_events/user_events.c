#include "collector/source/dotnet/user_events/user_events.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/eventfd.h>

#include "collector/base/log.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/diagnostics/stream_reading.h"
#include "collector/platform/cpus.h"
#include "collector/platform/perf/tracefs.h"
#include "collector/platform/thread.h"
#include "collector/source/dotnet/delivery.h"
#include "collector/source/dotnet/user_events/rings.h"
#include "collector/source/kernel/pace.h"
#include "nettrace/labels.h"
#include "nettrace/metadata.h"
#include "userevents/dotnet_record.h"
#include "userevents/registration.h"

#define ROUND_MS 100
#define MARGIN_NS (20 * NS_PER_MS) // Between a record's stamp and its arrival in a ring.
#define CPU_LOOK_INTERVAL_NS (500 * NS_PER_MS)
#define PATIENCE_WITH_METADATA_NS (200 * NS_PER_MS)
#define MAX_POSTPONED_SIZE (4 * MIB)
#define KERNEL_MAX_FRAMES 127
#define METHOD_FIXED_SIZE 36 // Of the fields before the names in a method event.

// Of one CPU's ring. Beyond a few CPUs the rings shrink, so that their sum stays small.
#define GC_RING_SIZE (256 * KIB)
#define BOUNDED_RING_SIZE (512 * KIB)
#define FULL_RING_SIZE (4 * MIB)
#define CPUS_AT_FULL_SIZE 8
#define LEAST_SHARE 8

struct user_events_session {
	struct user_events *owner;
	struct delivery delivery;
	struct map routes; // Borrowed from the delivery; by provider, version and event id.
	struct ipc_session ipc;
	uint64_t bytes[RING_KINDS], counted_since_ns;
	bool has_flooded;
};

struct user_events {
	struct dotnet_source *source;
	struct session_plan plan;
	pthread_t thread;
	int stop_fd;
	bool running;
	struct ring_visitor visitor;
	uint64_t capacities[RING_KINDS]; // Of all CPUs' rings together.

	pthread_mutex_t lock; // Of all that follows. The source's is taken inside it.
	struct user_event_rings *rings;
	struct merger_input *inputs[RING_KINDS];
	struct map sessions; // By pid.
	struct buffer postponed; // Samples whose type is not known yet, each after its header.
	uint64_t oldest_postponed_ns, guess_before_ns;
	uint64_t round_ns, previous_round_ns;
};

struct postponed_header {
	uint32_t size;
	uint16_t cpu, kind;
};

static bool is_clr(const char *provider)
{
	return strcasecmp(provider, PROVIDER_CLR) == 0;
}

// One process writes these in two versions by turns; the later has a ReJIT id at its end.
static bool is_method_version_2(const char *provider, const struct dotnet_record *record)
{
	if (likely(record->event_id != CLR_METHOD_LOAD && record->event_id != CLR_METHOD_UNLOAD) ||
	    !is_clr(provider))
		return false;
	struct cursor payload = cursor_of(record->payload.data, record->payload.size);
	cursor_take(&payload, METHOD_FIXED_SIZE);
	for (int text = 0; text < 3; text++)
		cursor_utf16z(&payload);
	return cursor_left(&payload) >= sizeof(uint16_t) + sizeof(uint64_t);
}

static uint8_t version_in_dotnet_10(uint32_t id)
{
	static const uint8_t versions[] = {
		[1] = 2,   [2] = 1,   [3] = 1,	 [4] = 2,   [5] = 1,   [6] = 1,
		[7] = 1,   [8] = 1,   [9] = 1,	 [10] = 4,  [11] = 1,  [12] = 1,
		[13] = 1,  [14] = 1,  [80] = 1,	 [81] = 2,  [91] = 1,  [143] = 1,
		[144] = 1, [145] = 1, [151] = 1, [152] = 2, [153] = 2, [154] = 1,
		[155] = 1, [190] = 1, [203] = 2, [204] = 3, [205] = 4,
	};
	return id < ARRAY_SIZE(versions) ? versions[id] : 0;
}

static struct route *described(struct user_events_session *session, struct span metadata)
{
	scoped_free struct nettrace_type *type = NULL;
	error_free(nettrace_parse_v5_metadata(metadata, &type));
	return type ? delivery_route(&session->delivery, type, ORIGIN_USER_EVENTS) : NULL;
}

static struct route *guessed(struct user_events_session *session, const char *provider, uint32_t id,
			     bool version_2)
{
	struct nettrace_type type = { .provider = provider, .name = "", .id = id };
	if (is_clr(provider)) {
		type.provider = PROVIDER_CLR;
		type.version = version_2 ? 2 : version_in_dotnet_10(id);
	}
	return delivery_route(&session->delivery, &type, ORIGIN_USER_EVENTS);
}

// A runtime describes an event only with its first record, which may reach us after later ones from
// another CPU, or be lost. Until then this gives NULL; with `guess` it settles for what the id and
// the payload tell: no name and no fields, but the right version for the runtime's own events.
static struct route *find_route(struct user_events_session *session, int provider_index,
				const char *provider, const struct dotnet_record *record,
				bool guess)
{
	bool version_2 = is_method_version_2(provider, record);
	uint64_t key =
		(uint64_t)provider_index << 17 | (uint64_t)version_2 << 16 | record->event_id;
	struct route *known = map_get(&session->routes, key);
	if (likely(known && !record->metadata.size))
		return known;
	struct route *route = record->metadata.size ? described(session, record->metadata) : NULL;
	if (!route && !known && guess)
		route = guessed(session, provider, record->event_id, version_2);
	if (route)
		must_put(&session->routes, key, route);
	return route ?: known;
}

static void postpone(struct user_events *self, enum ring_kind kind, uint16_t cpu,
		     const struct cursor *body, uint64_t time_ns)
{
	struct postponed_header header = { (uint32_t)body->size, cpu, (uint16_t)kind };
	buffer_append(&self->postponed, &header, sizeof(header));
	buffer_append(&self->postponed, body->data, body->size);
	must_be_whole(&self->postponed);
	self->oldest_postponed_ns = min_u64(self->oldest_postponed_ns, time_ns);
}

static uint32_t take_frames(struct cursor *body, uint64_t frames[RECORD_MAX_FRAMES])
{
	uint32_t count = 0;
	for (uint64_t left = cursor_le64(body); left && !body->failed; left--) {
		uint64_t address = cursor_le64(body);
		if (address && address < (uint64_t)PERF_CONTEXT_MAX &&
		    count < RECORD_MAX_FRAMES - 1) {
			frames[count] = address - (count > 0);
			count++;
		}
	}
	if (count == KERNEL_MAX_FRAMES)
		frames[count++] = FRAME_CUT;
	return count;
}

// A process floods the rings if it writes more in a second than they hold.
static void watch_for_flood(struct user_events_session *session, enum ring_kind kind, size_t size,
			    uint64_t time_ns)
{
	struct runtime *runtime = session->delivery.runtime;
	if (time_ns > session->counted_since_ns + NS_PER_S) {
		memset(session->bytes, 0, sizeof(session->bytes));
		session->counted_since_ns = time_ns;
	}
	session->bytes[kind] += size;
	if (likely(session->bytes[kind] <= session->owner->capacities[kind]) ||
	    session->has_flooded || runtime->source->config->session != SESSION_AUTO)
		return;
	session->has_flooded = true;
	SCOPED_LOCK(&runtime->source->lock);
	runtime->floods_rings = true;
	pthread_cond_signal(&runtime->changed);
}

static void on_sample(void *context, enum ring_kind kind, uint16_t cpu, struct cursor *body)
{
	struct user_events *self = context;
	uint64_t frames[RECORD_MAX_FRAMES];
	struct record record = { .cpu = cpu, .frames = frames };
	record.pid = cursor_le32(body);
	record.tid = cursor_le32(body);
	record.time_ns = cursor_le64(body);
	record.frame_count = take_frames(body, frames);
	struct user_events_session *session = map_get(&self->sessions, record.pid);
	if (!session)
		return;
	struct dotnet_record written;
	bool parsed = dotnet_record_parse(cursor_span(body, cursor_le32(body)), &written);
	int provider = parsed ? user_event_rings_provider(self->rings, written.tracepoint_id) : -1;
	if (provider < 0) {
		merger_lose(self->inputs[kind], "malformed", 1, record.time_ns, record.time_ns);
		return;
	}
	bool guess =
		record.time_ns < self->guess_before_ns || self->postponed.size > MAX_POSTPONED_SIZE;
	const char *name = self->plan.by_user_events.items[provider].name;
	struct route *route = find_route(session, provider, name, &written, guess);
	if (route) {
		watch_for_flood(session, kind, body->size, record.time_ns);
		uint8_t labels[NETTRACE_ACTIVITY_LABELS_SIZE];
		record.labels = nettrace_activity_labels(labels, written.activity_id,
							 written.related_activity_id);
		record.payload = written.payload;
		delivery_push(&session->delivery, route, self->inputs[kind], &record);
	} else if (guess) {
		merger_lose(self->inputs[kind], "refused_type", 1, record.time_ns, record.time_ns);
	} else {
		postpone(self, kind, cpu, body, record.time_ns);
	}
}

static void on_lost(void *context, enum ring_kind kind, uint64_t count)
{
	struct user_events *self = context;
	merger_lose(self->inputs[kind], "buffer_full", count, self->previous_round_ns,
		    clock_now_ns());
}

static void retry_postponed(struct user_events *self, uint64_t guess_before_ns)
{
	scoped_buffer struct buffer postponed = self->postponed;
	self->postponed = (struct buffer){ 0 };
	self->oldest_postponed_ns = NEVER;
	self->guess_before_ns = guess_before_ns;
	for (struct cursor all = cursor_of(postponed.data, postponed.size); cursor_left(&all);) {
		struct postponed_header header;
		cursor_copy(&all, &header, sizeof(header));
		struct cursor body = cursor_sub(&all, header.size);
		on_sample(self, header.kind, header.cpu, &body);
	}
	self->guess_before_ns = 0;
}

// `last` is for a session that has been stopped: nothing is left waiting.
static void read_round(struct user_events *self, bool last)
{
	self->previous_round_ns = self->round_ns;
	self->round_ns = clock_now_ns();
	user_event_rings_drain(self->rings, last, &self->visitor);
	retry_postponed(self,
			last ? NEVER : sub_or_zero(self->round_ns, PATIENCE_WITH_METADATA_NS));
	uint64_t watermark_ns = min_u64(self->round_ns - MARGIN_NS, self->oldest_postponed_ns);
	for (int kind = 0; kind < RING_KINDS; kind++)
		merger_publish(self->inputs[kind], watermark_ns);
}

static void *run(void *context)
{
	struct user_events *self = context;
	size_t count = (size_t)cpu_possible_count() * RING_KINDS;
	scoped_free struct pollfd *fds = must_new_array(struct pollfd, count + 1);
	fds[count] = (struct pollfd){ self->stop_fd, POLLIN, 0 };
	for (uint64_t next_look_ns = 0; !fds[count].revents; poll(fds, count + 1, ROUND_MS)) {
		SCOPED_LOCK(&self->lock);
		if (clock_now_ns() >= next_look_ns) {
			user_event_rings_follow_cpus(self->rings, &self->visitor);
			next_look_ns = clock_now_ns() + CPU_LOOK_INTERVAL_NS;
		}
		read_round(self, false);
		user_event_rings_fill_poll(self->rings, fds);
	}
	return NULL;
}

static size_t ring_size(const struct recording_config *config, size_t full_size)
{
	return config->ring_size
		       ?: min_u64(full_size, kernel_ring_size(config, CPUS_AT_FULL_SIZE * full_size,
							      full_size / LEAST_SHARE));
}

static struct error *start(struct user_events *self)
{
	const struct recording_config *config = self->source->config;
	if (providers_find(&self->plan.by_user_events, "*"))
		return error_usage("each provider has to be named");
	size_t size = config->session == SESSION_AUTO ? BOUNDED_RING_SIZE : FULL_RING_SIZE;
	TRY(user_event_rings_create(&self->plan.by_user_events, self->plan.stacks,
				    ring_size(config, size), ring_size(config, GC_RING_SIZE),
				    &self->rings));
	self->capacities[RING_OTHER] = ring_size(config, size) * cpu_online_count();
	self->capacities[RING_GC] = ring_size(config, GC_RING_SIZE) * cpu_online_count();
	self->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (self->stop_fd < 0)
		return error_from_errno(errno, "creating an eventfd");
	self->round_ns = clock_now_ns();
	for (int kind = 0; kind < RING_KINDS; kind++)
		self->inputs[kind] = merger_add_input(
			self->source->context->merger, "user_events", 0,
			kind == RING_GC ? INPUT_ESSENTIAL : INPUT_VERBOSE, self->round_ns);
	TRY(thread_start(&self->thread, "braid-uevents", run, self));
	self->running = true;
	return NULL;
}

struct error *user_events_create(struct dotnet_source *source, struct user_events **out)
{
	const struct recording_config *config = source->config;
	if (config->session == SESSION_STREAM || config->block_when_full)
		return NULL;
	struct user_events *self = must_new(struct user_events);
	*self = (struct user_events){ .source = source,
				      .stop_fd = -1,
				      .visitor = { on_sample, on_lost, self },
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .oldest_postponed_ns = NEVER };
	session_plan_init(&self->plan, config, true, config->session);
	struct error *err = self->plan.by_user_events.count ? start(self) : NULL;
	if (self->running) {
		if (config->session == SESSION_USER_EVENTS)
			log_warning("with --session user-events, an event over 8 KB vanishes "
				    "uncounted and raises a kernel warning");
		*out = self;
		return NULL;
	}
	user_events_destroy(self);
	if (config->session == SESSION_USER_EVENTS)
		return error_wrap(err, "--session user-events is not possible here (`braid doctor` "
				       "says why; --session auto streams instead)");
	if (err)
		log_debug("streaming, for want of user_events: %s", err->message);
	error_free(err);
	return NULL;
}

void user_events_destroy(struct user_events *self)
{
	if (!self)
		return;
	if (self->running) {
		eventfd_write(self->stop_fd, 1);
		pthread_join(self->thread, NULL);
	}
	for (int kind = 0; kind < RING_KINDS; kind++)
		merger_close_input(self->inputs[kind]);
	user_event_rings_destroy(self->rings);
	session_plan_deinit(&self->plan);
	map_deinit(&self->sessions);
	buffer_deinit(&self->postponed);
	close_fd(&self->stop_fd);
	free(self);
}

static void forget(struct user_events_session *session)
{
	struct user_events *self = session->owner;
	uint32_t pid = session->delivery.runtime->pid;
	pthread_mutex_lock(&self->lock);
	read_round(self, true);
	if (map_get(&self->sessions, pid) == session)
		map_remove(&self->sessions, pid);
	pthread_mutex_unlock(&self->lock);
	map_deinit(&session->routes);
	delivery_deinit(&session->delivery);
	close_fd(&session->ipc.fd);
	free(session);
}

struct error *user_events_open(struct user_events *self, struct runtime *runtime, uint64_t claim,
			       struct user_events_session **out)
{
	// A file of its own, since whoever shares one shares its registrations.
	scoped_fd int data_fd = -1;
	TRY(tracefs_open_file(USER_EVENTS_FILE, O_RDWR, &data_fd));
	struct user_events_session *session =
		must_make(struct user_events_session, .owner = self, .delivery = { runtime, claim },
			  .ipc.fd = -1);
	pthread_mutex_lock(&self->lock);
	must_put(&self->sessions, runtime->pid, session);
	pthread_mutex_unlock(&self->lock);

	struct session_options options = { .providers = &self->plan.by_user_events,
					   .routes = user_event_rings_routes(self->rings),
					   .user_events_fd = data_fd };
	struct error *err = ipc_start_session(
		runtime->endpoint, &options, clock_now_ns() + HANDSHAKE_PATIENCE_NS, &session->ipc);
	if (err)
		forget(session);
	else
		*out = session;
	return err;
}

void user_events_close(struct user_events_session *session, uint64_t deadline_ns)
{
	struct ipc_endpoint *endpoint = session->delivery.runtime->endpoint;
	// Closing the connection ends the session too, so a stopped process needs no request.
	if (!stream_hung_up(session->ipc.fd) && !process_is_halted(endpoint->pid)) {
		scoped_fd int fd = -1;
		scoped_buffer struct buffer reply = { 0 };
		struct error *err = ipc_stop_session(endpoint, session->ipc.id, deadline_ns, &fd);
		error_free(err ?: ipc_receive_reply(endpoint, fd, deadline_ns, &reply));
	}
	forget(session);
}
