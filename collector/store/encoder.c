#include "collector/store/encoder.h"

#include <inttypes.h>

struct thread_entry {
	uint32_t row_id;
	// What the segment has declared. Serials are never 0.
	uint32_t process_version, thread_version;
	uint64_t process_serial, thread_serial;
};

static struct error *create_writer(const struct trace *trace, struct nettrace_writer **out)
{
	char start_unix_ns[24], pid_namespace[24];
	snprintf(pid_namespace, sizeof(pid_namespace), "%" PRIu64, trace->pid_namespace);
	snprintf(start_unix_ns, sizeof(start_unix_ns), "%" PRIu64, trace->start_unix_ns);
	const struct nettrace_pair pairs[] = {
		{ HEADER_KEY_CLOCK, trace->clock ?: "" },
		{ HEADER_KEY_HOST, trace->host ?: "" },
		{ HEADER_KEY_BOOT_ID, trace->boot_id ?: "" },
		{ HEADER_KEY_PID_NAMESPACE, pid_namespace },
		{ HEADER_KEY_START_UNIX_NS, start_unix_ns },
		{ "SystemPageSize", "4096" },
		{ HEADER_KEY_LATE_NAMES, "1" }, // Last, as most traces go without it.
	};
	struct nettrace_header header = {
		.sync_unix_ns = trace->start_unix_ns,
		.sync_ticks = trace->start_ns,
		.ticks_per_second = NS_PER_S,
		.pointer_size = trace->pointer_size == 4 ? 4 : 8,
		.cpu_count = trace->cpu_count,
		.sample_period_ns = (uint32_t)trace->managed_sample_period_ns,
		.pid = trace->only_pid,
		.pair_count = ARRAY_SIZE(pairs) - !trace->late_names,
		.pairs = pairs,
	};
	return nettrace_writer_create(&header, out);
}

struct error *encoder_append_header(const struct trace *trace, struct buffer *out)
{
	struct nettrace_writer *writer;
	TRY(create_writer(trace, &writer));
	const struct buffer *header = nettrace_writer_output(writer);
	buffer_append(out, header->data, header->size);
	bool failed = header->failed || out->failed;
	nettrace_writer_destroy(writer);
	return failed ? error_no_memory() : NULL;
}

struct error *encoder_create(struct trace *trace, struct encoder **out)
{
	scoped_free struct encoder *encoder = must_new(struct encoder);
	encoder->trace = trace;
	TRY(create_writer(trace, &encoder->writer));
	encoder->used_pids = must_new_array(uint8_t, MAX_REAL_PID / 8);
	*out = take_ptr(&encoder);
	return NULL;
}

static void forget_announced(struct encoder *encoder, struct announced *announced)
{
	if (!announced)
		return;
	encoder->unnamed_count -= announced->unnamed.count;
	map_deinit(&announced->unnamed);
	map_deinit(&announced->renewed_threads);
	free(announced);
}

void encoder_destroy(struct encoder *encoder)
{
	if (!encoder)
		return;
	map_for_each(slot, &encoder->announced)
		forget_announced(encoder, slot->value);
	map_deinit(&encoder->announced);
	map_deinit_freeing(&encoder->threads);
	map_deinit(&encoder->declared);
	map_deinit(&encoder->cgroups);
	array_deinit(&encoder->stack_uses);
	buffer_deinit(&encoder->payload);
	nettrace_writer_destroy(encoder->writer);
	free(encoder->used_pids);
	free(encoder);
}

static inline struct thread_entry *thread_entry(struct encoder *encoder, uint32_t pid, uint32_t tid)
{
	uint64_t key = (uint64_t)pid << 32 | tid;
	struct thread_entry *entry = map_get(&encoder->threads, key);
	if (unlikely(!entry)) {
		entry = must_new(struct thread_entry);
		entry->row_id = nettrace_writer_add_thread(encoder->writer, pid, tid);
		must_put(&encoder->threads, key, entry);
	}
	return entry;
}

static inline uint32_t type_id(struct encoder *encoder, const struct schema *schema)
{
	uint32_t *id = &encoder->type_ids[schema->index];
	if (likely(*id))
		return *id;
	// Other writers number these two as they like, and TraceEvent allows one number for each.
	struct nettrace_type type = schema->type;
	if (schema->kind == RECORD_CPU_SAMPLE || schema->kind == RECORD_TARGET_SWITCH)
		type.id = builtin_schema(schema->kind)->type.id;
	encoder->type_limit = (uint32_t)max_u64(encoder->type_limit, schema->index + 1);
	return *id = nettrace_writer_add_type(encoder->writer, &type);
}

static inline void write_row(struct encoder *encoder, const struct record *record,
			     uint32_t thread_id, uint32_t stack_id)
{
	struct nettrace_row row = {
		.ticks = encoder->time_ns,
		.type_id = type_id(encoder, record->schema),
		.thread_id = thread_id,
		.stack_id = stack_id,
		.cpu = record->cpu == CPU_UNKNOWN ? UINT32_MAX : record->cpu,
		.channel = stored_channel_of(record_kind(record)),
		.payload = record->payload,
	};
	if (record->labels.size)
		row.labels_id = nettrace_writer_intern_labels(encoder->writer, record->labels);
	nettrace_writer_add_event(encoder->writer, &row);
}

void encoder_write_universal(struct encoder *encoder, enum universal_event event, uint32_t pid,
			     uint32_t tid)
{
	if (encoder->payload.failed)
		out_of_memory();
	uint32_t *id = &encoder->universal_ids[event];
	if (!*id)
		*id = nettrace_writer_add_type(encoder->writer, universal_type(event));
	struct nettrace_row row = { .ticks = encoder->time_ns,
				    .type_id = *id,
				    .thread_id = thread_entry(encoder, pid, tid)->row_id,
				    .cpu = UINT32_MAX,
				    .payload = buffer_span(&encoder->payload) };
	if (event == UNIVERSAL_THREAD_REUSE) {
		row.labels_id = nettrace_writer_intern_labels(encoder->writer, RESTATED_LABELS);
		row.stack_id =
			nettrace_writer_intern_stack(encoder->writer, &(uint64_t){ FRAME_CUT }, 1);
	}
	nettrace_writer_add_event(encoder->writer, &row);
}

static void restate(struct encoder *encoder, enum record_kind kind, uint32_t pid, uint32_t tid,
		    const void *fields)
{
	struct record record =
		builtin_record(kind, encoder->time_ns, pid, tid, fields, &encoder->payload);
	record.labels = RESTATED_LABELS;
	write_row(encoder, &record, thread_entry(encoder, pid, tid)->row_id, 0);
}

// TraceEvent leaves a reused tid with the old process unless it sees a stack of it under another
// pid.
static void declare_reused_thread(struct encoder *encoder, uint32_t pid, uint32_t tid)
{
	struct announced *announced = map_get(&encoder->announced, pid);
	if (!tid || !announced || !announced->reused_pid ||
	    map_get(&announced->renewed_threads, tid))
		return;
	must_put(&announced->renewed_threads, tid, MAP_VALUE(1));
	encoder->payload.size = 0;
	encoder_write_universal(encoder, UNIVERSAL_THREAD_REUSE, 0, tid);
}

static struct announced *add_announced(struct encoder *encoder, const struct process *process)
{
	forget_announced(encoder, map_remove(&encoder->announced, process->pid));
	// Made-up pids share bits, which only costs a needless ProcessCreate.
	uint8_t *used = &encoder->used_pids[process->pid % MAX_REAL_PID / 8];
	uint8_t bit = 1u << process->pid % 8;
	struct announced *announced = must_new(struct announced);
	announced->serial = process->serial;
	announced->reused_pid = *used & bit;
	*used |= bit;
	must_put(&encoder->announced, process->pid, announced);
	declare_reused_thread(encoder, process->pid, process->pid);
	return announced;
}

// Each ExistingProcess moves the process's start in TraceEvent, so only a new name earns another.
static void announce(struct encoder *encoder, const struct process *process, bool executed)
{
	struct announced *announced = map_get(&encoder->announced, process->pid);
	bool created = false;
	if (!announced || announced->serial != process->serial) {
		announced = add_announced(encoder, process);
		created = announced->reused_pid || (process->forked_in_trace &&
						    process->start_ns >= encoder->trace->start_ns);
	} else if (!executed && (announced->named || !*process->name)) {
		return;
	}
	announced->named = *process->name;
	// TraceEvent takes a name for a path, and would show kworker/0:1 as 0:1.
	scoped_free char *name = must_strdup(process->name);
	for (char *slash = name; *name != '/' && (slash = strchr(slash, '/'));)
		*slash = '_';
	struct universal_process stored = {
		.local_pid = process->local_pid ?: process->original_pid ?: process->pid,
		.name = span_of(name),
		.namespace_name = span_of(*process->host ? process->host : process->container_id),
	};
	universal_encode_process(&encoder->payload, &stored);
	encoder_write_universal(encoder,
				created ? UNIVERSAL_PROCESS_CREATE : UNIVERSAL_EXISTING_PROCESS,
				process->pid, process->pid);
}

static void restate_process(struct encoder *encoder, const struct process *process)
{
	uint32_t pid = process->pid;
	restate(encoder, RECORD_PROCESS, pid, pid,
		&(struct process_info){ .reason = PROCESS_EXISTING,
					.start_ns = process->start_ns,
					.parent_pid = process->parent_pid,
					.local_pid = process->local_pid,
					.bystander = process->bystander,
					.name = span_of(process->name),
					.command_line = span_of(process->command_line),
					.cgroup = span_of(process->cgroup),
					.container_id = span_of(process->container_id),
					.host = span_of(process->host),
					.original_pid = process->original_pid });
	const struct pod *pod = process->pod;
	if (pod)
		restate(encoder, RECORD_POD, pid, pid,
			&(struct pod_info){ span_of(pod->namespace_name), span_of(pod->name),
					    span_of(pod->uid), span_of(pod->container),
					    span_of(pod->labels_json) });
	if (*process->session_kinds || *process->runtime_version)
		restate(encoder, RECORD_SESSION, pid, pid,
			&(struct session_info){ span_of(process->session_kinds),
						span_of(process->runtime_version),
						process->session_command, process->gc_joins });
}

// Whether the segment lacks this version, which it is then taken to have.
static bool needs_declaring(struct map *versions, uint64_t key, uint32_t version)
{
	if (MAP_NUMBER(map_get(versions, key)) == (uint64_t)version + 1)
		return false;
	must_put(versions, key, MAP_VALUE((uint64_t)version + 1));
	return true;
}

void encoder_use_process(struct encoder *encoder, const struct process *process)
{
	if (!needs_declaring(&encoder->declared, process->serial, process->info_version))
		return;
	announce(encoder, process, false);
	restate_process(encoder, process);
}

// With `described`, the record that is being written says all that there is to say of the thread.
static inline struct thread_entry *use_thread(struct encoder *encoder,
					      const struct process *process, uint32_t tid,
					      const struct thread *thread, bool described)
{
	struct thread_entry *entry = thread_entry(encoder, process->pid, tid);
	if (unlikely(entry->process_serial != process->serial ||
		     entry->process_version != process->info_version)) {
		encoder_use_process(encoder, process);
		declare_reused_thread(encoder, process->pid, tid);
		entry->process_serial = process->serial;
		entry->process_version = process->info_version;
	}
	if (likely(!thread || (entry->thread_serial == thread->serial &&
			       entry->thread_version == thread->info_version)))
		return entry;
	entry->thread_serial = thread->serial;
	entry->thread_version = thread->info_version;
	if (!described)
		restate(encoder, RECORD_THREAD_NAME, process->pid, tid,
			&(struct thread_info){ span_of(thread->name), thread->local_tid,
					       thread->original_tid });
	return entry;
}

static void use_tid(struct encoder *encoder, const struct record *record, uint64_t tid)
{
	if (!tid || tid == record->tid)
		return;
	const struct thread *thread = model_find_thread(encoder->trace->model, (uint32_t)tid);
	if (thread && thread->process->pid)
		use_thread(encoder, thread->process, thread->tid, thread, false);
}

static void use_cgroup(struct encoder *encoder, uint64_t id, bool described)
{
	const struct cgroup *cgroup = model_find_cgroup(encoder->trace->model, id);
	if (cgroup && needs_declaring(&encoder->cgroups, id, cgroup->info_version) && !described)
		restate(encoder, RECORD_CGROUP, 0, 0,
			&(struct cgroup_info){ id, cgroup->quota_us, cgroup->period_us,
					       span_of(cgroup->path) });
}

static void use_payload(struct encoder *encoder, const struct record *record)
{
	union {
		struct context_switch context_switch;
		struct throttle throttle;
		struct cgroup_info cgroup;
		struct loss loss;
	} fields;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH) {
		builtin_decode(record, &fields);
		use_tid(encoder, record, fields.context_switch.previous_tid);
		use_tid(encoder, record, fields.context_switch.waker_tid);
	} else if (kind == RECORD_THROTTLE && builtin_decode(record, &fields)) {
		use_cgroup(encoder, fields.throttle.cgroup_id, false);
	} else if (kind == RECORD_CGROUP && builtin_decode(record, &fields)) {
		use_cgroup(encoder, fields.cgroup.id, true);
	} else if (kind == RECORD_LOSS && builtin_decode(record, &fields)) {
		nettrace_writer_note_loss(encoder->writer, fields.loss.count);
	}
}

static bool describes_thread(const struct record *record, const struct thread *thread)
{
	struct thread_info info;
	return thread &&
	       (record_kind(record) == RECORD_THREAD_START ||
		record_kind(record) == RECORD_THREAD_NAME) &&
	       builtin_decode(record, &info) && span_equals(info.name, thread->name) &&
	       info.local_tid == thread->local_tid && info.original_tid == thread->original_tid;
}

// The record goes before any restatement, which would make a fork look like old news.
static void write_process_record(struct encoder *encoder, const struct record *record)
{
	struct process_info info;
	const struct process *process = model_process(encoder->trace->model, record->pid);
	announce(encoder, process,
		 builtin_decode(record, &info) && info.reason == PROCESS_EXECUTED);
	write_row(encoder, record, thread_entry(encoder, record->pid, record->tid)->row_id, 0);
	if (info.reason != PROCESS_EXISTING)
		encoder_use_process(encoder, process);
}

static void use_config(struct encoder *encoder, const struct record *record)
{
	const struct model *model = encoder->trace->model;
	uint32_t version = model_config_version(model);
	if (likely(encoder->config_version == version))
		return;
	encoder->config_version = version;
	if (record_kind(record) != RECORD_CONFIG)
		restate(encoder, RECORD_CONFIG, 0, 0, model_config(model));
}

static void write_as_lost(struct encoder *encoder, const struct record *record)
{
	scoped_buffer struct buffer payload = { 0 };
	struct loss loss = { 1, record->time_ns, record->time_ns, span_of("file"),
			     span_of("oversize") };
	struct record lost =
		builtin_record(RECORD_LOSS, record->time_ns, record->pid, 0, &loss, &payload);
	use_payload(encoder, &lost);
	write_row(encoder, &lost, thread_entry(encoder, lost.pid, 0)->row_id, 0);
}

bool encoder_ignores(const struct record *record)
{
	enum record_kind kind = record_kind(record);
	return kind == RECORD_UNIVERSAL_SYSTEM || kind == RECORD_MAPPING || kind == RECORD_CODE ||
	       (record->flags & RECORD_RESTATED);
}

void encoder_write(struct encoder *encoder, const struct record *record)
{
	struct model *model = encoder->trace->model;
	enum record_kind kind = record_kind(record);
	encoder->time_ns = max_u64(encoder->time_ns, record->time_ns);
	use_config(encoder, record);
	if (unlikely(record->payload.size + record->labels.size > NETTRACE_MAX_PAYLOAD_SIZE)) {
		write_as_lost(encoder, record);
		return;
	}
	if (unlikely(kind == RECORD_PROCESS && record->pid)) {
		write_process_record(encoder, record);
		return;
	}
	const struct thread *thread = model_find_thread(model, record->tid);
	if (thread && (thread->process->pid != record->pid || !record->tid))
		thread = NULL;
	struct process *process = thread ? thread->process : NULL;
	if (!process && (record->pid || record->frame_count))
		process = model_process(model, record->pid);
	const struct thread_entry *entry =
		record->pid ? use_thread(encoder, process, record->tid, thread,
					 describes_thread(record, thread))
			    : thread_entry(encoder, 0, record->tid);
	uint32_t stack_id = 0;
	if (record->frame_count) {
		stack_id = nettrace_writer_intern_stack(encoder->writer, record->frames,
							record->frame_count);
		encoder_use_stack(encoder, record, process, stack_id);
	}
	if (unlikely(kind == RECORD_PROCESS_EXIT))
		encoder_name_late(encoder, record->pid, map_get(&encoder->announced, record->pid));
	if (kind < RECORD_BUILTIN_COUNT)
		use_payload(encoder, record);
	write_row(encoder, record, entry->row_id, stack_id);
}

static void forget_the_dead(struct encoder *encoder)
{
	struct map living = { 0 };
	map_for_each(slot, &encoder->announced) {
		if (model_find_process(encoder->trace->model, (uint32_t)slot->key))
			must_put(&living, slot->key, slot->value);
		else
			forget_announced(encoder, slot->value);
	}
	map_deinit(&encoder->announced);
	encoder->announced = living;
}

void encoder_end_segment(struct encoder *encoder)
{
	nettrace_writer_end_segment(encoder->writer);
	memset(encoder->type_ids, 0, encoder->type_limit * sizeof(*encoder->type_ids));
	memset(encoder->universal_ids, 0, sizeof(encoder->universal_ids));
	map_deinit_freeing(&encoder->threads);
	map_clear(&encoder->declared);
	map_clear(&encoder->cgroups);
	encoder->stack_uses.count = 0;
	encoder->config_version = 0;
	forget_the_dead(encoder);
}

void encoder_finish(struct encoder *encoder, uint64_t end_ns)
{
	// A trace in which nothing happened still says what was being recorded.
	if (!encoder->time_ns && model_config_version(encoder->trace->model)) {
		encoder->time_ns = encoder->trace->start_ns;
		restate(encoder, RECORD_CONFIG, 0, 0, model_config(encoder->trace->model));
	}
	map_for_each(slot, &encoder->announced)
		encoder_name_late(encoder, (uint32_t)slot->key, slot->value);
	nettrace_writer_finish(encoder->writer, max_u64(end_ns, encoder->trace->start_ns));
}

size_t encoder_entry_count(const struct encoder *encoder)
{
	return nettrace_writer_id_count(encoder->writer) + encoder->declared.count;
}
