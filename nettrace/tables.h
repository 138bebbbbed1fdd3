// What the events of a trace that is being read refer to: types, threads, stacks and label lists.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/map.h"
#include "nettrace/reader.h"

#define TABLES_MAX_SIZE (64 * MIB)

// Writers count ids up from 1, which makes an array; the map is for those that do not.
struct id_table {
	void **dense;
	size_t dense_size, count;
	struct map sparse;
};

static inline void *id_table_get(const struct id_table *table, uint64_t id)
{
	if (likely(id < table->dense_size && table->dense[id]))
		return table->dense[id];
	return id ? map_get(&table->sparse, id) : NULL;
}

struct thread_row {
	uint64_t pid, tid;
	// As a capturing thread:
	uint32_t sequence;
	uint64_t last_ticks;
	unsigned missed_points; // Sequence points that have passed it over since its last event.
};

struct label_list {
	uint32_t size;
	bool overrides;
	uint8_t bytes[];
};

struct tables {
	struct id_table types; // struct nettrace_metadata
	struct id_table threads; // struct thread_row; before version 6, by thread id.
	struct id_table stacks; // 1 + the index in `frames` of its count, which the frames follow.
	struct id_table labels; // 1 + its offset in `label_bytes`.
	struct buffer frames, label_bytes;
	size_t type_bytes;
};

static inline const struct label_list *tables_label_list(const struct tables *tables, uint32_t id)
{
	uint64_t place = MAP_NUMBER(id_table_get(&tables->labels, id));
	return place ? (const void *)(tables->label_bytes.data + place - 1) : NULL;
}

void tables_deinit(struct tables *tables);
// What a sequence point does. `flags` are enum sequence_point_flag.
void tables_flush(struct tables *tables, unsigned flags);
// Forgets the threads that sequence points no longer list, as versions before 6 never remove one.
void tables_forget_ended_threads(struct tables *tables);

// Each takes a block's contents, and keeps what it read before an error.
struct error *tables_read_metadata(struct tables *tables, struct span block);
struct error *tables_read_threads(struct tables *tables, struct span block, uint32_t default_pid);
struct error *tables_read_stacks(struct tables *tables, struct span block, uint32_t pointer_size);
struct error *tables_read_labels(struct tables *tables, struct span block);
struct error *tables_read_v5_type(struct tables *tables, struct span payload);
// NULL if memory ran out, or the tables are full.
struct thread_row *tables_add_thread(struct tables *tables, uint64_t index);
