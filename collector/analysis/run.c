// Feeds records to the analyses that a context has a use for.
#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/profile.h"

struct instance {
	const struct analysis *type;
	void *state;
};

struct run {
	struct sink sink;
	struct analysis_context context;
	struct analysis_context without_takers; // For one that runs only to be watched.
	ARRAY(struct instance) instances;
};

static struct run *run_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct run, sink);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	if (run_of(sink)->context.profile)
		profile_watch(run_of(sink)->context.profile, record);
	array_for_each(each, &run_of(sink)->instances)
		if (each->type->kinds & BIT(record_kind(record)))
			TRY(each->type->write(each->state, record));
	return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	array_for_each(each, &run_of(sink)->instances)
		if (each->type->advance)
			each->type->advance(each->state, time_ns);
	return NULL;
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	array_for_each(each, &run_of(sink)->instances)
		if (each->type->finish)
			each->type->finish(each->state, end_ns);
	const struct analysis_context *context = &run_of(sink)->context;
	if (context->profile)
		profile_finish(context->profile, end_ns);
	array_for_each(each, &run_of(sink)->instances)
		if (each->type->conclude && context->on_finding)
			each->type->conclude(each->state);
	return NULL;
}

static void destroy(struct sink *sink)
{
	array_for_each(each, &run_of(sink)->instances)
		if (each->type->destroy)
			each->type->destroy(each->state);
	array_deinit(&run_of(sink)->instances);
	free(run_of(sink));
}

static bool is_wanted(const struct analysis_context *context, const struct analysis *type)
{
	if (context->only)
		return type == context->only;
	return (type->episodes && context->on_episode) ||
	       ((type->measures || type->gives_routes) && context->profile) ||
	       (type->findings && context->on_finding) || (type->metrics && context->on_metric);
}

static void show_to_watchers(struct run *run, const struct episode *episode)
{
	array_for_each(each, &run->instances)
		if (each->type->watches)
			each->type->see_episode(each->state, episode);
}

static void preview(const struct analysis_context *context, const struct episode *episode)
{
	show_to_watchers(CONTAINER_OF(context, struct run, context), episode);
}

static void preview_only(const struct analysis_context *context, const struct episode *episode)
{
	show_to_watchers(CONTAINER_OF(context, struct run, without_takers), episode);
}

static void start(struct run *run, const struct analysis *type, struct analysis_context *context)
{
	if (context->profile)
		profile_declare(context->profile, type->measures);
	*array_add(&run->instances) =
		(struct instance){ type, type->create ? type->create(context) : context };
}

struct sink *analyses_create(const struct analysis_context *context)
{
	struct run *run = must_new(struct run);
	run->sink = (struct sink){
		.write = write_record, .advance = advance, .finish = finish, .destroy = destroy
	};
	run->context = *context;
	run->context.prompt |= context->trace->live;
	run->context.preview = context->only ? NULL : preview;
	run->without_takers = (struct analysis_context){ context->trace, .endless = true,
							 .prompt = true, .preview = preview_only };
	for_each_analysis(type)
		if (is_wanted(context, type))
			start(run, type, &run->context);
		else if (context->only && strcmp(context->only->watches ?: "", type->name) == 0)
			start(run, type, &run->without_takers);
	return &run->sink;
}

void *analyses_only_state(struct sink *analyses)
{
	const struct instance *instance = run_of(analyses)->instances.items;
	while (instance->type != run_of(analyses)->context.only)
		instance++;
	return instance->state;
}

void *analyses_state_of(struct sink *analyses, const struct analysis *type)
{
	struct instance *found = array_find(each, &run_of(analyses)->instances, each->type == type);
	return found ? found->state : NULL;
}

void analyses_inherit(struct sink *analyses, struct sink *earlier)
{
	const struct instance *former = run_of(earlier)->instances.items;
	array_for_each(each, &run_of(analyses)->instances) {
		if (each->type->inherit)
			each->type->inherit(each->state, former->state);
		former++;
	}
}

const struct measure *measure_named(const char *name)
{
	for_each_analysis(analysis)
		for (const struct measure *each = analysis->measures; each && each->name; each++)
			if (!strcasecmp(name, each->name) ||
			    !strcasecmp(name, each->alias ?: each->name))
				return each;
	return NULL;
}
