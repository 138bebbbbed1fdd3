#include "nettrace/reader.h"

#include "nettrace/reader_state.h"

struct error *nettrace_reader_create(const struct nettrace_reader_options *options,
				     struct nettrace_reader **out)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return error_no_memory();
	if (options)
		(*out)->options = *options;
	return NULL;
}

void nettrace_reader_destroy(struct nettrace_reader *reader)
{
	if (!reader)
		return;
	runs_clear(&reader->runs);
	tables_deinit(&reader->tables);
	pool_deinit(&reader->header_pool);
	buffer_deinit(&reader->input);
	buffer_deinit(&reader->gaps);
	buffer_deinit(&reader->tallies);
	map_deinit(&reader->tally_places);
	error_free(reader->error);
	error_free(reader->announced_error);
	free(reader);
}

uint8_t *nettrace_reader_space(struct nettrace_reader *reader, size_t size)
{
	buffer_drop_front(&reader->input, reader->consumed);
	reader->input_offset += reader->consumed;
	reader->consumed = 0;
	return buffer_reserve(&reader->input, size + ROW_SLACK);
}

void nettrace_reader_commit(struct nettrace_reader *reader, size_t size)
{
	reader->input.size += size;
	memset(reader->input.data + reader->input.size, 0, ROW_SLACK);
}

void nettrace_reader_end_input(struct nettrace_reader *reader)
{
	reader->input_ended = true;
}

static void report_once(struct nettrace_reader *reader, const char *what)
{
	if (!reader->ever_damaged)
		reader_report(reader, error_damaged("%s", what));
}

static ALWAYS_INLINE void find_stack(const struct tables *tables, uint32_t id,
				     struct nettrace_event *event)
{
	uint64_t place = id ? MAP_NUMBER(id_table_get(&tables->stacks, id)) : 0;
	event->frames = place ? (const uint64_t *)tables->frames.data + place : NULL;
	event->frame_count = place ? (uint32_t)event->frames[-1] : 0;
}

static void find_labels(struct nettrace_reader *reader, const struct rows *row)
{
	struct nettrace_event *event = &reader->event;
	if (!row->v6) {
		event->labels = nettrace_activity_labels(reader->activity_labels, row->activity,
							 row->related_activity);
		return;
	}
	const struct label_list *list = tables_label_list(&reader->tables, row->labels);
	if (!list)
		return;
	event->labels = (struct span){ list->bytes, list->size };
	event->overrides = list->overrides;
}

// False if the row refers to a type or a thread that is not known.
static ALWAYS_INLINE bool fill_event(struct nettrace_reader *reader, const struct rows *row)
{
	struct nettrace_event *event = &reader->event;
	if (row->v6) {
		const struct thread_row *thread =
			id_table_get(&reader->tables.threads, row->thread);
		if (unlikely(!thread))
			return false;
		event->pid = thread->pid;
		event->tid = thread->tid;
	} else {
		event->pid = reader->header.pid;
		event->tid = row->thread;
	}
	event->metadata = id_table_get(&reader->tables.types, row->metadata);
	event->ticks = row->ticks;
	event->cpu = row->cpu;
	event->payload = (struct span){ row->payload, row->payload_size };
	event->sorted = row->sorted | reader->status.segmented | reader->options.time_order;
	event->labels = (struct span){ 0 };
	event->overrides = false;
	find_stack(&reader->tables, row->stack, event);
	if (row->labels || row->activity || row->related_activity)
		find_labels(reader, row);
	return event->metadata;
}

static ALWAYS_INLINE bool row_is_due(const struct nettrace_reader *reader)
{
	const struct runs *runs = &reader->runs;
	return runs->count && (runs->heap[0]->rows.ticks <= reader->horizon_ticks ||
			       runs->held_size > READER_MAX_HELD_SIZE ||
			       runs->count >= RUNS_MAX_COUNT || reader->phase == PHASE_ENDED);
}

static ALWAYS_INLINE bool take_row(struct nettrace_reader *reader)
{
	bool known = fill_event(reader, &reader->runs.heap[0]->rows);
	if (unlikely(!runs_advance(&reader->runs)))
		report_once(reader, "a block of events is malformed");
	if (likely(known)) {
		reader->status.event_count++;
		return true;
	}
	reader->status.unreadable_count++;
	report_once(reader, "an event refers to a type or a thread that was never declared");
	return false;
}

// The next item other than an event, or NETTRACE_EVENT if none waits. An error that ends the trace
// comes after the last events.
static enum nettrace_item take_pending_item(struct nettrace_reader *reader)
{
	if (reader->header_is_new) {
		reader->header_is_new = false;
		return NETTRACE_HEADER;
	}
	if (reader->next_gap < reader->gaps.size / sizeof(reader->gap)) {
		reader->gap = ((const struct nettrace_gap *)reader->gaps.data)[reader->next_gap++];
		return NETTRACE_GAP;
	}
	reader->next_gap = reader->gaps.size = 0;
	if (reader->point_is_new) {
		reader->point_is_new = false;
		return NETTRACE_SEQUENCE_POINT;
	}
	if (reader->error && (reader->phase != PHASE_ENDED || !reader->runs.count)) {
		error_free(reader->announced_error);
		reader->announced_error = take_ptr(&reader->error);
		return NETTRACE_DAMAGE;
	}
	reader->has_changes = false;
	return NETTRACE_EVENT;
}

static __attribute__((noinline)) enum nettrace_item next_slowly(struct nettrace_reader *reader)
{
	for (;;) {
		enum nettrace_item pending = take_pending_item(reader);
		if (pending != NETTRACE_EVENT)
			return pending;
		if (row_is_due(reader)) {
			if (take_row(reader))
				return NETTRACE_EVENT;
		} else if (reader->phase == PHASE_ENDED) {
			return NETTRACE_END;
		} else if (!framing_step(reader)) {
			return NETTRACE_NEED_BYTES;
		}
	}
}

enum nettrace_item nettrace_reader_next(struct nettrace_reader *reader,
					const struct nettrace_event **event)
{
	*event = &reader->event;
	if (likely(!reader->has_changes && row_is_due(reader) && take_row(reader)))
		return NETTRACE_EVENT;
	return next_slowly(reader);
}

const struct nettrace_header *nettrace_reader_header(const struct nettrace_reader *reader)
{
	return &reader->header;
}

const struct nettrace_gap *nettrace_reader_gap(const struct nettrace_reader *reader)
{
	return &reader->gap;
}

uint64_t nettrace_reader_settled_ticks(const struct nettrace_reader *reader)
{
	return reader->settled_ticks;
}

struct error *nettrace_reader_take_error(struct nettrace_reader *reader)
{
	return take_ptr(&reader->announced_error);
}

const struct nettrace_reader_status *nettrace_reader_status(const struct nettrace_reader *reader)
{
	return &reader->status;
}

void nettrace_reader_skip_channels(struct nettrace_reader *reader, unsigned channels)
{
	reader->skipped_channels = channels;
}

void nettrace_reader_skip_before(struct nettrace_reader *reader, uint64_t ticks)
{
	reader->skip_before_ticks = ticks;
}

void nettrace_reader_restart_at(struct nettrace_reader *reader, uint64_t offset)
{
	runs_clear(&reader->runs);
	reader->input.size = reader->consumed = 0;
	reader->input_offset = offset;
	reader->input_ended = reader->batch_damaged = false;
	reader->phase = PHASE_BLOCKS;
}
