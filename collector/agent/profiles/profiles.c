#include "collector/agent/profiles/profiles.h"

#include "collector/agent/profiles/tally.h"
#include "collector/base/lock.h"
#include "collector/source/dotnet/source.h"

// Parca gives up 3 s after the time that it asked for.
#define MAX_LATENESS_NS (2 * NS_PER_S)
#define MAX_SILENCE_NS (10 * NS_PER_S) // Of the pipeline's thread, beyond that.
#define POLL_NS (500 * NS_PER_MS)
// Between two scrapes of totals, each of which has the pipeline's thread copy them.
#define MIN_GAP_NS (250 * NS_PER_MS)
#define TURN_OVER_NS (60 * NS_PER_S) // Running totals forget the dead also if nobody scrapes.

struct scrape {
	enum scrape_kind kind;
	uint64_t duration_ns, due_ns, deadline_ns;
	struct tally *result;
	enum {
		UNUSED,
		ASKED,
		GATHERING,
		ANSWERED, // The pipeline's thread is done with it.
		ABANDONED, // The scraper's thread is.
	} state;
};

struct profiles {
	struct sink sink;
	struct agent *agent;
	struct tally_setting setting;

	// The pipeline's thread alone has these.
	struct tally *totals[SCRAPE_KIND_COUNT], *windows[PROFILES_MAX_SCRAPES];
	uint64_t turned_ns[SCRAPE_KIND_COUNT], ends_ns[PROFILES_MAX_SCRAPES];
	ARRAY(struct tally *) open; // All of the above.

	pthread_mutex_t lock; // Scrapers hold it only to look at their states.
	pthread_cond_t answered;
	struct scrape scrapes[PROFILES_MAX_SCRAPES];
	uint64_t next_due_ns;
};

static struct error *write_record(struct sink *sink, const struct record *record)
{
	if (BIT(record_kind(record)) & TALLY_UNUSED_KINDS)
		return NULL;
	array_for_each(tally, &CONTAINER_OF(sink, struct profiles, sink)->open)
		tally_write(*tally, record);
	return NULL;
}

static struct tally *turn_over(struct profiles *self, enum scrape_kind kind, uint64_t time_ns)
{
	struct tally *finished = self->totals[kind];
	self->totals[kind] = tally_turn_over(finished, time_ns);
	self->turned_ns[kind] = time_ns;
	return finished;
}

static void serve(struct profiles *self, size_t index, uint64_t time_ns)
{
	struct scrape *scrape = &self->scrapes[index];
	struct tally **window = &self->windows[index];
	if (scrape->state == ABANDONED) {
		tally_destroy(take_ptr(window));
		scrape->state = UNUSED;
	} else if (scrape->state == ASKED && scrape->duration_ns) {
		self->ends_ns[index] = time_ns + scrape->duration_ns;
		*window = tally_create(&self->setting, scrape->kind, time_ns, self->ends_ns[index]);
		scrape->state = GATHERING;
	} else if (scrape->state == ASKED && clock_now_ns() >= scrape->due_ns) {
		scrape->result = turn_over(self, scrape->kind, time_ns);
	} else if (scrape->state == GATHERING &&
		   (time_ns >= self->ends_ns[index] || clock_now_ns() >= scrape->deadline_ns)) {
		tally_finish(*window, time_ns);
		scrape->result = take_ptr(window);
	}
	if (scrape->result && scrape->state != ANSWERED) {
		scrape->state = ANSWERED;
		pthread_cond_broadcast(&self->answered);
	}
}

static void list_open(struct profiles *self)
{
	self->open.count = 0;
	for (size_t i = 0; i < SCRAPE_KIND_COUNT; i++)
		if (self->totals[i])
			*array_add(&self->open) = self->totals[i];
	for (size_t i = 0; i < PROFILES_MAX_SCRAPES; i++)
		if (self->windows[i])
			*array_add(&self->open) = self->windows[i];
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct profiles *self = CONTAINER_OF(sink, struct profiles, sink);
	time_ns = max_u64(time_ns, self->setting.trace->start_ns);
	array_for_each(tally, &self->open)
		tally_identify(*tally);
	for (size_t i = 0; i < PROFILES_MAX_SCRAPES; i++) {
		SCOPED_LOCK(&self->lock);
		serve(self, i, time_ns);
	}
	for (enum scrape_kind kind = 0; kind < SCRAPE_KIND_COUNT; kind++)
		if (self->totals[kind] && time_ns > self->turned_ns[kind] + TURN_OVER_NS)
			tally_destroy(turn_over(self, kind, time_ns));
	list_open(self);
	return NULL;
}

struct profiles *profiles_create(struct agent *agent)
{
	const struct agent_config *config = agent->config;
	struct trace *trace = recorder_trace(agent->recorder);
	struct profiles *self =
		must_make(struct profiles, .sink = { .write = write_record, .advance = advance },
			  .agent = agent,
			  .setting = { trace, recorder_targets(agent->recorder),
				       agent->pod_watch ? agent->pods : NULL,
				       config->only_pods ? &config->pods : NULL });
	for (enum scrape_kind kind = 0; config->http.token_file && kind < SCRAPE_KIND_COUNT;
	     kind++) {
		struct error *unrecorded = scrape_kind_check(kind, &config->recording);
		if (!unrecorded && kind != SCRAPE_CPU)
			self->totals[kind] = tally_create(&self->setting, kind, trace->start_ns, 0);
		self->turned_ns[kind] = trace->start_ns;
		error_free(unrecorded);
	}
	list_open(self);
	return self;
}

void profiles_destroy(struct profiles *self)
{
	if (!self)
		return;
	array_for_each(tally, &self->open)
		tally_destroy(*tally);
	array_deinit(&self->open);
	free(self);
}

struct sink *profiles_sink(struct profiles *self)
{
	return &self->sink;
}

static struct scrape *ask(struct profiles *self, const struct scrape_request *request)
{
	SCOPED_LOCK(&self->lock);
	struct scrape *slot = self->scrapes;
	while (slot->state != UNUSED)
		if (++slot == self->scrapes + PROFILES_MAX_SCRAPES)
			return NULL;
	uint64_t due_ns = clock_now_ns();
	if (!request->duration_ns) {
		// Those who left before their turn must not put off the others without end.
		due_ns += min_u64(sub_or_zero(self->next_due_ns, due_ns),
				  PROFILES_MAX_SCRAPES * MIN_GAP_NS);
		self->next_due_ns = due_ns + MIN_GAP_NS;
	}
	*slot = (struct scrape){ request->kind, request->duration_ns, due_ns,
				 due_ns + request->duration_ns + MAX_LATENESS_NS, .state = ASKED };
	return slot;
}

// False if it has given the scrape up.
static bool await_answer(struct profiles *self, struct scrape *scrape,
			 const struct scrape_request *request)
{
	SCOPED_LOCK(&self->lock);
	while (scrape->state != ANSWERED) {
		if (clock_now_ns() > scrape->deadline_ns + MAX_SILENCE_NS ||
		    recorder_stopping(self->agent->recorder) ||
		    request->abandoned(request->context)) {
			scrape->state = ABANDONED;
			return false;
		}
		lock_wait_until(&self->answered, &self->lock, clock_now_ns() + POLL_NS);
	}
	return true;
}

// No record tells that a rule has stopped a session, so this asks the source.
static struct id_list list_silent(struct agent *agent)
{
	struct id_list pids = { 0 };
	size_t count = 0;
	struct attached_runtime *runtimes =
		dotnet_source_list(recorder_dotnet(agent->recorder), &count);
	for (size_t i = 0; i < count; i++)
		if (strcmp(runtimes[i].session_kinds, "none") == 0)
			*array_add(&pids) = runtimes[i].pid;
	attached_runtimes_free(runtimes, count);
	return pids;
}

struct error *profiles_scrape(struct profiles *self, const struct scrape_request *request,
			      struct output_stream *stream)
{
	TRY(scrape_kind_check(request->kind, &self->agent->config->recording));
	struct scrape *scrape = ask(self, request);
	if (!scrape) {
		struct error *err =
			error_new("%d profiles are under way already", PROFILES_MAX_SCRAPES);
		err->code = EBUSY;
		return err;
	}
	if (!await_answer(self, scrape, request))
		return error_new("the recording is ending, or has stalled");
	struct id_list silent = list_silent(self->agent);
	struct error *err = tally_export(scrape->result, &silent, stream);
	array_deinit(&silent);
	tally_destroy(scrape->result);
	SCOPED_LOCK(&self->lock);
	*scrape = (struct scrape){ .state = UNUSED };
	return err;
}
