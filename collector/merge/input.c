// The producers' side of the merger.
#include "collector/merge/internal.h"

#define SMALL_CHUNK_SIZE (4 * KIB)
#define MAX_PAYLOAD_SIZE (4 * MIB)
// Past this much on disk, producers that can wait are asked to.
#define CONGESTED_SPILL_SIZE (1024 * MIB)
#define AWAITED_WITHIN_NS (100 * NS_PER_MS)

uint8_t *chunk_buffer_take(struct merger *merger, size_t capacity)
{
	uint8_t *data = NULL;
	if (capacity == CHUNK_SIZE) {
		pthread_mutex_lock(&merger->lock);
		if (merger->pool.count)
			data = merger->pool.items[--merger->pool.count];
		pthread_mutex_unlock(&merger->lock);
	}
	return data ?: must(malloc(capacity));
}

void chunk_buffer_return(struct merger *merger, uint8_t *data, size_t capacity)
{
	if (capacity == CHUNK_SIZE) {
		pthread_mutex_lock(&merger->lock);
		if (merger->pool.count * CHUNK_SIZE < merger->options.memory_budget)
			*array_add(&merger->pool) = take_ptr(&data);
		pthread_mutex_unlock(&merger->lock);
	}
	free(data);
}

void pending_losses_add(struct pending_losses *losses, struct pending_loss loss)
{
	if (!loss.count && strcmp(loss.reason, LOSS_CUT_SHORT) != 0)
		return;
	array_for_each(known, losses) {
		if (known->pid == loss.pid && strcmp(known->source, loss.source) == 0 &&
		    strcmp(known->reason, loss.reason) == 0) {
			known->count += loss.count;
			known->from_ns = min_u64(known->from_ns, loss.from_ns);
			known->to_ns = max_u64(known->to_ns, loss.to_ns);
			return;
		}
	}
	*array_add(losses) = loss;
}

struct record pending_loss_record(const struct pending_loss *loss, uint64_t time_ns,
				  struct buffer *storage)
{
	struct loss fields = { loss->count, loss->from_ns, loss->to_ns, span_of(loss->source),
			       span_of(loss->reason) };
	return builtin_record(RECORD_LOSS, time_ns, loss->pid, loss->pid, &fields, storage);
}

struct merger_input *merger_add_input(struct merger *merger, const char *source, uint32_t pid,
				      enum input_priority priority, uint64_t watermark_ns)
{
	struct merger_input *input = must_make(struct merger_input, .merger = merger,
					       .source = source, .pid = pid, .priority = priority);
	input->backlog = must_new(struct backlog);
	input->backlog->size = 1;
	input->watermark_ns = watermark_ns;
	SCOPED_LOCK(&merger->lock);
	input->index = merger->inputs.count;
	*array_add(&merger->inputs) = input;
	return input;
}

void merger_lose(struct merger_input *input, const char *reason, uint64_t count, uint64_t from_ns,
		 uint64_t to_ns)
{
	pending_losses_add(&input->losses, (struct pending_loss){ input->source, reason, input->pid,
								  count, from_ns, to_ns });
}

static void end_run(struct merger_input *input)
{
	struct chunk *chunk = input->chunk;
	struct packed_record *first = (struct packed_record *)(chunk->data + input->run_start);
	first->run_size = chunk->size - input->run_start;
	chunk->max_ns = max_u64(chunk->max_ns, input->last_ns);
	input->run_start = chunk->size;
}

static size_t shedding_threshold(const struct merger_input *input)
{
	size_t budget = input->merger->options.memory_budget;
	return budget + budget / (input->priority == INPUT_VERBOSE ? 2 : 1);
}

static void hand_over(struct merger_input *input, bool may_shed)
{
	struct merger *merger = input->merger;
	end_run(input);
	struct chunk *chunk = take_ptr(&input->chunk);
	if (may_shed && merger->held_bytes > shedding_threshold(input)) {
		merger_lose(input, "memory", chunk->visible_count ?: 1, chunk->min_ns,
			    chunk->max_ns);
		chunk_buffer_return(merger, chunk->data, chunk->capacity);
		free(chunk);
		return;
	}
	if (chunk->size < chunk->capacity / 2) {
		uint8_t *fitted = memcpy(must(malloc(chunk->size)), chunk->data, chunk->size);
		chunk_buffer_return(merger, chunk->data, chunk->capacity);
		chunk->data = fitted;
		chunk->capacity = chunk->size;
	}
	merger->held_bytes += chunk->capacity;
	chunk->backlog = input->backlog;
	chunk->backlog->size += chunk->size;
	SCOPED_LOCK(&merger->lock);
	merger->arrived_bytes += chunk->capacity;
	*merger->arrived_tail = chunk;
	merger->arrived_tail = &chunk->next;
	if (merger->arrived_bytes > merger->options.memory_budget / 16)
		pthread_cond_signal(&merger->arrival);
}

static void start_chunk(struct merger_input *input, size_t size, uint64_t time_ns)
{
	struct chunk *chunk = must_new(struct chunk);
	chunk->capacity = (uint32_t)max_u64(size, input->busy ? CHUNK_SIZE : SMALL_CHUNK_SIZE);
	chunk->data = chunk_buffer_take(input->merger, chunk->capacity);
	chunk->min_ns = time_ns;
	chunk->source = input->source;
	chunk->pid = input->pid;
	input->chunk = chunk;
	input->run_start = 0;
}

static inline uint8_t *put_bytes(uint8_t *out, const void *bytes, size_t size)
{
	return size ? mempcpy(out, bytes, size) : out;
}

static void pack(struct merger_input *input, const struct record *record, bool may_shed)
{
	size_t frame_count = min_u64(record->frame_count, UINT16_MAX);
	size_t size = packed_size(frame_count, record->payload.size, record->labels.size);
	if (unlikely(input->chunk && input->chunk->capacity - input->chunk->size < size)) {
		input->busy = true;
		hand_over(input, may_shed);
	}
	if (unlikely(!input->chunk)) {
		start_chunk(input, size, record->time_ns);
	} else if (unlikely(record->time_ns < input->last_ns)) {
		end_run(input);
		input->chunk->min_ns = min_u64(input->chunk->min_ns, record->time_ns);
	}
	struct chunk *chunk = input->chunk;
	struct packed_record *packed = (struct packed_record *)(chunk->data + chunk->size);
	*packed = (struct packed_record){
		.time_ns = record->time_ns,
		.schema = record->schema,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.flags = record->flags,
		.frame_count = (uint16_t)frame_count,
		.labels_size = (uint16_t)record->labels.size,
		.payload_size = (uint32_t)record->payload.size,
	};
	uint8_t *out = put_bytes((uint8_t *)(packed + 1), record->frames, frame_count * 8);
	out = put_bytes(out, record->payload.data, record->payload.size);
	put_bytes(out, record->labels.data, record->labels.size);
	chunk->size += (uint32_t)size;
	chunk->visible_count += !(record->flags & RECORD_INTERNAL);
	input->last_ns = record->time_ns;
}

static inline bool is_of_a_runtime(const struct record *record)
{
	return record_kind(record) == RECORD_CLR || record_kind(record) == RECORD_OTHER;
}

static void pass_on_urgency(struct merger *merger, const struct record *record)
{
	if (!is_of_a_runtime(record) && record_kind(record) != RECORD_SESSION)
		return;
	uint64_t until_ns = merger->options.urgency(merger->options.context, record);
	if (until_ns)
		merger_expedite(merger, record->pid, until_ns);
}

// The consumer would drop these too, but a flood of them would delay its other work.
static inline bool is_late_event(const struct merger *merger, const struct record *record)
{
	return record->time_ns < merger->shared_position_ns && is_of_a_runtime(record) &&
	       !(record->flags & RECORD_INTERNAL);
}

void merger_push(struct merger_input *input, const struct record *record)
{
	if (input->merger->options.urgency)
		pass_on_urgency(input->merger, record);
	if (unlikely(record->payload.size > MAX_PAYLOAD_SIZE || record->labels.size > UINT16_MAX))
		merger_lose(input, "oversize", 1, record->time_ns, record->time_ns);
	else if (unlikely(is_late_event(input->merger, record)))
		merger_lose(input, "late", 1, record->time_ns, record->time_ns);
	else
		pack(input, record, true);
}

void merger_push_builtin(struct merger_input *input, enum record_kind kind, uint64_t time_ns,
			 uint32_t pid, uint32_t tid, const void *fields)
{
	struct record record = builtin_record(kind, time_ns, pid, tid, fields, &input->scratch);
	record.flags = kind == RECORD_CODE ? RECORD_INTERNAL : 0;
	if (input->merger->options.urgency)
		pass_on_urgency(input->merger, &record);
	pack(input, &record, true);
}

// A loss is stamped with its beginning, so that an analysis knows of it in time. It is never shed.
static void flush(struct merger_input *input)
{
	if (input->chunk)
		hand_over(input, true);
	input->busy = false;
	array_for_each(loss, &input->losses) {
		struct record record = pending_loss_record(loss, loss->from_ns, &input->scratch);
		pack(input, &record, false);
	}
	input->losses.count = 0;
	if (input->chunk)
		hand_over(input, false);
}

void merger_publish(struct merger_input *input, uint64_t watermark_ns)
{
	flush(input);
	SCOPED_LOCK(&input->merger->lock);
	input->watermark_ns = watermark_ns;
}

bool merger_congested(const struct merger_input *input)
{
	const struct merger *merger = input->merger;
	size_t budget = merger->options.memory_budget;
	if (merger->arrived_bytes > budget / 4 || merger->overdue ||
	    merger->held_bytes > budget + budget / 4)
		return true;
	// Never hold up the input that the merge is waiting for: only its progress frees memory.
	if (input->watermark_ns <= merger->shared_limit_ns + AWAITED_WITHIN_NS)
		return false;
	// An urgent record has to wait for all that is before it.
	return merger->options.urgency ? input->backlog->size > budget / 8
				       : merger->spilled_bytes > CONGESTED_SPILL_SIZE;
}

bool merger_has_consumer(const struct merger_input *input)
{
	return input->merger->has_consumer;
}

bool merger_full(const struct merger_input *input)
{
	size_t budget = input->merger->options.memory_budget;
	return input->merger->held_bytes > shedding_threshold(input) - budget / 8;
}

void merger_close_input(struct merger_input *input)
{
	if (!input)
		return;
	struct merger *merger = input->merger;
	flush(input);
	pthread_mutex_lock(&merger->lock);
	struct merger_input *last = merger->inputs.items[--merger->inputs.count];
	merger->inputs.items[input->index] = last;
	last->index = input->index;
	pthread_mutex_unlock(&merger->lock);
	backlog_shrink(input->backlog, 1);
	array_deinit(&input->losses);
	buffer_deinit(&input->scratch);
	free(input);
}
