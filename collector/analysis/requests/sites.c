// Reads stacks and the names of async methods, and keeps each place that they show once.
#include <xxhash.h>

#include "collector/analysis/requests/internal.h"
#include "collector/model/names.h"
#include "nettrace/base/utf.h"

#define MAX_SITE_FRAMES 48
#define MAX_KNOWN_FRAMES 65536
// Of all processes. Beyond the first bound sites get no stacks, and beyond the second none is made.
#define SITE_BYTES_WITH_STACKS (8 * MIB)
#define MAX_SITE_BYTES (12 * MIB)
#define ASYNC_PREFIX "Async: "

struct known_frame {
	uint64_t hash;
	signs shown;
	enum frame_role role;
	bool syncs;
	enum unseen_call call;
};

static enum unseen_call call_in_frame(const char *name, const char *module)
{
	if (strcmp(module, "Npgsql") != 0 && !span_ends_with(span_of(module), ".Data.SqlClient"))
		return UNSEEN_NONE;
	return strstr(name, "PoolingDataSource") || strstr(name, "DbConnectionPool")
		       ? UNSEEN_CONNECTION
		       : UNSEEN_COMMAND;
}

static const struct known_frame *know_frame(struct tracker *tracker, struct frame frame,
					    uint64_t address)
{
	uint64_t key = frame.symbol    ? frame.symbol->serial
		       : frame.mapping ? frame.mapping->serial
				       : 0;
	struct known_frame *known = map_get(&tracker->frames, key);
	if (known)
		return known;
	if (tracker->frames.count == MAX_KNOWN_FRAMES)
		map_deinit_freeing(&tracker->frames);
	const char *name = frame.symbol ? frame.symbol->name : "+", *module = frame_module(frame);
	enum frame_role role = frame_role_of(name, module, frame.symbol && frame.symbol->module,
					     key && address >= KERNEL_START);
	known = must_make(
		struct known_frame,
		XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(module, strlen(module))),
		frame_signs(name, module, role), role,
		.syncs = role != ROLE_APPLICATION &&
			 (strcasestr(name, "fsync") || strstr(name, "FlushToDisk")),
		.call = call_in_frame(name, module));
	return must_put(&tracker->frames, key, known);
}

static struct site *add_site(struct server *server, uint64_t key, const char *name,
			     const char *title)
{
	if (server->tracker->site_bytes > MAX_SITE_BYTES)
		return NULL;
	return must_put(&server->sites, key,
			must_make(struct site, .method = { .kind = CULPRIT_METHOD,
							   .pid = server->process.pid,
							   .name = must_strdup(name),
							   .title = must_strdup(title) }));
}

static const struct site *count_site(struct server *server, const struct site *site)
{
	size_t bytes = site ? sizeof(*site) + culprit_memory(&site->method) : 0;
	server->site_bytes += bytes;
	server->tracker->site_bytes += bytes;
	return site;
}

struct stack_summary {
	struct stack_reading reading;
	uint32_t site; // The index of the frame.
	uint64_t outer_hash, site_hash, whole_hash;
	bool has_site, syncs;
	enum unseen_call call;
};

static struct stack_summary read_stack(struct server *server, struct process *process,
				       const struct record *record)
{
	struct stack_summary stack = { 0 };
	enum frame_role best = ROLE_CORE_LIBRARY;
	for (uint32_t i = (uint32_t)min_u64(record->frame_count, RECORD_MAX_FRAMES); i--;) {
		uint64_t address = record->frames[i];
		if (address == FRAME_CUT)
			continue;
		struct frame frame = model_resolve(server->tracker->model, process, address);
		const struct known_frame *known = know_frame(server->tracker, frame, address);
		stack_reading_add(&stack.reading, known->role, known->shown);
		stack.whole_hash = (stack.whole_hash ^ stack.whole_hash >> 31) * 31 + known->hash;
		stack.syncs |= known->syncs;
		// A driver's frames lie above the application's where it has completed a task.
		stack.call = known->role == ROLE_APPLICATION ? UNSEEN_NONE
							     : max_u64(stack.call, known->call);
		if (known->role >= best && frame.symbol && frame.symbol->module) {
			best = known->role;
			stack.has_site = true;
			stack.site = i;
			stack.site_hash = known->hash;
			stack.outer_hash = stack.whole_hash;
		}
	}
	return stack;
}

// Samples differ endlessly below the application's frames, so they keep only what lies above.
const struct site *site_of_stack(struct server *server, const struct record *record,
				 uint64_t blocked_ns)
{
	struct model *model = server->tracker->model;
	struct process *process = model_process(model, record->pid);
	struct stack_summary stack = read_stack(server, process, record);
	if (!stack.has_site)
		return NULL;
	enum activity activity =
		activity_of_wait(&stack.reading, 0, DOING_NOTHING, true, blocked_ns ?: 2);
	if (!blocked_ns && activity != WAIT_FOR_DISK)
		activity = ACTIVITY_APPLICATION;
	uint32_t first = blocked_ns ? 0 : stack.site;
	uint32_t end =
		blocked_ns || stack.reading.has_application ? record->frame_count : first + 1;
	uint64_t key = 2 * activity + stack_reading_in_work_item(&stack.reading) +
		       (blocked_ns			? stack.whole_hash
			: stack.reading.has_application ? ~stack.outer_hash
							: stack.site_hash);
	struct site *site = map_get(&server->sites, key);
	if (site)
		return site;

	const char *name = model_resolve(model, process, record->frames[stack.site]).symbol->name;
	scoped_buffer struct buffer title = { 0 };
	method_append_title(&title, name);
	if (!(site = add_site(server, key, name, buffer_text(&title))))
		return NULL;
	site->activity = activity;
	site->in_work_item = stack_reading_in_work_item(&stack.reading);
	site->call = blocked_ns ? stack.call : UNSEEN_NONE;
	site->method.doing = activity == WAIT_FOR_DISK && stack.syncs ? "in fsync"
			     : activity == WAIT_IDLE		      ? "blocked"
								      : activities[activity].phrase;
	if (server->tracker->site_bytes < SITE_BYTES_WITH_STACKS)
		culprit_set_stack(&site->method, model, record->frames + first,
				  min_u64(end, stack.site + MAX_SITE_FRAMES) - first);
	return count_site(server, site);
}

static bool has_any(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts;
}

// The runtime names only the state machine, without the class around it.
const struct site *site_of_operation(struct server *server, struct span utf16_name)
{
	static const char *const of_pools[] = { "<<Get>g__RentAsync|", "<OpenNewConnector>", NULL };
	static const char *const of_bodies[] = { "<FillAsync>",
						 "<ReadAsyncCore>",
						 "<ReadDataAsync>",
						 "<ReadBufferedAsyncCore>",
						 "<CopyToUntilEofAsync>",
						 "<CopyToContentLengthAsync>",
						 NULL };
	static const char *const of_streams[] = { "WebSocket", "<ReceiveAsyncPrivate>",
						  "<DispatchMessagesAsync>", "<ProcessSocketAsync>",
						  NULL };
	if (!utf16_name.size || utf16_name.data[0] != *ASYNC_PREFIX)
		return NULL;
	uint64_t key = XXH3_64bits(utf16_name.data, utf16_name.size);
	struct site *site = map_get(&server->sites, key);
	if (site)
		return site;
	scoped_buffer struct buffer name = { 0 };
	scoped_buffer struct buffer title = { 0 };
	utf16_to_utf8(&name, (struct span){ utf16_name.data, min_u64(utf16_name.size, 400) });
	if (!span_starts_with(buffer_span(&name), ASYNC_PREFIX))
		return NULL;
	const char *machine = buffer_text(&name) + strlen(ASYNC_PREFIX);
	method_append_title(&title, text_format("_+%s.MoveNext()", machine).text);
	const char *own = buffer_text(&title);
	own += span_starts_with(span_of(own), "_.") || span_starts_with(span_of(own), "_+") ? 2 : 0;
	if (!(site = add_site(server, key, own, own)))
		return NULL;
	site->call = has_any(machine, of_pools)			   ? UNSEEN_CONNECTION
		     : strstr(machine, "<ExecuteInternalCommand>") ? UNSEEN_COMMAND
		     : has_any(machine, of_bodies)		   ? UNSEEN_BODY
								   : UNSEEN_NONE;
	site->streams = has_any(machine, of_streams);
	if (strstr(machine, "<WaitUntilCountOrTimeoutAsync>"))
		site->activity = WAIT_FOR_SEMAPHORE;
	return count_site(server, site);
}

const struct site *site_of_awaits(struct server *server, const struct site *const *methods,
				  size_t count)
{
	uint64_t key = XXH3_64bits_withSeed(methods, count * sizeof(void *), 1);
	struct site *site = map_get(&server->sites, key);
	if (site || !count)
		return site;
	bool in_semaphore = count > 1 && methods[0]->activity == WAIT_FOR_SEMAPHORE;
	const char *name = methods[in_semaphore]->method.name;
	if (!(site = add_site(server, key, name, name)))
		return NULL;
	site->method.doing = in_semaphore ? "awaiting a semaphore" : "awaiting";
	for (size_t i = 0; i < count; i++) {
		site->call = max_u64(site->call, methods[i]->call);
		site->streams |= methods[i]->streams;
		*array_add(&site->method.stack) =
			(struct culprit_frame){ .module = must_strdup(""),
						.name = must_strdup(methods[i]->method.name) };
	}
	return count_site(server, site);
}

const struct site *site_of_route(struct server *server, const struct route *route)
{
	struct site *site = map_get(&server->sites, (uintptr_t)route);
	if (site)
		return site;
	struct short_text name = text_format("%s %s", route->method, route->name);
	if ((site = add_site(server, (uintptr_t)route, name.text, name.text))) {
		site->activity = WAIT_OTHER;
		site->method.doing = activities[WAIT_OTHER].phrase;
	}
	return count_site(server, site);
}

void sites_deinit(struct server *server)
{
	map_for_each_value(struct site, site, &server->sites)
		culprit_deinit(&site->method);
	map_deinit_freeing(&server->sites);
	server->tracker->site_bytes -= server->site_bytes;
}
