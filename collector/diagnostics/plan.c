#include "collector/diagnostics/plan.h"

#include <strings.h>

#include "collector/clr/counters.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"

#define KEYWORDS_NAMES UINT64_C(0x18) // Loader and JIT.
// GC, GC handles, contention, threading, thread transfer and wait handles.
#define KEYWORDS_BOUNDED UINT64_C(0x40080014003)
// An EventSource sets these on all its events, for sessions of its own.
#define KEYWORDS_OF_SESSIONS UINT64_C(0xf00000000000)

// Methods, modules and assemblies that come and go.
static const uint32_t name_ids[] = { 143, 144, 152, 153, 154, 155 };

// What level 5 brings beside GCJoin and methods. One that is missing here is dropped by the
// collector.
static const uint32_t verbose_ids[] = {
	10,  29,  33,  56,  60,	 61,  62,  63,	64,  65,  145, 146,
	181, 183, 185, 186, 188, 189, 190, 192, 200, 201, 301, 302
};

// Events without names or lists in them, which therefore never reach the kernel's limit of 8 KB.
// The per-heap histories have lists, but of fixed lengths.
const uint32_t plan_gc_ids[] = { 1,  2,	 3,  4,	 5,   6,   7,	8,   9,	  11,
				 12, 13, 14, 39, 202, 203, 204, 205, 208, 209 };
const size_t plan_gc_id_count = ARRAY_SIZE(plan_gc_ids);
const uint32_t plan_gc_trigger_id = 35;
// Handles, memory pressure, the thread pool, contention and waits.
static const uint32_t other_bounded_ids[] = { 29, 30, 31, 44, 45, 46, 47,  50,	51,  52, 53,
					      54, 55, 56, 57, 58, 59, 60,  61,	62,  63, 64,
					      65, 70, 71, 81, 90, 91, 200, 201, 301, 302 };

static void set_passes(struct provider *provider, uint32_t id, bool passes)
{
	array_keep(listed, &provider->ids, *listed != id);
	if (passes == provider->allow_listed)
		*array_add(&provider->ids) = id;
}

static bool any_selects(const struct provider_list *providers, const struct nettrace_type *type,
			bool by_keywords)
{
	uint64_t keywords = type->keywords;
	if (!(keywords & ~KEYWORDS_OF_SESSIONS))
		keywords = 0;
	array_for_each(provider, providers) {
		bool named =
			!strcasecmp(provider->name, type->provider) || !strcmp(provider->name, "*");
		bool enabled = type->level <= provider->level &&
			       (!keywords || (keywords & provider->keywords));
		// It stands in for the sampling that a runtime before .NET 10 lacks.
		enabled |= type->id == CLR_ALLOCATION_TICK && keywords == KEYWORD_GC &&
			   !strcmp(provider->name, PROVIDER_CLR) &&
			   provider->keywords & KEYWORD_ALLOCATION_SAMPLING;
		if (named && (enabled || !by_keywords) && provider_allows_id(provider, type->id))
			return true;
	}
	return false;
}

bool providers_select(const struct provider_list *providers, const struct schema *schema)
{
	return any_selects(providers, &schema->type, true);
}

bool providers_keep(const struct provider_list *providers, const struct schema *schema)
{
	return any_selects(providers, &schema->type, schema->kind == RECORD_CLR);
}

bool providers_give_gcs(const struct provider_list *providers)
{
	static const struct nettrace_type suspension = { .provider = PROVIDER_CLR,
							 .id = CLR_GC_SUSPEND_BEGIN,
							 .level = LEVEL_INFORMATIONAL,
							 .keywords = KEYWORD_GC };
	return any_selects(providers, &suspension, true);
}

static bool providers_have_event_sources(const struct provider_list *providers)
{
	return array_find(provider, providers,
			  strcasecmp(provider->name, PROVIDER_CLR) != 0 &&
				  strcasecmp(provider->name, PROVIDER_CLR_PRIVATE) != 0);
}

static bool gives_only_gc(const struct provider *provider)
{
	return (strcasecmp(provider->name, PROVIDER_CLR) == 0 ||
		strcasecmp(provider->name, PROVIDER_CLR_PRIVATE) == 0) &&
	       provider->keywords == KEYWORD_GC && provider->level < LEVEL_VERBOSE;
}

static bool gives_only_counters(const struct provider *provider)
{
	return strcasecmp(provider->name, PROVIDER_METRICS) == 0 ||
	       (provider->level == LEVEL_CRITICAL &&
		strcasestr(provider->arguments ?: "", COUNTERS_INTERVAL_KEY));
}

enum buffer_use providers_buffer_use(const struct provider_list *providers)
{
	size_t of_gc = 0, of_counters = 0;
	array_for_each(provider, providers) {
		of_gc += gives_only_gc(provider);
		of_counters += gives_only_counters(provider);
	}
	if (of_gc + of_counters < providers->count)
		return BUFFER_EVENTS;
	return of_counters && !of_gc ? BUFFER_COUNTERS : BUFFER_GC;
}

static bool wants_runtime_stacks(const struct recording_config *config)
{
	return array_find(provider, &config->providers, !provider->for_requests) &&
	       !config->no_runtime_stacks;
}

bool plan_needs_names(const struct recording_config *config)
{
	return recording_config_has_stacks(config) || config->perf_events.count ||
	       wants_runtime_stacks(config);
}

bool plan_keeps_rundown_module(const struct provider_list *providers, const struct schema *schema)
{
	static const struct nettrace_type method_load = { .provider = PROVIDER_CLR,
							  .id = CLR_METHOD_LOAD,
							  .level = LEVEL_INFORMATIONAL,
							  .keywords = KEYWORD_JIT };
	return schema->kind == RECORD_CLR_RUNDOWN && schema->type.id == RUNDOWN_MODULE_AT_END &&
	       any_selects(providers, &method_load, true);
}

// It starts out letting no event through.
static struct provider *add_clr(struct provider_list *providers)
{
	struct provider *clr = array_add(providers);
	clr->name = must_strdup(PROVIDER_CLR);
	clr->allow_listed = true;
	return clr;
}

static void raise_to_verbose(struct provider *clr)
{
	for (size_t i = 0; clr->level < LEVEL_VERBOSE && i < ARRAY_SIZE(verbose_ids); i++)
		set_passes(clr, verbose_ids[i], false);
	clr->level = LEVEL_VERBOSE;
}

static void add_allocation_ticks(struct provider *clr)
{
	if (!clr || !(clr->keywords & KEYWORD_ALLOCATION_SAMPLING) ||
	    !provider_allows_id(clr, CLR_ALLOCATION_SAMPLED))
		return;
	clr->keywords |= KEYWORD_GC;
	raise_to_verbose(clr);
	set_passes(clr, CLR_ALLOCATION_TICK, true);
}

// Runtimes report compiled methods only at level 5.
static void add_names(struct provider_list *providers)
{
	struct provider *clr = providers_find(providers, PROVIDER_CLR) ?: add_clr(providers);
	clr->keywords |= KEYWORDS_NAMES;
	raise_to_verbose(clr);
	for (size_t i = 0; i < ARRAY_SIZE(name_ids); i++)
		set_passes(clr, name_ids[i], true);
}

// If an application's events flood a session, names would be dropped with them, and be counted as
// its lost events. Without an id filter, level 5 would also bring the verbose events of the user's
// keywords: a walk of the stack for every 100 KB allocated, among others. And a burst of compiled
// methods must not crowd out the GC's events.
static bool names_need_own_session(const struct session_plan *plan, bool can_filter,
				   enum session_choice way)
{
	const struct provider *clr = providers_find(&plan->streamed, PROVIDER_CLR);
	return providers_have_event_sources(&plan->streamed) ||
	       (clr && way == SESSION_STREAM && plan->use == BUFFER_GC) ||
	       (!can_filter && clr && clr->level < LEVEL_VERBOSE &&
		(clr->keywords & ~(KEYWORDS_NAMES | KEYWORD_EXCEPTION)));
}

static bool add_gc_joins(struct provider *clr, bool wished)
{
	if (!clr || !(clr->keywords & KEYWORD_GC) || clr->level < LEVEL_INFORMATIONAL)
		return false;
	if (clr->level >= LEVEL_VERBOSE && provider_allows_id(clr, CLR_GC_JOIN))
		return true;
	bool excluded = !clr->allow_listed && !provider_allows_id(clr, CLR_GC_JOIN);
	if (!wished || excluded || !provider_allows_id(clr, CLR_GC_START))
		return false;
	raise_to_verbose(clr);
	set_passes(clr, CLR_GC_JOIN, true);
	return true;
}

static void move_ids(struct provider *from, struct provider *to, const uint32_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		set_passes(to, ids[i], provider_allows_id(from, ids[i]));
		set_passes(from, ids[i], false);
	}
}

static void move_gc_ids(struct provider *from, struct provider *to)
{
	move_ids(from, to, plan_gc_ids, plan_gc_id_count);
	move_ids(from, to, &plan_gc_trigger_id, 1);
}

// A session has one buffer, and a runtime drops whatever finds it full.
static void move_gc_events(struct session_plan *plan, bool can_filter)
{
	struct provider *streamed = providers_find(&plan->streamed, PROVIDER_CLR);
	if (!streamed || !(streamed->keywords & KEYWORD_GC) ||
	    streamed->level < LEVEL_INFORMATIONAL)
		return;
	struct provider *gc = add_clr(&plan->gc);
	gc->keywords = KEYWORD_GC;
	if (can_filter) {
		gc->level = streamed->level;
		move_gc_ids(streamed, gc);
		return;
	}
	gc->level = LEVEL_INFORMATIONAL;
	gc->allow_listed = streamed->allow_listed;
	array_for_each(id, &streamed->ids)
		*array_add(&gc->ids) = *id;
	// Level 5 includes the lower ones, so then both streams get the GC events.
	if (streamed->level < LEVEL_VERBOSE)
		streamed->keywords &= ~KEYWORD_GC;
}

static void move_bounded_events(struct session_plan *plan)
{
	struct provider *streamed = providers_find(&plan->streamed, PROVIDER_CLR);
	if (!streamed || !(streamed->keywords & KEYWORDS_BOUNDED))
		return;
	struct provider *bounded = add_clr(&plan->by_user_events);
	bounded->keywords = streamed->keywords & KEYWORDS_BOUNDED;
	bounded->level = streamed->level;
	move_gc_ids(streamed, bounded);
	move_ids(streamed, bounded, other_bounded_ids, ARRAY_SIZE(other_bounded_ids));
}

void session_plan_init(struct session_plan *plan, const struct recording_config *config,
		       bool can_filter, enum session_choice way)
{
	*plan = (struct session_plan){ .stacks = wants_runtime_stacks(config) };
	struct provider_list *all =
		way == SESSION_USER_EVENTS ? &plan->by_user_events : &plan->streamed;
	providers_copy(all, &config->providers);
	if (way == SESSION_USER_EVENTS)
		request_providers_leave_out_spec(all);
	else
		request_providers_set_aside(all, &plan->requests);
	plan->use = providers_buffer_use(all);
	plan->gc_joins = add_gc_joins(providers_find(all, PROVIDER_CLR),
				      can_filter && (config->sched || config->thread_time));
	// A session that blocks drops nothing.
	if (way == SESSION_STREAM && plan->use == BUFFER_EVENTS && !config->block_when_full)
		move_gc_events(plan, can_filter);
	if (!can_filter)
		add_allocation_ticks(providers_find(all, PROVIDER_CLR));
	if (plan_needs_names(config))
		add_names(names_need_own_session(plan, can_filter, way) ? &plan->names : all);
	if (way == SESSION_AUTO)
		move_bounded_events(plan);
}

void session_plan_init_replacement(struct session_plan *plan, const struct recording_config *config)
{
	session_plan_init(plan, config, true, SESSION_AUTO);
	providers_deinit(&plan->names);
	providers_deinit(&plan->streamed);
	providers_copy(&plan->streamed, &plan->by_user_events);
	providers_deinit(&plan->by_user_events);
	move_gc_events(plan, true);
	if (plan->use == BUFFER_GC)
		providers_deinit(&plan->streamed);
}

static void clear_keywords(struct provider_list *providers, uint64_t keywords)
{
	struct provider *clr = providers_find(providers, PROVIDER_CLR);
	if (clr && !(clr->keywords &= ~keywords))
		providers_remove(providers, PROVIDER_CLR);
}

void plan_take_out(struct provider_list *asked, struct provider_list *claimed, uint64_t keyword,
		   bool can_filter)
{
	const struct provider *wanted = providers_find(claimed, PROVIDER_CLR);
	const struct provider *got = providers_find(asked, PROVIDER_CLR);
	// As add_allocation_ticks left it. The GC's own events have another stream.
	bool ticks = keyword == KEYWORD_ALLOCATION_SAMPLING && !can_filter && wanted && got &&
		     wanted->level < LEVEL_VERBOSE && got->level >= LEVEL_VERBOSE;
	clear_keywords(asked, keyword | (ticks ? KEYWORD_GC : 0));
	clear_keywords(claimed, keyword);
}

void plan_frequent_session(struct provider_list *asked, const struct provider *clr, bool can_filter,
			   bool only_to_count)
{
	providers_join(asked, clr);
	if (!can_filter)
		add_allocation_ticks(asked->items);
	// Those of catch and finally blocks have the names of methods, which take long to make.
	if (can_filter && only_to_count && clr->keywords == KEYWORD_EXCEPTION)
		for (uint32_t id = CLR_EXCEPTION_CATCH_START; id <= CLR_EXCEPTION_STOP; id++)
			set_passes(asked->items, id, false);
}

void session_plan_deinit(struct session_plan *plan)
{
	providers_deinit(&plan->streamed);
	providers_deinit(&plan->names);
	providers_deinit(&plan->gc);
	providers_deinit(&plan->requests);
	providers_deinit(&plan->by_user_events);
}
