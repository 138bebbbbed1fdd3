#include "nettrace/tables.h"

#include <malloc.h>

#include "nettrace/blocks.h"
#include "nettrace/labels.h"
#include "nettrace/metadata.h"

#define DENSE_SLACK 1024
#define ENTRY_COST 48 // Of an id's place in a table, at worst.

static bool id_table_put(struct id_table *table, uint64_t id, void *value)
{
	if (id >= table->dense_size && id < 2 * table->count + DENSE_SLACK) {
		size_t size = 2 * id + 16;
		void **dense = reallocarray(table->dense, size, sizeof(*dense));
		if (!dense)
			return false;
		memset(dense + table->dense_size, 0, (size - table->dense_size) * sizeof(*dense));
		table->dense = dense;
		table->dense_size = size;
	}
	table->count += !id_table_get(table, id);
	if (id >= table->dense_size)
		return map_put(&table->sparse, id, value);
	table->dense[id] = value;
	map_remove(&table->sparse, id);
	return true;
}

static void id_table_clear(struct id_table *table, void (*release)(void *))
{
	for (size_t i = 0; release && i < table->dense_size; i++)
		if (table->dense[i])
			release(table->dense[i]);
	if (release)
		map_for_each(slot, &table->sparse)
			release(slot->value);
	free(table->dense);
	map_deinit(&table->sparse);
	*table = (struct id_table){ 0 };
}

static void release_type(void *value)
{
	struct nettrace_metadata *metadata = value;
	free((void *)metadata->type);
	free(metadata);
}

void tables_flush(struct tables *tables, unsigned flags)
{
	id_table_clear(&tables->stacks, NULL);
	id_table_clear(&tables->labels, NULL);
	tables->frames.size = tables->label_bytes.size = 0;
	if (flags & FLUSH_THREADS)
		id_table_clear(&tables->threads, free);
	if (flags & FLUSH_METADATA) {
		id_table_clear(&tables->types, release_type);
		tables->type_bytes = 0;
	}
}

void tables_deinit(struct tables *tables)
{
	tables_flush(tables, FLUSH_THREADS | FLUSH_METADATA);
	buffer_deinit(&tables->frames);
	buffer_deinit(&tables->label_bytes);
}

// A thread that has only just started may be missing from one sequence point.
static void keep_if_alive(struct id_table *kept, struct thread_row *thread)
{
	if (thread && (++thread->missed_points > 2 || !id_table_put(kept, thread->tid, thread)))
		free(thread);
}

void tables_forget_ended_threads(struct tables *tables)
{
	struct id_table kept = { 0 };
	for (size_t i = 0; i < tables->threads.dense_size; i++)
		keep_if_alive(&kept, tables->threads.dense[i]);
	map_for_each(slot, &tables->threads.sparse)
		keep_if_alive(&kept, slot->value);
	id_table_clear(&tables->threads, NULL);
	tables->threads = kept;
}

static bool has_room(const struct tables *tables)
{
	size_t ids = tables->types.count + tables->threads.count + tables->stacks.count +
		     tables->labels.count;
	size_t size = ids * ENTRY_COST + tables->threads.count * sizeof(struct thread_row) +
		      tables->type_bytes + tables->frames.size + tables->label_bytes.size;
	return size <= TABLES_MAX_SIZE;
}

static struct error *block_result(const struct tables *tables, const struct cursor *c,
				  const char *what)
{
	if (!has_room(tables))
		return error_new("it declares more than the limit of %zu MiB of types, threads, "
				 "stacks and labels between two sequence points",
				 TABLES_MAX_SIZE / MIB);
	return c->failed ? error_damaged("a block of %s is malformed", what) : NULL;
}

// Takes over the type.
static struct error *add_type(struct tables *tables, uint64_t id, struct nettrace_type *type)
{
	struct nettrace_metadata *metadata = id_table_get(&tables->types, id);
	if (metadata) {
		tables->type_bytes -= malloc_usable_size((void *)metadata->type);
		free((void *)metadata->type);
	} else {
		metadata = malloc(sizeof(*metadata));
		if (!metadata || !id_table_put(&tables->types, id, metadata)) {
			free(metadata);
			free(type);
			return error_no_memory();
		}
	}
	*metadata = (struct nettrace_metadata){ .type = type };
	tables->type_bytes += malloc_usable_size(type);
	return NULL;
}

struct error *tables_read_v5_type(struct tables *tables, struct span payload)
{
	struct cursor c = cursor_of(payload.data, payload.size);
	uint32_t id = cursor_le32(&c);
	TRY(block_result(tables, &c, "metadata"));
	struct nettrace_type *type;
	TRY(nettrace_parse_v5_metadata(cursor_span(&c, cursor_left(&c)), &type));
	return add_type(tables, id, type);
}

struct error *tables_read_metadata(struct tables *tables, struct span block)
{
	struct cursor c = cursor_of(block.data, block.size);
	cursor_take(&c, cursor_le16(&c));
	struct error *err = NULL;
	while (cursor_left(&c) && has_room(tables)) {
		struct cursor row = cursor_sub(&c, cursor_le16(&c));
		uint64_t id = cursor_varuint(&row);
		c.failed |= row.failed;
		if (c.failed)
			break;
		struct nettrace_type *type;
		struct error *row_error =
			nettrace_parse_v6_metadata(cursor_span(&row, cursor_left(&row)), &type);
		err = error_first(err, row_error ? row_error : add_type(tables, id, type));
	}
	return error_first(block_result(tables, &c, "metadata"), err);
}

struct thread_row *tables_add_thread(struct tables *tables, uint64_t index)
{
	struct thread_row *thread = id_table_get(&tables->threads, index);
	if (thread)
		return memset(thread, 0, sizeof(*thread));
	thread = has_room(tables) ? calloc(1, sizeof(*thread)) : NULL;
	if (thread && id_table_put(&tables->threads, index, thread))
		return thread;
	free(thread);
	return NULL;
}

static void read_thread_info(struct cursor *row, struct thread_row *thread)
{
	switch (cursor_u8(row)) {
	case THREAD_INFO_PID:
		thread->pid = cursor_varuint(row);
		break;
	case THREAD_INFO_TID:
		thread->tid = cursor_varuint(row);
		break;
	case THREAD_INFO_PAIR:
		cursor_string(row);
		cursor_string(row);
		break;
	case THREAD_INFO_NAME:
		cursor_string(row);
		break;
	default:
		row->failed = true;
	}
}

struct error *tables_read_threads(struct tables *tables, struct span block, uint32_t default_pid)
{
	struct cursor c = cursor_of(block.data, block.size);
	while (cursor_left(&c) && has_room(tables)) {
		struct cursor row = cursor_sub(&c, cursor_le16(&c));
		uint64_t index = cursor_varuint(&row);
		struct thread_row parsed = { .pid = default_pid };
		while (cursor_left(&row))
			read_thread_info(&row, &parsed);
		c.failed |= row.failed;
		if (c.failed)
			break;
		struct thread_row *thread = tables_add_thread(tables, index);
		if (!thread)
			return error_no_memory();
		*thread = parsed;
	}
	return block_result(tables, &c, "threads");
}

static bool add_stack(struct tables *tables, uint32_t id, struct cursor bytes,
		      uint32_t pointer_size)
{
	size_t count = bytes.size / pointer_size, size = (count + 1) * sizeof(uint64_t);
	uint64_t *stack = (uint64_t *)buffer_reserve(&tables->frames, size);
	if (!stack ||
	    !id_table_put(&tables->stacks, id, MAP_VALUE(tables->frames.size / sizeof(*stack) + 1)))
		return false;
	stack[0] = count;
	for (size_t i = 1; i <= count; i++)
		stack[i] =
			pointer_size == sizeof(*stack) ? cursor_le64(&bytes) : cursor_le32(&bytes);
	tables->frames.size += size;
	return true;
}

struct error *tables_read_stacks(struct tables *tables, struct span block, uint32_t pointer_size)
{
	struct cursor c = cursor_of(block.data, block.size);
	uint32_t id = cursor_le32(&c);
	for (uint32_t left = cursor_le32(&c); left && !c.failed && has_room(tables); left--) {
		struct cursor bytes = cursor_sub(&c, cursor_le32(&c));
		if (!c.failed && !add_stack(tables, id++, bytes, pointer_size))
			return error_no_memory();
	}
	return block_result(tables, &c, "stacks");
}

static bool add_label_list(struct tables *tables, uint32_t id, struct span bytes, bool overrides)
{
	size_t size = (sizeof(struct label_list) + bytes.size + 7) & ~(size_t)7;
	struct label_list *list = (void *)buffer_reserve(&tables->label_bytes, size);
	if (!list || !id_table_put(&tables->labels, id, MAP_VALUE(tables->label_bytes.size + 1)))
		return false;
	list->size = (uint32_t)bytes.size;
	list->overrides = overrides;
	memcpy(list->bytes, bytes.data, bytes.size);
	tables->label_bytes.size += size;
	return true;
}

struct error *tables_read_labels(struct tables *tables, struct span block)
{
	struct cursor c = cursor_of(block.data, block.size);
	uint32_t id = cursor_le32(&c);
	for (uint32_t left = cursor_le32(&c); left && !c.failed && has_room(tables); left--) {
		size_t start = c.offset;
		bool overrides = false;
		struct nettrace_label label = { 0 };
		while (!label.last && nettrace_label_next(&c, &label))
			overrides |= label.kind >= NETTRACE_LABEL_OPCODE;
		c.failed |= !label.last;
		struct span bytes = { c.data + start, c.offset - start };
		if (!c.failed && !add_label_list(tables, id++, bytes, overrides))
			return error_no_memory();
	}
	return block_result(tables, &c, "labels");
}
