// A timeline in the JSON Trace Event Format, which Perfetto and other trace viewers open.
#include <inttypes.h>

#include "collector/analysis/analysis.h"
#include "collector/clr/events.h"
#include "collector/output/export/formats.h"
#include "collector/output/export/sampled_calls.h"
#include "collector/record/fields.h"

// Tracks that are no thread get ids above those of the kernel.
#define CPUS_PID (1u << 29)
#define CALLS_TRACK_BASE (1u << 27)
#define EPISODE_TRACK_BASE (1u << 28)
#define EPISODE_TRACK_STEP (1u << 24)

struct cpu_state {
	uint64_t since_ns;
	uint32_t pid, tid;
	bool is_target, named;
	bool watched; // A target runs or waits here, so the next switch is in the trace.
};

struct timeline {
	struct sink sink, *analyses;
	struct trace *trace;
	struct output_stream stream;
	struct map named_processes, named_threads; // By id, to the serial and version last written.
	struct map paused; // By pid.
	ARRAY(struct cpu_state) cpus;
	struct sampled_calls calls;
	struct buffer scratch;
	uint64_t spans;
};

static struct timeline *timeline_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct timeline, sink);
}

static void put_microseconds(struct json *json, const char *key, uint64_t ns)
{
	buffer_printf(json_put(json, key), "%" PRIu64 ".%03u", ns / NS_PER_US,
		      (unsigned)(ns % NS_PER_US));
}

// These three leave the event's object open.
static struct json *open_event(struct timeline *self, const char *phase, const char *name,
			       uint32_t pid, uint32_t tid)
{
	struct json *json = &self->stream.json;
	json_break_line(json);
	json_open(json, NULL, '{');
	json_put_text(json, "ph", phase);
	json_put_number(json, "pid", pid);
	json_put_number(json, "tid", tid);
	json_put_text(json, "name", name);
	return json;
}

static struct json *begin_event(struct timeline *self, const char *phase, const char *name,
				uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct json *json = open_event(self, phase, name, pid, tid);
	put_microseconds(json, "ts", sub_or_zero(time_ns, self->trace->start_ns));
	return json;
}

static struct json *begin_slice(struct timeline *self, const char *category, const char *name,
				uint32_t pid, uint32_t tid, uint64_t start_ns, uint64_t end_ns)
{
	start_ns = max_u64(start_ns, self->trace->start_ns);
	struct json *json = begin_event(self, "X", name, pid, tid, start_ns);
	put_microseconds(json, "dur", sub_or_zero(end_ns, start_ns));
	json_put_text(json, "cat", category);
	return json;
}

static void end_with_number(struct json *json, const char *key, uint64_t number)
{
	json_open(json, "args", '{');
	json_put_number(json, key, number);
	json_close(json, "}}");
}

static void end_with_name(struct json *json, const char *name)
{
	json_open(json, "args", '{');
	json_put_text(json, "name", name);
	json_close(json, "}}");
}

static void write_name(struct timeline *self, const char *kind, uint32_t pid, uint32_t tid,
		       const char *name)
{
	end_with_name(begin_event(self, "M", kind, pid, tid, 0), name);
}

static bool has_changed(struct map *written, uint32_t id, uint64_t serial, uint32_t version)
{
	void *state = MAP_VALUE(serial << 20 ^ version);
	if (map_get(written, id) == state)
		return false;
	must_put(written, id, state);
	return true;
}

static void name_thread(struct timeline *self, uint32_t pid, uint32_t tid)
{
	const struct thread *thread = model_thread(self->trace->model, pid, tid);
	const struct process *process = thread->process;
	if (has_changed(&self->named_processes, pid, process->serial, process->info_version) &&
	    *process->name)
		write_name(self, "process_name", pid, 0, process->name);
	if (has_changed(&self->named_threads, tid, thread->serial, thread->info_version) &&
	    *thread->name)
		write_name(self, "thread_name", pid, tid, thread->name);
}

static void write_occupancy(struct timeline *self, uint16_t cpu, uint32_t tid, uint64_t start_ns,
			    uint64_t end_ns)
{
	if (!self->cpus.items[cpu].named) {
		scoped_free char *track = must_format("CPU %u", cpu);
		write_name(self, "thread_name", CPUS_PID, CPUS_PID + 1 + cpu, track);
		self->cpus.items[cpu].named = true;
	}
	const struct thread *thread = model_find_thread(self->trace->model, tid);
	const char *name = !thread ? "" : *thread->name ? thread->name : thread->process->name;
	struct json *json = begin_slice(self, "cpu", *name ? name : "thread", CPUS_PID,
					CPUS_PID + 1 + cpu, start_ns, end_ns);
	json_open(json, "args", '{');
	json_put_number(json, "pid", thread ? thread->process->pid : 0);
	json_put_number(json, "tid", tid);
	json_close(json, "}}");
}

static void end_occupancy(struct timeline *self, uint16_t cpu, uint64_t end_ns)
{
	const struct cpu_state *state = &self->cpus.items[cpu];
	write_occupancy(self, cpu, state->tid, state->since_ns, end_ns);
	if (state->is_target)
		end_with_number(begin_slice(self, "sched", "Running", state->pid, state->tid,
					    state->since_ns, end_ns),
				"cpu", cpu);
}

// Else a thread of it may leave its CPU and come back unrecorded.
static bool is_followed(const struct timeline *self, uint32_t pid)
{
	enum detail_level level = model_detail(self->trace->model, pid, DETAIL_SWITCHES);
	return level == DETAIL_FULL || (level == DETAIL_IN_PAUSES && map_get(&self->paused, pid));
}

static void note_pause(struct timeline *self, const struct record *record)
{
	if (record->schema->type.id == CLR_GC_SUSPEND_BEGIN)
		must_put(&self->paused, record->pid, self);
	if (record->schema->type.id != CLR_GC_RESTART_END)
		return;
	map_remove(&self->paused, record->pid);
	if (is_followed(self, record->pid))
		return;
	for (size_t cpu = 0; cpu < self->cpus.count; cpu++) {
		struct cpu_state *state = &self->cpus.items[cpu];
		if (!state->is_target || state->pid != record->pid)
			continue;
		end_occupancy(self, (uint16_t)cpu, record->time_ns);
		*state = (struct cpu_state){ record->time_ns, .named = true };
	}
}

static void write_switch(struct timeline *self, const struct record *record)
{
	struct context_switch fields;
	if (record->cpu == CPU_UNKNOWN || !builtin_decode(record, &fields))
		return;
	struct cpu_state *state = array_at(&self->cpus, record->cpu);
	uint64_t now_ns = record->time_ns, ready_since_ns = sub_or_zero(now_ns, fields.ready_ns);
	const struct thread *previous =
		model_find_thread(self->trace->model, (uint32_t)fields.previous_tid);
	bool followed = is_followed(self, record->pid);
	bool previous_followed = !previous || is_followed(self, previous->process->pid);
	if (state->watched && state->tid && state->tid == fields.previous_tid && previous_followed)
		end_occupancy(self, record->cpu, now_ns);
	else if (fields.previous_tid && fields.ready_ns && followed)
		write_occupancy(self, record->cpu, (uint32_t)fields.previous_tid,
				max_u64(ready_since_ns, state->since_ns), now_ns);

	bool is_target = record_kind(record) == RECORD_TARGET_SWITCH;
	if (is_target)
		name_thread(self, record->pid, record->tid);
	if (is_target && fields.ready_ns)
		end_with_number(begin_slice(self, "sched", "Runnable", record->pid, record->tid,
					    ready_since_ns, now_ns),
				"waker_tid", fields.waker_tid);
	*state = (struct cpu_state){
		.since_ns = now_ns,
		.pid = record->pid,
		.tid = record->tid,
		.is_target = is_target && followed,
		.named = state->named,
		.watched = followed && (is_target || (previous_followed &&
						      (!state->is_target ||
						       fields.previous_state == THREAD_RUNNABLE))),
	};
}

static void write_instant(struct timeline *self, const struct record *record)
{
	const struct nettrace_type *type = event_type_of(record, self->trace->pointer_size);
	name_thread(self, record->pid, record->tid);
	self->scratch.size = 0;
	if (*type->name)
		buffer_puts(&self->scratch, type->name);
	else
		buffer_printf(&self->scratch, "Event %u", record->schema->type.id);
	struct json *json = begin_event(self, "i", buffer_text(&self->scratch), record->pid,
					record->tid, record->time_ns);
	json_put_text(json, "s", record->pid ? "t" : "g");
	json_put_text(json, "cat", type->provider);
	fields_append_json(json_put(json, "args"), type, record->payload);
	json_close(json, "}");
}

// Calls have a track beside their thread's, since they do not nest with its states.
static void write_call(void *context, uint32_t pid, uint32_t tid, uint64_t time_ns,
		       const char *name)
{
	struct timeline *self = context;
	uint32_t track = CALLS_TRACK_BASE + tid;
	const struct thread *thread = name ? model_thread(self->trace->model, pid, tid) : NULL;
	if (thread &&
	    has_changed(&self->named_threads, track, thread->serial, thread->info_version)) {
		scoped_free char *title =
			must_format("Calls of %s %u", *thread->name ? thread->name : "thread", tid);
		name_thread(self, pid, tid);
		write_name(self, "thread_name", pid, track, title);
	}
	struct json *json = begin_event(self, name ? "B" : "E", name ?: "", pid, track, time_ns);
	json_put_text(json, "cat", "calls");
	json_close(json, "}");
}

static struct json *begin_span_event(struct timeline *self, const struct episode *episode,
				     const char *phase, const char *name, uint64_t time_ns)
{
	uint32_t pid = episode->process->pid;
	struct json *json = begin_event(self, phase, name, pid, pid, time_ns);
	json_put_text(json, "cat", episode->type->name);
	json_open(json, "id2", '{');
	json_put_number(json, "local", self->spans);
	json_close(json, "}");
	return json;
}

// They overlap, so each is an asynchronous span, with its causes nested in it.
static void write_span(struct timeline *self, const struct episode *episode)
{
	struct short_text name = text_format("%s %s", episode->method, episode->route);
	self->spans++;
	struct json *json = begin_span_event(self, episode, "b", name.text, episode->start_ns);
	episode->type->put_json(&(struct json){ .out = json_put(json, "args") }, NULL, episode,
				false);
	json_close(json, "}");
	array_for_each(span, &episode->critical_path) {
		const char *cause = causes[span->cause].name;
		end_with_number(begin_span_event(self, episode, "b", cause, span->start_ns), "tid",
				span->tid);
		json_close(begin_span_event(self, episode, "e", cause, span->end_ns), "}");
	}
	json_close(begin_span_event(self, episode, "e", name.text,
				    episode->start_ns + episode->duration_ns),
		   "}");
	output_stream_pass_on(&self->stream);
}

static void write_episode(void *taker, const struct episode *episode)
{
	struct timeline *self = taker;
	const struct episode_type *type = episode->type;
	if (type->by_route)
		return write_span(self, episode);
	uint32_t index = 0, tracks = 0;
	for (; analysis_table[index]->episodes != type; index++)
		tracks += analysis_table[index]->episodes != NULL;
	uint32_t pid = episode->process->pid,
		 track = EPISODE_TRACK_BASE + tracks * EPISODE_TRACK_STEP + pid;
	uint64_t end_ns = episode->start_ns + episode->duration_ns;
	if (has_changed(&self->named_threads, track, episode->process->serial, 0))
		write_name(self, "thread_name", pid, track, type->title);
	struct json *json = begin_slice(self, analysis_table[index]->name, episode->label, pid,
					track, episode->start_ns, end_ns);
	type->put_json(&(struct json){ .out = json_put(json, "args") }, NULL, episode, false);
	json_close(json, "}");
	for (size_t i = 0; i < EPISODE_FACTS; i++)
		if (type->facts[i].plotted && episode->facts[i])
			end_with_number(
				begin_event(self, "C", type->facts[i].name, pid, track, end_ns),
				"bytes", episode->facts[i]);
	output_stream_pass_on(&self->stream);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct timeline *self = timeline_of(sink);
	TRY(self->analyses->write(self->analyses, record));
	switch (record_kind(record)) {
	case RECORD_TARGET_SWITCH:
	case RECORD_OTHER_SWITCH:
		write_switch(self, record);
		break;
	case RECORD_CLR:
		note_pause(self, record);
		write_instant(self, record);
		break;
	case RECORD_OTHER:
	case RECORD_DETAIL:
	case RECORD_THROTTLE:
	case RECORD_STALL:
	case RECORD_STEAL:
	case RECORD_LOSS:
		write_instant(self, record);
		break;
	default:
		sampled_calls_write(&self->calls, record);
		break;
	}
	output_stream_pass_on(&self->stream);
	return take_ptr(&self->stream.error);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct timeline *self = timeline_of(sink);
	TRY(sink_finish(self->analyses, end_ns));
	sampled_calls_finish(&self->calls);
	for (size_t cpu = 0; cpu < self->cpus.count; cpu++)
		if (self->cpus.items[cpu].is_target && is_followed(self, self->cpus.items[cpu].pid))
			end_occupancy(self, (uint16_t)cpu, end_ns);
	json_close(&self->stream.json, "]}\n");
	return output_stream_finish(&self->stream);
}

static void destroy(struct sink *sink)
{
	struct timeline *self = timeline_of(sink);
	sink_destroy(self->analyses);
	output_stream_deinit(&self->stream);
	map_deinit(&self->named_processes);
	map_deinit(&self->named_threads);
	map_deinit(&self->paused);
	array_deinit(&self->cpus);
	sampled_calls_deinit(&self->calls);
	buffer_deinit(&self->scratch);
	free(self);
}

struct sink *timeline_create(struct trace *trace, struct output *output)
{
	struct timeline *self = must_new(struct timeline);
	self->sink = (struct sink){ .write = write_record, .finish = finish, .destroy = destroy };
	self->trace = trace;
	self->calls = (struct sampled_calls){ .trace = trace, .put = write_call, .context = self };
	output_stream_init(&self->stream, output);
	self->analyses = analyses_create(&(struct analysis_context){ .trace = trace,
								     .endless = true,
								     .paths = true,
								     .on_episode = write_episode,
								     .taker = self });
	json_open(&self->stream.json, NULL, '{');
	json_put_text(&self->stream.json, "displayTimeUnit", "ms");
	json_open(&self->stream.json, "traceEvents", '[');
	end_with_name(open_event(self, "M", "process_name", CPUS_PID, 0), "CPUs");
	return &self->sink;
}
