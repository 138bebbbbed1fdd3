#include "collector/pipeline/gcdump.h"

#include <sys/utsname.h>

#include "collector/dotnet/memory_use.h"
#include "collector/dotnet/session.h"
#include "collector/platform/clock.h"
#include "collector/platform/procfs.h"
#include "collector/platform/text.h"
#include "collector/sink/gcdump_file.h"

#define DEFAULT_TIMEOUT_NS (300 * NS_PER_S)
#define SHORT_SESSION_TIMEOUT_NS (10 * NS_PER_S)
#define CANCEL_CHECK_NS (100 * NS_PER_MS)
#define RUNDOWN_MODULES UINT64_C(0x8)
#define KEYWORD_UNUSED_ON_LINUX UINT64_C(0x400) // Security.
#define LEVEL_INFORMATIONAL 4
#define LEVEL_VERBOSE 5

// For types, roots and the rundown.
#define BUFFER_BASE (16 * MIB)
#define BUFFER_FOR_UNSEEN_TARGET (1024 * MIB)

struct dump {
	struct ipc_endpoint *endpoint;
	const struct gcdump_options *options;
	struct gcdump_summary *summary;
	struct schemas *schemas;
	struct heap_walk walk;
	struct memory_use memory;
	bool buffer_was_cut; // To fit the target's room.
};

// The runtime sends nothing until its walk is over, so the buffer must hold all of it. An object
// takes 32 bytes there and a reference 12: at worst 44 bytes for an object of 24. Only what is
// filled is allocated. Half of the target's room is left for the collection and for its own work.
static struct error *size_buffer(struct dump *dump)
{
	uint64_t enough = dump->memory.private ? 2 * dump->memory.private + BUFFER_BASE
					       : BUFFER_FOR_UNSEEN_TARGET;
	uint64_t asked = dump->options->buffer_mb * MIB, allowed = dump->memory.room / 2;
	if (min_u64(asked ?: BUFFER_BASE, enough) > allowed)
		return error_new("the target has only %s of memory left, and a buffer of %s inside "
				 "it could get it killed; %s",
				 text_size(dump->memory.room).text,
				 text_size(asked ?: BUFFER_BASE).text,
				 asked ? "leave out --buffersize" : "raise its limit first");
	dump->buffer_was_cut = !asked && enough > allowed;
	dump->summary->buffer_mb =
		min_u64((asked ?: min_u64(enough, allowed)) / MIB, GCDUMP_MAX_BUFFER_MB);
	return NULL;
}

static struct error *open_session(struct dump *dump, uint64_t keywords, uint32_t level,
				  struct session_options options, uint64_t deadline_ns,
				  struct session **out)
{
	struct provider provider = { .name = PROVIDER_CLR, .keywords = keywords, .level = level };
	options.providers = &(struct provider_list){ .items = &provider, .count = 1 };
	return session_open(dump->endpoint, &options, dump->schemas, deadline_ns, out);
}

static void close_session(struct session **session)
{
	session_close(*session);
}

static struct error *check_cancelled(const struct dump *dump)
{
	const _Atomic bool *cancel = dump->options->cancel;
	return cancel && *cancel ? error_from_errno(ECANCELED, "taking a heap dump") : NULL;
}

// A runtime sends each type once. It forgets what it sent only when a session starts while no
// session has the Type keyword, so this starts one.
static struct error *forget_sent_types(struct dump *dump)
{
	uint64_t deadline_ns = clock_now_ns() + min_u64(dump->options->timeout_ns ?: UINT64_MAX,
							SHORT_SESSION_TIMEOUT_NS);
	scoped(close_session) struct session *session = NULL;
	TRY(open_session(dump, KEYWORD_UNUSED_ON_LINUX, LEVEL_INFORMATIONAL,
			 (struct session_options){ .buffer_mb = 1 }, deadline_ns, &session));
	return session_stop(session, deadline_ns);
}

static struct error *start_walk(struct dump *dump, uint64_t deadline_ns, struct session **out)
{
	struct session_options options = {
		.buffer_mb = dump->summary->buffer_mb,
		.rundown_keywords = RUNDOWN_MODULES,
		.block_when_full = true,
	};
	struct error *err =
		open_session(dump, HEAP_WALK_KEYWORDS, LEVEL_VERBOSE, options, deadline_ns, out);
	if (!err || err->code != IPC_UNKNOWN_COMMAND)
		return err;
	error_free(err);
	dump->summary->may_drop = true;
	options.block_when_full = false;
	return open_session(dump, HEAP_WALK_KEYWORDS, LEVEL_VERBOSE, options, deadline_ns, out);
}

static struct error *overflowed(const struct dump *dump)
{
	const char *remedy = "give a larger --buffersize, or none";
	if (dump->buffer_was_cut)
		remedy = "its memory limit leaves no room for more";
	else if (dump->summary->buffer_mb == GCDUMP_MAX_BUFFER_MB)
		remedy = "the runtime allows no larger one";
	return error_new("the heap dump is incomplete: it overflowed the buffer of %u MiB inside "
			 "the target; %s",
			 dump->summary->buffer_mb, remedy);
}

// The session may learn of a loss only at its end, later than the walk does.
static struct error *add_record(struct dump *dump, struct session *session,
				const struct record *record)
{
	struct error *err = heap_walk_add(&dump->walk, record, session_pointer_size(session));
	if (!err || err->code != ENOBUFS)
		return err;
	error_free(err);
	return overflowed(dump);
}

// A runtime serves one command at a time and walks its heap while it starts the session, so it
// takes the stop only after the walk. That ends the stream even if the collection's end was lost.
static struct error *read_walk(struct dump *dump, struct session *session, uint64_t deadline_ns)
{
	TRY(session_stop(session, deadline_ns));
	while (!session_ended(session) && !session_lost(session)) {
		TRY(check_cancelled(dump));
		uint64_t now_ns = clock_now_ns();
		if (now_ns >= deadline_ns)
			return ipc_timed_out();
		const struct record *record;
		TRY(session_next(session, min_u64(deadline_ns, now_ns + CANCEL_CHECK_NS), &record));
		if (record && !session_lost(session))
			TRY(add_record(dump, session, record));
	}
	return session_lost(session) ? overflowed(dump) : NULL;
}

static struct error *walk_heap(struct dump *dump)
{
	uint64_t deadline_ns = clock_now_ns() + (dump->options->timeout_ns ?: DEFAULT_TIMEOUT_NS);
	scoped(close_session) struct session *session = NULL;
	TRY(error_wrap(start_walk(dump, deadline_ns, &session), "starting the heap walk"));
	return read_walk(dump, session, deadline_ns);
}

static struct error *write_dump(const struct dump *dump, struct output *output)
{
	struct utsname system = { 0 };
	struct process_stat stat = { 0 };
	uname(&system);
	procfs_stat(dump->endpoint->pid, &stat);
	struct gcdump_origin origin = {
		.host = system.nodename,
		.process_name = stat.name,
		.pid = dump->endpoint->pid,
		.unix_ns = clock_unix_ns(),
		.resident_bytes = dump->memory.resident,
	};
	return gcdump_file_write(&dump->walk, &origin, output);
}

static struct error *take(struct dump *dump, struct output *output)
{
	struct gcdump_summary *summary = dump->summary;
	TRY(size_buffer(dump));
	TRY(error_wrap(forget_sent_types(dump), "preparing the heap dump"));
	TRY(check_cancelled(dump));
	struct error *err = walk_heap(dump);
	// Again, or the next dump by another tool would get no names.
	if (!err)
		error_free(forget_sent_types(dump));
	TRY(err);
	TRY(error_wrap(heap_walk_check(&dump->walk, &summary->pause_ns),
		       "the heap dump is incomplete"));
	summary->objects = dump->walk.graph.addresses.count;
	summary->references = dump->walk.graph.reference_count;
	summary->bytes = dump->walk.bytes;
	heap_types_total(&dump->walk.types, &summary->types);
	TRY(write_dump(dump, output));
	return check_cancelled(dump);
}

struct error *gcdump_take(struct ipc_endpoint *endpoint, const struct gcdump_options *options,
			  struct output *output, struct gcdump_summary *summary)
{
	*summary = (struct gcdump_summary){ 0 };
	struct dump dump = {
		.endpoint = endpoint,
		.options = options,
		.summary = summary,
		.schemas = schemas_create(),
		.memory = memory_use_of(endpoint->pid),
	};
	struct error *err = take(&dump, output);
	heap_walk_deinit(&dump.walk);
	schemas_destroy(dump.schemas);
	return err;
}

void gcdump_summary_deinit(struct gcdump_summary *summary)
{
	heap_totals_deinit(&summary->types);
}
