// Counts rows without delivering them. The runs are taken one after the other, not merged, and
// the row being decoded stays in registers, which is most of the gain.
#include "nettrace/reader_state.h"

#define MAX_TALLIES 256

// NULL if such rows have to be delivered, or there is no room.
static struct nettrace_tally *add_tally(struct nettrace_reader *reader, uint64_t key)
{
	struct nettrace_metadata *metadata = id_table_get(&reader->tables.types, (uint32_t)key);
	const struct thread_row *thread = id_table_get(&reader->tables.threads, key >> 32);
	size_t count = reader->tally_places.count;
	if (!metadata || !metadata->countable || (reader->status.segmented && !thread) ||
	    count == MAX_TALLIES ||
	    !buffer_reserve(&reader->tallies, MAX_TALLIES * sizeof(struct nettrace_tally)))
		return NULL;
	struct nettrace_tally *tally = (struct nettrace_tally *)reader->tallies.data + count;
	*tally = (struct nettrace_tally){
		.metadata = metadata,
		.pid = reader->status.segmented ? thread->pid : reader->header.pid,
	};
	return map_put(&reader->tally_places, key, tally) ? tally : NULL;
}

static bool overrides_type(const struct tables *tables, uint32_t labels)
{
	const struct label_list *list = tables_label_list(tables, labels);
	return list && list->overrides;
}

// Steps the first run past what can be counted before `limit_ticks`. False if that is nothing.
static ALWAYS_INLINE bool tally_first_run(struct nettrace_reader *reader, uint64_t limit_ticks,
					  bool v6)
{
	struct rows rows = reader->runs.heap[0]->rows;
	rows.v6 = v6;
	struct nettrace_tally *tally = NULL;
	uint64_t tally_key = 0, count = 0, booked = 0, last_ticks = 0;
	bool more = true;
	for (; more && rows.ticks < limit_ticks; more = rows_next_compressed(&rows)) {
		if (v6 && unlikely(rows.thread > UINT32_MAX ||
				   (rows.labels && overrides_type(&reader->tables, rows.labels))))
			break;
		uint64_t key = (v6 ? rows.thread << 32 : 0) | rows.metadata;
		if (key != tally_key || !tally) {
			if (tally)
				tally->count += count - booked;
			booked = count;
			tally_key = key;
			tally = map_get(&reader->tally_places, key) ?: add_tally(reader, key);
			if (unlikely(!tally))
				break;
		}
		count++;
		last_ticks = rows.ticks;
	}
	if (tally)
		tally->count += count - booked;
	reader->runs.heap[0]->rows = rows;
	reader->status.event_count += count;
	reader->status.tallied_ticks = max_u64(reader->status.tallied_ticks, last_ticks);
	if (more)
		runs_sift_down(&reader->runs);
	else if (!runs_drop_first(&reader->runs))
		reader_report(reader, error_damaged("a block of events is malformed"));
	return count;
}

// Takes the rest of a block before version 6 from its counts, if it holds nothing to be delivered.
static void tally_counted_block(struct nettrace_reader *reader)
{
	struct block_counts *counts = &reader->block_counts;
	struct run *run = reader->runs.heap[0];
	const uint8_t *first_row = counts->rows;
	counts->rows = NULL;
	const size_t beyond = ARRAY_SIZE(counts->by_type) - 1;
	if (!first_row || run->block || counts->by_type[beyond])
		return;
	// The run's own row has been decoded, and those before it delivered.
	struct rows delivered = { .at = first_row, .end = run->rows.end };
	while (rows_next_compressed(&delivered) && delivered.at < run->rows.at)
		counts->by_type[delivered.metadata]--;
	for (size_t id = 0; id < beyond; id++)
		if (counts->by_type[id] && !add_tally(reader, id))
			return;
	map_for_each(slot, &reader->tally_places) {
		((struct nettrace_tally *)slot->value)->count = counts->by_type[slot->key];
		reader->status.event_count += counts->by_type[slot->key];
	}
	reader->status.tallied_ticks = max_u64(reader->status.tallied_ticks, counts->last_ticks);
	run->rows.at = run->rows.end;
	runs_drop_first(&reader->runs);
}

// Only channel 0 declares processes, so the others need to stay in order only relative to it.
static uint64_t next_declaration_ticks(const struct runs *runs)
{
	uint64_t ticks = UINT64_MAX;
	for (size_t i = 0; i < runs->count; i++)
		if (!runs->heap[i]->rows.capture_thread)
			ticks = min_u64(ticks, runs->heap[i]->rows.ticks);
	return ticks;
}

size_t nettrace_reader_tally(struct nettrace_reader *reader, const struct nettrace_tally **tallies)
{
	const struct runs *runs = &reader->runs;
	if (reader->tally_places.count)
		map_clear(&reader->tally_places);
	// Holding blocks back to sort them would cost as much as counting them.
	reader->options.time_order &= reader->header.version >= 6;
	bool counted = reader->status.segmented || reader->header.version < 6;
	if (reader->header.version < 6 && runs->count == 1 && runs->heap[0]->rows.compressed)
		tally_counted_block(reader);
	while (counted && runs->count && runs->heap[0]->rows.compressed)
		counted = reader->status.segmented
				  ? tally_first_run(reader, next_declaration_ticks(runs), true)
				  : tally_first_run(reader, UINT64_MAX, false);
	*tallies = (const struct nettrace_tally *)reader->tallies.data;
	return reader->tally_places.count;
}
