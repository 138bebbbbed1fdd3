// What the reader makes of each kind of block.
#include "nettrace/reader_state.h"

#define MAX_WAITING_GAPS 4096

static bool is_v6(const struct nettrace_reader *reader)
{
	return reader->header.version >= 6;
}

// NULL if a version 6 trace has not declared it, or there is no room to track it.
static struct thread_row *capture_thread(struct nettrace_reader *reader, uint64_t index)
{
	struct thread_row *thread = id_table_get(&reader->tables.threads, index);
	if (thread || is_v6(reader))
		return thread;
	thread = tables_add_thread(&reader->tables, index);
	if (thread)
		*thread = (struct thread_row){ .pid = reader->header.pid, .tid = index };
	return thread;
}

static void add_gap(struct nettrace_reader *reader, const struct thread_row *thread, uint32_t count,
		    uint64_t ticks)
{
	uint64_t from_ticks = thread->last_ticks ?: reader->settled_ticks;
	struct nettrace_gap gap = { count, min_u64(from_ticks, ticks), ticks, thread->pid,
				    thread->tid };
	reader->has_changes = true;
	if (reader->gaps.size < MAX_WAITING_GAPS * sizeof(gap)) {
		buffer_append(&reader->gaps, &gap, sizeof(gap));
		return;
	}
	struct nettrace_gap *last = (struct nettrace_gap *)reader->gaps.data + MAX_WAITING_GAPS - 1;
	last->count += count;
	last->from_ticks = min_u64(last->from_ticks, gap.from_ticks);
	last->to_ticks = max_u64(last->to_ticks, ticks);
}

static void check_row_sequence(struct nettrace_reader *reader, struct thread_row *thread,
			       const struct rows *row)
{
	// A number that goes back belongs to a new thread with an old id.
	int32_t missing = (int32_t)(row->sequence - thread->sequence - 1);
	if (unlikely(missing > 0))
		add_gap(reader, thread, (uint32_t)missing, row->ticks);
	thread->sequence = row->sequence;
	thread->last_ticks = row->ticks;
	thread->missed_points = 0;
}

// The thread has numbered at least `sequence` events by now.
static void check_final_sequence(struct nettrace_reader *reader, uint64_t index, uint32_t sequence,
				 uint64_t ticks)
{
	struct thread_row *thread = capture_thread(reader, index);
	if (!thread)
		return;
	thread->missed_points = 0;
	int32_t missing = (int32_t)(sequence - thread->sequence);
	if (missing <= 0)
		return;
	ticks = max_u64(ticks, thread->last_ticks);
	add_gap(reader, thread, (uint32_t)missing, ticks);
	thread->sequence = sequence;
	thread->last_ticks = ticks;
}

static struct error *malformed_events(void)
{
	return error_damaged("a block of events is malformed");
}

// Goes over another writer's rows once, to find gaps and, for time order, where runs begin.
static struct error *scan_rows(struct nettrace_reader *reader, struct rows rows,
			       struct held_block *block)
{
	struct rows first = { 0 };
	struct thread_row *thread = NULL;
	uint64_t thread_index = 0, previous_ticks = 0;
	const uint8_t *start = rows.at;
	struct block_counts *counts = &reader->block_counts;
	*counts = (struct block_counts){ .rows = block ? NULL : start };
	for (; rows_next(&rows); start = rows.at, previous_ticks = rows.ticks) {
		counts->by_type[min_u64(rows.metadata, ARRAY_SIZE(counts->by_type) - 1)]++;
		if (unlikely(!thread || rows.capture_thread != thread_index))
			thread = capture_thread(reader, thread_index = rows.capture_thread);
		if (likely(thread))
			check_row_sequence(reader, thread, &rows);
		if (rows.sorted)
			reader->horizon_ticks = max_u64(reader->horizon_ticks, rows.ticks);
		if (likely(first.at && (rows.ticks >= previous_ticks || !block ||
					reader->runs.count >= RUNS_MAX_COUNT)))
			continue;
		first.end = start;
		if (first.at && !runs_add(&reader->runs, &first, block))
			return error_no_memory();
		first = rows;
	}
	counts->last_ticks = previous_ticks;
	first.end = start;
	if (first.at && !runs_add(&reader->runs, &first, block))
		return error_no_memory();
	return rows.at == rows.end ? NULL : malformed_events();
}

static struct error *read_events(struct nettrace_reader *reader, struct span bytes)
{
	struct held_block *block = NULL;
	if (reader->options.time_order && !reader->status.segmented) {
		block = runs_hold(&reader->runs, bytes);
		if (!block)
			return error_no_memory();
		bytes.data = block->bytes;
	} else {
		reader->horizon_ticks = UINT64_MAX;
	}
	struct rows rows;
	struct error *err = NULL;
	if (!rows_init(&rows, bytes, is_v6(reader)))
		err = malformed_events();
	else if (!reader->status.segmented)
		err = scan_rows(reader, rows, block);
	else if (rows_next(&rows) && !runs_add(&reader->runs, &rows, NULL))
		err = error_no_memory();
	runs_release(&reader->runs, block);
	return err;
}

void contents_salvage(struct nettrace_reader *reader, struct span block)
{
	struct rows rows;
	if (!rows_init(&rows, block, is_v6(reader)))
		return;
	while (rows_next(&rows))
		continue;
	block.size = (size_t)(rows.at - block.data);
	reader_report(reader, read_events(reader, block));
}

static struct error *read_v5_metadata(struct nettrace_reader *reader, struct span block)
{
	struct rows rows;
	if (!rows_init(&rows, block, false))
		return error_damaged("a block of metadata is malformed");
	while (rows_next(&rows))
		TRY(tables_read_v5_type(&reader->tables,
					(struct span){ rows.payload, rows.payload_size }));
	return rows.at == rows.end ? NULL : error_damaged("a block of metadata is malformed");
}

static struct error *read_sequence_point(struct nettrace_reader *reader, struct span block)
{
	struct cursor c = cursor_of(block.data, block.size);
	bool v6 = is_v6(reader);
	uint64_t ticks = cursor_le64(&c);
	uint32_t flags = v6 ? cursor_le32(&c) : 0;
	for (uint32_t left = cursor_le32(&c); left && !c.failed; left--) {
		uint64_t index = v6 ? cursor_varuint(&c) : cursor_le64(&c);
		uint32_t sequence = v6 ? (uint32_t)cursor_varuint(&c) : cursor_le32(&c);
		if (!c.failed)
			check_final_sequence(reader, index, sequence, ticks);
	}
	tables_flush(&reader->tables, flags);
	if (!v6)
		tables_forget_ended_threads(&reader->tables);
	reader->horizon_ticks = 0;
	if (c.failed)
		return error_damaged("a sequence point is malformed");
	reader->settled_ticks = ticks;
	reader->point_is_new = reader->has_changes = true;
	return NULL;
}

// The rows stay, as events that wait for their turn may use them.
static struct error *read_removed_threads(struct nettrace_reader *reader, struct span block)
{
	struct cursor c = cursor_of(block.data, block.size);
	while (cursor_left(&c)) {
		uint64_t index = cursor_varuint(&c);
		uint32_t sequence = (uint32_t)cursor_varuint(&c);
		if (!c.failed)
			check_final_sequence(reader, index, sequence, reader->settled_ticks);
	}
	return c.failed ? error_damaged("a block of removed threads is malformed") : NULL;
}

struct error *contents_read(struct nettrace_reader *reader, enum block_kind kind, struct span block)
{
	switch (kind) {
	case BLOCK_EVENTS:
		return read_events(reader, block);
	case BLOCK_METADATA:
		return is_v6(reader) ? tables_read_metadata(&reader->tables, block)
				     : read_v5_metadata(reader, block);
	case BLOCK_SEQUENCE_POINT:
		return read_sequence_point(reader, block);
	case BLOCK_STACKS:
		return tables_read_stacks(&reader->tables, block, reader->header.pointer_size);
	case BLOCK_THREADS:
		return tables_read_threads(&reader->tables, block, reader->header.pid);
	case BLOCK_REMOVE_THREADS:
		return read_removed_threads(reader, block);
	case BLOCK_LABELS:
		return tables_read_labels(&reader->tables, block);
	default:
		return NULL;
	}
}
