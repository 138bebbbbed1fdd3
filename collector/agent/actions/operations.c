#include "collector/agent/actions/operations.h"

#include <inttypes.h>
#include <strings.h>

#include "collector/agent/statistics.h"
#include "collector/base/lock.h"

#define ACTION_COUNT (ACTION_COUNTERS + 1)

// Each has slots of its own, so that slow actions never keep a snapshot waiting.
enum queue {
	QUEUE_CLIENTS,
	QUEUE_CLIENT_SNAPSHOTS,
	QUEUE_RULES,
	QUEUE_COUNT,
};

struct entry {
	struct operation operation;
	struct operations *table;
	const struct action *action; // NULL once it has ended.
	enum action_kind kind;
	uint32_t pid;
	enum queue queue;
	bool holds_slot, dumping;
	unsigned references; // Beside the table's.
	uint64_t created_unix_ns;
	bool stored;
	char *process_name, *process_uid, *rule, *tags; // Each may be NULL.
};

struct operations {
	struct artifacts *artifacts;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t max_heavy;
	ARRAY(struct entry *) entries; // Oldest first.
	uint64_t heavy[QUEUE_COUNT];
	bool dumping; // A dump stops its process, and a heap's graph is built in our memory.
	uint64_t ended[ACTION_COUNT][OPERATION_CANCELLED + 1];
	bool closed;
};

static const char *const state_names[] = { "Starting", "Running", "Succeeded", "Failed",
					   "Cancelled" };

static struct entry *entry_of(struct operation *operation)
{
	return CONTAINER_OF(operation, struct entry, operation);
}

void guid_format(const uint8_t bytes[16], char text[GUID_TEXT_SIZE])
{
	static const uint8_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	for (size_t i = 0, at = 0; i < ARRAY_SIZE(order); i++)
		at += (size_t)snprintf(text + at, GUID_TEXT_SIZE - at, "%s%02x",
				       i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
				       bytes[order[i]]);
}

struct operations *operations_create(struct artifacts *artifacts, uint64_t max_heavy)
{
	return must_make(struct operations, .artifacts = artifacts, .max_heavy = max_heavy);
}

void operations_set_limit(struct operations *operations, uint64_t max_heavy)
{
	SCOPED_LOCK(&operations->lock);
	operations->max_heavy = max_heavy;
	pthread_cond_broadcast(&operations->changed);
}

static void free_entry(struct entry *entry)
{
	free_all(entry->process_name, entry->process_uid, entry->rule, entry->tags,
		 entry->operation.problem, entry);
}

void operations_destroy(struct operations *operations)
{
	if (!operations)
		return;
	array_for_each(entry, &operations->entries)
		free_entry(*entry);
	array_deinit(&operations->entries);
	free(operations);
}

static void forget_old(struct operations *operations)
{
	size_t idle = 0;
	array_for_each(entry, &operations->entries)
		idle += !(*entry)->references;
	array_take_each(entry, &operations->entries,
			!(*entry)->references && idle > OPERATIONS_KEPT) {
		free_entry(*entry);
		idle--;
	}
}

static bool take_slot(struct entry *entry)
{
	uint64_t *taken = &entry->table->heavy[entry->queue];
	entry->holds_slot = *taken < entry->table->max_heavy;
	*taken += entry->holds_slot;
	return entry->holds_slot;
}

static bool take_turn(struct entry *entry)
{
	bool is_dump = entry->kind == ACTION_GCDUMP || entry->kind == ACTION_COREDUMP;
	if ((is_dump && entry->table->dumping && !entry->dumping) ||
	    (!entry->holds_slot && !take_slot(entry)))
		return false;
	entry->dumping = is_dump;
	entry->table->dumping |= is_dump;
	return true;
}

static enum queue queue_of(const struct operation_request *request)
{
	if (request->rule)
		return QUEUE_RULES;
	return request->action->kind == ACTION_SNAPSHOT ? QUEUE_CLIENT_SNAPSHOTS : QUEUE_CLIENTS;
}

struct operation *operations_add(struct operations *operations,
				 const struct operation_request *request)
{
	scoped_free struct entry *entry = must_make(
		struct entry, .table = operations, .action = request->action,
		.kind = request->action->kind, .pid = request->pid, .queue = queue_of(request),
		.references = 1, .created_unix_ns = clock_unix_ns(), .stored = request->stored);
	uint8_t random[16];
	arc4random_buf(random, sizeof(random));
	guid_format(random, entry->operation.id);

	SCOPED_LOCK(&operations->lock);
	if (!request->rule && !take_slot(entry))
		return NULL;
	entry->process_name = copy_or_null(request->process_name);
	entry->process_uid = copy_or_null(request->process_uid);
	entry->rule = copy_or_null(request->rule);
	entry->tags = copy_or_null(request->tags);
	entry->operation.stopping = operations->closed;
	forget_old(operations);
	*array_add(&operations->entries) = entry;
	return &take_ptr(&entry)->operation;
}

struct operation *operation_retain(struct operation *operation)
{
	SCOPED_LOCK(&entry_of(operation)->table->lock);
	entry_of(operation)->references++;
	return operation;
}

void operation_release(struct operation *operation)
{
	if (!operation)
		return;
	struct operations *table = entry_of(operation)->table;
	pthread_mutex_lock(&table->lock);
	char *draft = --entry_of(operation)->references ? NULL : take_ptr(&operation->draft);
	pthread_mutex_unlock(&table->lock);
	artifacts_end_draft(table->artifacts, draft);
}

bool operation_await_turn(struct operation *operation, uint64_t deadline_ns)
{
	struct entry *entry = entry_of(operation);
	SCOPED_LOCK(&entry->table->lock);
	while (!operation->stopping && !take_turn(entry))
		if (!lock_wait_until(&entry->table->changed, &entry->table->lock, deadline_ns))
			return false;
	operation->cancelled |= operation->stopping;
	return !operation->stopping;
}

void operation_set_running(struct operation *operation)
{
	struct operations *table = entry_of(operation)->table;
	SCOPED_LOCK(&table->lock);
	operation->state = OPERATION_RUNNING;
	pthread_cond_broadcast(&table->changed);
}

void operation_sleep_until(struct operation *operation, uint64_t deadline_ns)
{
	struct operations *table = entry_of(operation)->table;
	SCOPED_LOCK(&table->lock);
	while (!operation->stopping && lock_wait_until(&table->changed, &table->lock, deadline_ns))
		continue;
}

void operation_end(struct operation *operation, struct error *taken)
{
	struct entry *entry = entry_of(operation);
	SCOPED_LOCK(&entry->table->lock);
	entry->table->heavy[entry->queue] -= entry->holds_slot;
	entry->table->dumping &= !entry->dumping;
	entry->action = NULL;
	if (operation->cancelled || (taken && taken->code == ECANCELED)) {
		operation->state = OPERATION_CANCELLED;
	} else {
		operation->problem = taken ? must_strdup(taken->message) : NULL;
		operation->state = taken ? OPERATION_FAILED : OPERATION_SUCCEEDED;
	}
	entry->table->ended[entry->kind][operation->state]++;
	pthread_cond_broadcast(&entry->table->changed);
	error_free(taken);
}

enum operation_state operation_wait(struct operation *operation, enum operation_state state,
				    uint64_t deadline_ns)
{
	struct operations *table = entry_of(operation)->table;
	SCOPED_LOCK(&table->lock);
	while (operation->state <= state &&
	       lock_wait_until(&table->changed, &table->lock, deadline_ns))
		continue;
	return operation->state;
}

void operation_stop(struct operation *operation, bool cancel)
{
	struct operations *table = entry_of(operation)->table;
	SCOPED_LOCK(&table->lock);
	operation->cancelled |= cancel;
	operation->stopping = true;
	pthread_cond_broadcast(&table->changed);
}

static bool share_a_name(const struct provider_list *a, const struct provider_list *b)
{
	array_for_each(x, a)
		array_for_each(y, b)
			if (strcasecmp(x->name, y->name) == 0)
				return true;
	return false;
}

void operations_stop_enabled(struct operations *operations, uint32_t pid,
			     const struct provider_list *providers)
{
	SCOPED_LOCK(&operations->lock);
	array_for_each(at, &operations->entries) {
		struct entry *entry = *at;
		if (entry->action && entry->kind == ACTION_ENABLE && entry->pid == pid &&
		    (!providers || share_a_name(providers, &entry->action->events.providers)))
			entry->operation.stopping = true;
	}
	pthread_cond_broadcast(&operations->changed);
}

void operations_stop_all(struct operations *operations)
{
	SCOPED_LOCK(&operations->lock);
	operations->closed = true;
	array_for_each(entry, &operations->entries)
		(*entry)->operation.stopping = true;
	pthread_cond_broadcast(&operations->changed);
}

struct operation *operations_find(struct operations *operations, const char *id)
{
	SCOPED_LOCK(&operations->lock);
	array_for_each(entry, &operations->entries) {
		if (strcasecmp((*entry)->operation.id, id) == 0) {
			(*entry)->references++;
			return &(*entry)->operation;
		}
	}
	return NULL;
}

// Steps through "a,b".
static bool next_tag(const char **rest, struct span *tag)
{
	*rest += strspn(*rest, ",");
	*tag = (struct span){ (const uint8_t *)*rest, strcspn(*rest, ",") };
	*rest += tag->size;
	return tag->size;
}

bool tags_include(const char *tags, const char *wanted)
{
	for (struct span tag, own; next_tag(&wanted, &tag);) {
		const char *rest = tags;
		while (next_tag(&rest, &own) &&
		       (own.size != tag.size || memcmp(own.data, tag.data, tag.size) != 0))
			continue;
		if (!own.size)
			return false;
	}
	return true;
}

bool operation_describe(struct json *json, struct operation *operation)
{
	const struct entry *entry = entry_of(operation);
	json_put_text(json, "operationId", operation->id);
	json_put_text(json, "createdDateTime", text_utc(entry->created_unix_ns).text);
	json_put_text(json, "action", action_name(entry->kind));
	json_put_text(json, "rule", entry->rule);
	if (entry->pid) {
		json_open(json, "process", '{');
		json_put_number(json, "pid", entry->pid);
		json_put_text(json, "uid", entry->process_uid);
		json_put_text(json, "name", entry->process_name);
		json_close(json, "}");
	} else {
		json_put_raw(json, "process", NULL);
	}
	json_put_text(json, "egressProviderName", entry->stored ? "artifacts" : NULL);
	json_put_boolean(json, "isStoppable",
			 entry->kind != ACTION_GCDUMP && entry->kind != ACTION_COREDUMP &&
				 entry->kind != ACTION_STACKS);
	json_open(json, "tags", '[');
	const char *tags = entry->tags ?: "";
	for (struct span tag; next_tag(&tags, &tag);)
		text_append_json(json_put(json, NULL), tag);
	json_close(json, "]");

	enum operation_state state = operation->state;
	bool stopping = state <= OPERATION_RUNNING && operation->stopping;
	bool created = state == OPERATION_SUCCEEDED && *operation->artifact.name;
	json_put_text(json, "status", stopping ? "Stopping" : state_names[state]);
	if (created) // Our own names need no escapes.
		buffer_printf(json_put(json, "resourceLocation"), "\"/artifacts/%s\"",
			      operation->artifact.name);
	if (state == OPERATION_FAILED) {
		json_open(json, "error", '{');
		json_put_text(json, "code", "Failed");
		json_put_text(json, "message", operation->problem);
		json_close(json, "}");
	}
	return created;
}

// The process may be gone by now, so this goes by what the operation remembers of it.
static bool is_selected(const struct entry *entry, const struct operation_request *like)
{
	return (!like->pid || like->pid == entry->pid) &&
	       (!like->process_uid ||
		strcasecmp(like->process_uid, entry->process_uid ?: "") == 0) &&
	       (!like->process_name ||
		strcasecmp(like->process_name, entry->process_name ?: "") == 0) &&
	       tags_include(entry->tags ?: "", like->tags ?: "");
}

void operations_describe(struct json *json, struct operations *operations,
			 const struct operation_request *like)
{
	SCOPED_LOCK(&operations->lock);
	array_for_each(entry, &operations->entries) {
		if (!is_selected(*entry, like))
			continue;
		json_open(json, NULL, '{');
		operation_describe(json, &(*entry)->operation);
		json_close(json, "}");
	}
}

void operations_append_metrics(struct operations *operations, struct buffer *out)
{
	static const char *const results[] = { "succeeded", "failed", "cancelled" };
	metric_append_header(out, "braid_operations_total", "counter", "Actions that have ended.");
	SCOPED_LOCK(&operations->lock);
	for (enum action_kind kind = 0; kind < ACTION_COUNT; kind++)
		for (size_t i = 0; i < ARRAY_SIZE(results); i++)
			buffer_printf(out,
				      "braid_operations_total{action=\"%s\",result=\"%s\"} %" PRIu64
				      "\n",
				      action_name(kind), results[i],
				      operations->ended[kind][OPERATION_SUCCEEDED + i]);
}
