#include "collector/source/dotnet/delivery.h"

#include <ctype.h>
#include <xxhash.h>

#include "collector/base/log.h"
#include "collector/clr/counters.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/plan.h"
#include "collector/record/fields.h"
#include "collector/source/dotnet/claims.h"

#define MAX_KNOWN_COUNTERS 4096

void delivery_deinit(struct delivery *delivery)
{
	map_deinit_freeing(&delivery->routes);
	buffer_deinit(&delivery->redacted);
}

static bool brings_by_itself(const struct claim *claim, const struct schema *schema)
{
	if (claim->rundown && plan_keeps_rundown_module(&claim->providers, schema))
		return true;
	return claim->gc_joins && schema->kind == RECORD_CLR && schema->type.id == CLR_GC_JOIN;
}

static void decide(struct delivery *delivery, struct route *route)
{
	struct runtime *runtime = delivery->runtime;
	struct dotnet_source *source = runtime->source;
	const struct schema *schema = route->schema;
	SCOPED_LOCK(&source->lock);
	*route = (struct route){ .schema = schema, .claims_version = source->claims_version };
	array_for_each(claim, &runtime->claims) {
		if (claim->serial == delivery->claim) {
			if (brings_by_itself(claim, schema) ||
			    providers_keep(&claim->providers, schema))
				route->until_ns = claim->until_ns;
			route->from_ns = claim->window ? claim->from_ns : route->from_ns;
			route->counts = claim->counts;
			route->names_code =
				(schema->kind == RECORD_CLR ? claim->names : claim->rundown) &&
				method_events_reads(schema);
			const struct provider *provider =
				providers_find(&claim->providers, schema->type.provider);
			route->for_requests = provider && provider->for_requests;
			break;
		}
		if (!claim->window && (brings_by_itself(claim, schema) ||
				       providers_select(&claim->providers, schema)))
			route->from_ns = max_u64(route->from_ns, claim->until_ns);
	}
	array_for_each(claim, &runtime->claims) {
		if (!claim->window || claim->serial == delivery->claim || claim->from_ns == NEVER ||
		    !providers_select(&claim->providers, schema))
			continue;
		route->window_from_ns = claim->from_ns;
		route->window_until_ns = claim->until_ns;
	}
	if (route->for_requests && !source->config->keep_literals)
		route->to_redact = request_event_of(&schema->type);
	if (frequent_kind_of(schema) < FREQUENT_KINDS)
		route->frequent = &runtime->frequent[frequent_kind_of(schema)];
	route->is_counter = counter_type_is_event_counter(&schema->type);
	suppressions_find(&runtime->suppressions, schema, &route->suppressed_from_ns,
			  &route->suppressed_until_ns);
}

struct route *delivery_route(struct delivery *delivery, const struct nettrace_type *type,
			     enum origin origin)
{
	struct runtime *runtime = delivery->runtime;
	const struct schema *schema = schemas_intern_for(runtime->source->context->schemas,
							 &runtime->types, type, origin);
	// A process must not pass its events off as the collector's own.
	if (!schema || record_kinds[schema->kind].reserved)
		return NULL;
	meter_guard_note(&runtime->meter_guard, type);
	struct route *route = map_get(&delivery->routes, schema->index);
	if (!route) {
		route = must_new(struct route);
		route->schema = schema;
		decide(delivery, route);
		must_put(&delivery->routes, schema->index, route);
	}
	return route;
}

bool delivery_is_over(const struct delivery *delivery, uint64_t time_ns)
{
	SCOPED_LOCK(&delivery->runtime->source->lock);
	const struct claim *claim = claims_find(delivery->runtime, delivery->claim);
	return claim && claim->window && time_ns >= claim->until_ns;
}

struct code_output {
	struct merger_input *input;
	uint32_t pid;
};

static void push_code(void *context, uint64_t time_ns, const struct code_info *code)
{
	const struct code_output *output = context;
	merger_push_builtin(output->input, RECORD_CODE, time_ns, output->pid, output->pid, code);
}

static void learn_code(struct runtime *runtime, struct merger_input *input,
		       const struct record *record)
{
	SCOPED_LOCK(&runtime->methods_lock);
	struct mapping_info module = { .path = method_events_unloaded_path(runtime->methods,
									   record) };
	if (module.path.size)
		merger_push_builtin(input, RECORD_MODULE_UNLOAD, record->time_ns, runtime->pid,
				    runtime->pid, &module);
	struct code_output output = { input, runtime->pid };
	method_events_add(runtime->methods, record, push_code, &output);
}

static uint64_t key_of_counter(const char *provider, const char *name)
{
	scoped_free char *text = must_format("%s\\%s", provider, name);
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return XXH3_64bits(text, strlen(text));
}

static void note_counter(struct runtime *runtime, const struct record *record)
{
	const struct nettrace_type *type = &record->schema->type;
	scoped_buffer struct buffer name = { 0 };
	fields_find_text(type, record->payload, "Name", &name);
	uint64_t key = key_of_counter(type->provider, buffer_text(&name));
	SCOPED_LOCK(&runtime->source->lock);
	if (runtime->known_counters.count < MAX_KNOWN_COUNTERS)
		must_put(&runtime->known_counters, key, runtime);
}

bool delivery_has_seen_counter(void *context, const char *provider, const char *name)
{
	struct runtime *runtime = context;
	SCOPED_LOCK(&runtime->source->lock);
	return map_get(&runtime->known_counters, key_of_counter(provider, name));
}

static void trim_for_requests(struct delivery *delivery, const struct route *route,
			      struct record *record)
{
	record->frame_count = 0; // Before .NET 9 a runtime sends stacks unasked.
	record->payload =
		request_event_redact(route->to_redact, record->payload, &delivery->redacted);
	if (route->to_redact != DIAGNOSTIC_EVENT || record->payload.size ||
	    delivery->warned_of_spec)
		return;
	delivery->warned_of_spec = true;
	log_warning(
		"another tool has set its own DiagnosticSource spec in pid %u. The runtime drops "
		"that when this recording ends, so start that tool again afterwards",
		delivery->runtime->pid);
}

static void count(struct frequent_count *count, const struct record *record)
{
	count->events++;
	if (!record->frame_count)
		return;
	count->stacks++;
	count->frames += record->frame_count;
}

void delivery_push(struct delivery *delivery, struct route *route, struct merger_input *input,
		   struct record *record)
{
	struct runtime *runtime = delivery->runtime;
	if (unlikely(route->claims_version != runtime->source->claims_version))
		decide(delivery, route);
	record->schema = route->schema;
	if (unlikely(route->names_code))
		learn_code(runtime, input, record);
	if (unlikely(route->is_counter) && runtime->learns_counters)
		note_counter(runtime, record);
	uint64_t time_ns = record->time_ns;
	if (unlikely(time_ns < route->from_ns || time_ns >= route->until_ns ||
		     (time_ns < route->window_until_ns && time_ns >= route->window_from_ns)))
		return;
	if (unlikely(time_ns < route->suppressed_until_ns &&
		     time_ns >= route->suppressed_from_ns)) {
		merger_lose(input, "suppressed", 1, time_ns, time_ns);
		return;
	}
	if (route->frequent)
		count(&route->frequent->all, record);
	if (route->frequent && route->counts)
		count(&route->frequent->counted, record);
	if (route->for_requests)
		trim_for_requests(delivery, route, record);
	if (delivery->local_tids && runtime->thread_ids.foreign)
		thread_ids_translate(&runtime->thread_ids, input, record);
	merger_push(input, record);
}
