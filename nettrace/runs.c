#include "nettrace/runs.h"

struct held_block *runs_hold(struct runs *runs, struct span bytes)
{
	struct held_block *block = malloc(sizeof(*block) + bytes.size + ROW_SLACK);
	if (!block)
		return NULL;
	*block = (struct held_block){ .size = bytes.size, .users = 1 };
	memcpy(block->bytes, bytes.data, bytes.size);
	memset(block->bytes + bytes.size, 0, ROW_SLACK);
	runs->held_size += block->size + ROW_SLACK;
	return block;
}

void runs_release(struct runs *runs, struct held_block *block)
{
	if (block && !--block->users) {
		runs->held_size -= block->size + ROW_SLACK;
		free(block);
	}
}

static void free_run(struct runs *runs, struct run *run)
{
	if (run)
		runs_release(runs, run->block);
	free(run);
}

void runs_clear(struct runs *runs)
{
	free_run(runs, runs->spent);
	for (size_t i = 0; i < runs->count; i++)
		free_run(runs, runs->heap[i]);
	free(runs->heap);
	*runs = (struct runs){ 0 };
}

bool runs_add(struct runs *runs, const struct rows *rows, struct held_block *block)
{
	if (runs->count == runs->capacity) {
		size_t capacity = 2 * runs->capacity + 8;
		void *heap = reallocarray(runs->heap, capacity, sizeof(void *));
		if (!heap)
			return false;
		runs->heap = heap;
		runs->capacity = capacity;
	}
	struct run *run = malloc(sizeof(*run));
	if (!run)
		return false;
	*run = (struct run){ .rows = *rows, .order = runs->next_order++, .block = block };
	if (block)
		block->users++;
	size_t at = runs->count++;
	for (; at && run_precedes(run, runs->heap[(at - 1) / 2]); at = (at - 1) / 2)
		runs->heap[at] = runs->heap[(at - 1) / 2];
	runs->heap[at] = run;
	return true;
}

bool runs_drop_first(struct runs *runs)
{
	free_run(runs, runs->spent);
	runs->spent = runs->heap[0];
	runs->heap[0] = runs->heap[--runs->count];
	if (runs->count)
		runs_sift_down(runs);
	return runs->spent->rows.at == runs->spent->rows.end;
}
