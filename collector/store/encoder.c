#include "collector/store/encoder.h"

#include <inttypes.h>

#include "collector/store/encoder_rows.h"

#define FRAME_MARKS_PER_CPU UINT64_C(512)
#define LEAST_FRAME_MARKS 4096
#define USUAL_PAGE_SIZE 4096
#define MOST_FRAME_MARKS (128 * 1024)

static struct error *create_writer(const struct trace *trace, struct nettrace_writer **out)
{
	char start_unix_ns[24], pid_namespace[24], page_size[24];
	snprintf(page_size, sizeof(page_size), "%" PRIu32, trace->page_size ?: USUAL_PAGE_SIZE);
	snprintf(pid_namespace, sizeof(pid_namespace), "%" PRIu64, trace->pid_namespace);
	snprintf(start_unix_ns, sizeof(start_unix_ns), "%" PRIu64, trace->start_unix_ns);
	const struct nettrace_pair pairs[] = {
		{ HEADER_KEY_CLOCK, trace->clock ?: "" },
		{ HEADER_KEY_HOST, trace->host ?: "" },
		{ HEADER_KEY_BOOT_ID, trace->boot_id ?: "" },
		{ HEADER_KEY_PID_NAMESPACE, pid_namespace },
		{ HEADER_KEY_START_UNIX_NS, start_unix_ns },
		{ HEADER_KEY_ARCHITECTURE, trace->architecture ?: "" },
		{ HEADER_KEY_PAGE_SIZE, page_size },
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
	encoder->frame_mark_count = LEAST_FRAME_MARKS;
	while (encoder->frame_mark_count <
	       min_u64(trace->cpu_count * FRAME_MARKS_PER_CPU, MOST_FRAME_MARKS))
		encoder->frame_mark_count *= 2;
	encoder->frame_marks = must_new_array(uint64_t, encoder->frame_mark_count);
	*out = take_ptr(&encoder);
	return NULL;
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
	free_all(encoder->frame_marks, encoder->used_pids, encoder);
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
		encoder_declare_reused_thread(encoder, process->pid, tid);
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

static inline const struct ready_thread *find_ready(const struct encoder *encoder, uint32_t tid)
{
	const struct ready_thread *ready = &encoder->ready_threads[tid % READY_THREAD_COUNT];
	return ready->tid == tid && ready->model_version == encoder->model_version ? ready : NULL;
}

static void note_ready(struct encoder *encoder, const struct thread *thread, uint32_t row_id)
{
	encoder->ready_threads[thread->tid % READY_THREAD_COUNT] =
		(struct ready_thread){ encoder->model_version, thread->tid, row_id,
				       thread->process };
}

static void use_tid(struct encoder *encoder, const struct record *record, uint64_t tid)
{
	if (!tid || tid == record->tid || likely(find_ready(encoder, (uint32_t)tid)))
		return;
	const struct thread *thread = model_find_thread(encoder->trace->model, (uint32_t)tid);
	if (thread && thread->process->pid)
		note_ready(
			encoder, thread,
			use_thread(encoder, thread->process, thread->tid, thread, false)->row_id);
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
	union builtin_fields fields;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH) {
		struct context_switch change;
		builtin_decode(record, &change);
		use_tid(encoder, record, change.previous_tid);
		use_tid(encoder, record, change.waker_tid);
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

// The record goes before any restatement, or readers would take a fork for a known process.
static void write_process_record(struct encoder *encoder, const struct record *record)
{
	struct process_info info;
	const struct process *process = model_process(encoder->trace->model, record->pid);
	encoder_announce(encoder, process,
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

// Returns the id of the row of the record's thread.
static inline uint32_t use_own_thread(struct encoder *encoder, const struct record *record,
				      struct process **process)
{
	const struct ready_thread *ready = find_ready(encoder, record->tid);
	if (likely(ready && ready->process->pid == record->pid)) {
		*process = ready->process;
		return ready->row_id;
	}
	struct model *model = encoder->trace->model;
	const struct thread *thread = model_find_thread(model, record->tid);
	if (thread && (thread->process->pid != record->pid || !record->tid))
		thread = NULL;
	*process = thread ? thread->process : NULL;
	if (!*process && (record->pid || record->frame_count))
		*process = model_process(model, record->pid);
	if (!record->pid)
		return thread_entry(encoder, 0, record->tid)->row_id;
	uint32_t row_id =
		use_thread(encoder, *process, record->tid, thread, describes_thread(record, thread))
			->row_id;
	if (thread)
		note_ready(encoder, thread, row_id);
	return row_id;
}

void encoder_write(struct encoder *encoder, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	encoder->time_ns = max_u64(encoder->time_ns, record->time_ns);
	// Never 0, which an unused place among the ready threads has.
	encoder->model_version = model_version(encoder->trace->model) + 1;
	use_config(encoder, record);
	if (unlikely(record->payload.size + record->labels.size > NETTRACE_MAX_PAYLOAD_SIZE)) {
		write_as_lost(encoder, record);
		return;
	}
	if (unlikely(kind == RECORD_PROCESS && record->pid)) {
		write_process_record(encoder, record);
		return;
	}
	struct process *process;
	uint32_t row_id = use_own_thread(encoder, record, &process), stack_id = 0;
	if (record->frame_count) {
		stack_id = nettrace_writer_intern_stack(encoder->writer, record->frames,
							record->frame_count);
		encoder_use_stack(encoder, record, process, stack_id);
	}
	if (unlikely(kind == RECORD_PROCESS_EXIT))
		encoder_name_late(encoder, record->pid, map_get(&encoder->announced, record->pid));
	if (record_kinds[kind].builtin)
		use_payload(encoder, record);
	write_row(encoder, record, row_id, stack_id);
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
	memset(encoder->ready_threads, 0, sizeof(encoder->ready_threads));
	map_clear(&encoder->declared);
	map_clear(&encoder->cgroups);
	encoder->stack_uses.count = 0;
	encoder->segment_number++;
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
