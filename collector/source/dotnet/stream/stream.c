#include "collector/source/dotnet/stream/stream.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/stream_reading.h"
#include "collector/platform/procfs.h"

#define SORTED_MARGIN_NS (20 * NS_PER_MS)
#define PUBLISH_STEP_NS (10 * NS_PER_MS)
#define MAX_PROCESS_INFOS 6 // One for each session of ours that may end while this one lasts.
// A stream that has been quiet for this long is looked at only on every second tick.
#define QUIET_AFTER_NS NS_PER_S
#define LEARNING_FOR_NS (5 * NS_PER_S)
#define MODEST_EVENTS_A_TICK 250
#define MAX_RECENT_EVENTS (32 * MODEST_EVENTS_A_TICK)
#define CLOCK_TOLERANCE_NS NS_PER_S

// A runtime makes a session's thread after it has answered. It serves one command at a time, so
// the answer to another one tells that the threads of earlier sessions are there.
static void start_watching(struct stream *stream, struct runtime *runtime)
{
	struct flush_watch_options options = { .pid = runtime->endpoint->pid,
					       .major_version = runtime->info.major_version };
	pthread_mutex_lock(&runtime->source->lock);
	options.may_be_suspended = runtime->arrival != BY_OWN_SOCKET && !runtime->attached;
	options.earlier_sessions = (unsigned)runtime->streams.count + !!runtime->user_events;
	pthread_mutex_unlock(&runtime->source->lock);
	struct runtime_info info = { 0 };
	if (options.pid && options.earlier_sessions)
		error_free(ipc_runtime_info(runtime->endpoint, clock_now_ns() + IPC_PATIENCE_NS,
					    &info));
	runtime_info_deinit(&info);
	flush_watch_init(&stream->watch, &options);
}

struct error *stream_open(struct runtime *runtime, uint64_t claim,
			  const struct session_options *options, struct stream **out)
{
	struct stream *stream = must_new(struct stream);
	stream->delivery = (struct delivery){ runtime, claim, .local_tids = true };
	stream->session.fd = stream->stop_fd = -1;
	stream->options = *options;
	stream->options.providers = &stream->providers;
	providers_copy(&stream->providers, options->providers);
	stream->blocking = options->block_when_full;
	stream->clock_offset_ns = runtime->clock_offset_ns;
	start_watching(stream, runtime);
	stream->opened_ns = stream->watermark_ns = stream->last_event_ns = clock_now_ns();
	bool essential = options->use == BUFFER_GC || options->use == BUFFER_NAMES;
	stream->input =
		merger_add_input(runtime->source->context->merger, "stream", runtime->pid,
				 essential ? INPUT_ESSENTIAL : INPUT_VERBOSE, stream->opened_ns);
	struct error *err = nettrace_reader_create(NULL, &stream->reader);
	if (!err)
		err = ipc_start_session(runtime->endpoint, options,
					stream->opened_ns + HANDSHAKE_PATIENCE_NS,
					&stream->session);
	if (err) {
		stream_destroy(stream);
		return err;
	}
	stream->drops.capacity = stream->session.buffer ? stream->session.buffer->size_mb * MIB : 0;
	*out = stream;
	return NULL;
}

void stream_destroy(struct stream *stream)
{
	merger_close_input(stream->input);
	nettrace_reader_destroy(stream->reader);
	flush_watch_deinit(&stream->watch);
	drops_deinit(&stream->drops);
	providers_deinit(&stream->providers);
	delivery_deinit(&stream->delivery);
	ipc_session_deinit(&stream->session);
	close_fd(&stream->stop_fd);
	error_free(stream->damage);
	free(stream);
}

void stream_abandon(struct stream *stream)
{
	stream->abandoned = true;
	if (!stream->blocking) // The stream reader ends such a one at its next tick.
		shutdown(stream->session.fd, SHUT_RD);
}

static uint64_t time_of(const struct stream *stream, uint64_t ticks)
{
	return nettrace_ticks_to_ns(stream->header, ticks) - (uint64_t)stream->clock_offset_ns;
}

// We cannot read the time namespace of a process outside our PID namespace, so its offset is
// inferred from the start time in the stream's header.
static void on_header(struct stream *stream)
{
	stream->header = nettrace_reader_header(stream->reader);
	uint64_t begun_ns = time_of(stream, stream->header->sync_ticks);
	if (!stream->watch.options.pid && (begun_ns + CLOCK_TOLERANCE_NS < stream->opened_ns ||
					   begun_ns > clock_now_ns() + CLOCK_TOLERANCE_NS))
		stream->clock_offset_ns = (int64_t)(begun_ns - stream->opened_ns);
}

static void on_event(struct stream *stream, const struct nettrace_event *event, uint64_t now_ns)
{
	uint64_t time_ns = time_of(stream, event->ticks);
	stream->last_event_ns = now_ns;
	stream->recent_events++;
	drops_note_event(&stream->drops, event, time_ns, now_ns);
	if (unlikely(time_ns > now_ns + CLOCK_TOLERANCE_NS)) {
		merger_lose(stream->input, "bad_time", 1, now_ns, now_ns);
		return;
	}
	stream->latest_ns = max_u64(stream->latest_ns, time_ns);
	if (event->sorted)
		stream->sorted_ns = time_ns;
	if (unlikely(stream->discarding)) {
		merger_lose(stream->input, "output_stalled", 1, time_ns, time_ns);
		return;
	}
	struct nettrace_metadata *metadata = event->metadata;
	if (unlikely(!metadata->user))
		metadata->user = delivery_route(&stream->delivery, metadata->type, ORIGIN_STREAM);
	if (unlikely(!metadata->user)) {
		merger_lose(stream->input, "refused_type", 1, time_ns, time_ns);
		return;
	}
	struct record record = stream_record(event, NULL, stream->delivery.runtime->pid, time_ns);
	delivery_push(&stream->delivery, metadata->user, stream->input, &record);
}

// Whenever a session ends, the diagnostics server writes a ProcessInfo event to all sessions.
// Nobody asked for it, so it is no loss if it finds the buffer full.
static bool is_only_process_info(const struct stream *stream, const struct nettrace_gap *gap)
{
	const struct runtime *runtime = stream->delivery.runtime;
	if (gap->count > MAX_PROCESS_INFOS || !runtime->endpoint->pid ||
	    providers_find(&runtime->source->config->providers, PROVIDER_EVENT_PIPE))
		return false;
	uint32_t tid = (uint32_t)gap->tid;
	if (runtime->thread_ids.foreign)
		tid = (uint32_t)MAP_NUMBER(map_get(&runtime->thread_ids.by_local_tid, tid));
	struct task_status thread;
	return tid && procfs_status(tid, &thread) && thread.pid == runtime->pid &&
	       strcmp(thread.name, SERVER_THREAD_NAME) == 0;
}

static void warn_of_lost_gcs(struct stream *stream)
{
	const struct buffer_lease *buffer = stream->session.buffer;
	if (stream->warned_of_gcs || !buffer || buffer->use != BUFFER_GC)
		return;
	stream->warned_of_gcs = true;
	log_warning("pid %" PRIu32 " has dropped GC events: the memory limits over it leave them a "
		    "buffer of %" PRIu32 " MB, in which each thread takes 100 KB",
		    stream->delivery.runtime->pid, buffer->size_mb);
}

// All events up to `arrived_ns` have been read. With `last`, no more will be.
static void report_drops(struct stream *stream, uint64_t arrived_ns, bool last)
{
	for (struct drop drop; drops_take(&stream->drops, arrived_ns, last, &drop);) {
		if (delivery_is_over(&stream->delivery, drop.from_ns))
			continue;
		if (!drop.too_large)
			warn_of_lost_gcs(stream);
		merger_lose(stream->input, drop.too_large ? "event_too_large" : "buffer_full",
			    drop.count, drop.from_ns, drop.to_ns);
	}
}

static void on_gap(struct stream *stream, uint64_t now_ns)
{
	const struct nettrace_gap *gap = nettrace_reader_gap(stream->reader);
	if (is_only_process_info(stream, gap))
		return;
	uint64_t to_ns =
		min_u64(max_u64(time_of(stream, gap->to_ticks), stream->opened_ns), now_ns);
	uint64_t from_ns = max_u64(time_of(stream, gap->from_ticks), stream->opened_ns);
	drops_add(&stream->drops, gap->count, from_ns <= to_ns ? from_ns : stream->opened_ns,
		  to_ns);
	report_drops(stream, stream->watermark_ns, false);
}

// A stream that merely breaks off is not at fault: its process was killed, or ran exec.
static void on_damage(struct stream *stream)
{
	struct error *err = nettrace_reader_take_error(stream->reader);
	if (stream->closed)
		error_free(err);
	else
		stream->damage = err;
}

static void publish(struct stream *stream, uint64_t watermark_ns)
{
	stream->watermark_ns = max_u64(stream->watermark_ns, watermark_ns);
	report_drops(stream, stream->watermark_ns, false);
	merger_publish(stream->input, stream->watermark_ns);
}

static bool decode(struct stream *stream, uint64_t now_ns)
{
	for (;;) {
		const struct nettrace_event *event = NULL;
		switch (nettrace_reader_next(stream->reader, &event)) {
		case NETTRACE_EVENT:
			on_event(stream, event, now_ns);
			break;
		case NETTRACE_NEED_BYTES:
			return !stream->closed;
		case NETTRACE_HEADER:
			on_header(stream);
			break;
		case NETTRACE_GAP:
			on_gap(stream, now_ns);
			break;
		case NETTRACE_SEQUENCE_POINT:
			stream->sorted_ns = min_u64(
				time_of(stream, nettrace_reader_settled_ticks(stream->reader)),
				now_ns);
			break;
		case NETTRACE_DAMAGE:
			on_damage(stream);
			return false;
		case NETTRACE_END:
			report_drops(stream, UINT64_MAX, true);
			stream->whole = true;
			return false;
		}
	}
}

bool stream_read_once(struct stream *stream)
{
	stream->closed = !stream_read(stream->session.fd, stream->reader);
	stream->last_read_ns = clock_now_ns();
	if (!decode(stream, stream->last_read_ns))
		return false;
	if (stream->sorted_ns > stream->watermark_ns + SORTED_MARGIN_NS + PUBLISH_STEP_NS)
		publish(stream, stream->sorted_ns - SORTED_MARGIN_NS);
	return true;
}

bool stream_is_modest(const struct stream *stream)
{
	return !stream->blocking && stream->recent_events < 4 * MODEST_EVENTS_A_TICK;
}

bool stream_is_learning(const struct stream *stream, uint64_t now_ns)
{
	return stream->watch.count && !stream->watch.settled_ns && !stream->recent_events &&
	       now_ns < stream->opened_ns + LEARNING_FOR_NS;
}

void stream_tick(struct stream *stream, unsigned tick)
{
	stream->recent_events = sub_or_zero(min_u64(stream->recent_events, MAX_RECENT_EVENTS),
					    MODEST_EVENTS_A_TICK);
	if (tick % 2 && clock_now_ns() > stream->last_read_ns + QUIET_AFTER_NS)
		return;
	// After a stop the diagnostics server flushes, so an idle session's thread proves nothing.
	if (stream->give_up_ns) {
		publish(stream, 0);
		return;
	}
	publish(stream, flush_watch_look(&stream->watch, stream->session.fd, stream->header,
					 stream->last_event_ns));
	uint64_t looked_ns = stream->watch.looked_ns;
	stream->halted_since_ns = stream->watch.halted ? stream->halted_since_ns ?: looked_ns : 0;
	if (stream->halted_since_ns)
		merger_note_halt(stream->input, stream->halted_since_ns, looked_ns);
}

// A runtime sends its events in time order, so those that it still held come after all that came.
static void note_cut(struct stream *stream)
{
	uint64_t from_ns = max_u64(stream->watermark_ns, stream->latest_ns + 1);
	merger_lose(stream->input, LOSS_CUT_SHORT, 0, from_ns, max_u64(from_ns, clock_now_ns()));
}

void stream_end(struct stream *stream)
{
	struct runtime *runtime = stream->delivery.runtime;
	report_drops(stream, stream->watermark_ns, true);
	if (stream->has_events && stream->header && !stream->whole)
		note_cut(stream);
	merger_close_input(take_ptr(&stream->input));
	SCOPED_LOCK(&runtime->source->lock);
	stream->ended = true;
	pthread_cond_signal(&runtime->changed);
}
