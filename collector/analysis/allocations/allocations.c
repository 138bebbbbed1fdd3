// Allocated bytes by type and site, estimated from the runtime's samples.
#include <math.h>

#include "collector/analysis/profile/draft.h"
#include "collector/clr/events.h"

#define KIND_LARGE 1
#define MEAN_SAMPLE_DISTANCE (100.0 * KIB)
// A site is heavy above both. Frameworks allocate less for the work that they do.
#define LEAST_BYTES_PER_SECOND (50.0 * MIB)
#define LEAST_BYTES_PER_CPU_SECOND (300.0 * MIB)
#define LEAST_PERCENT 30
// About what clearing and collecting a byte costs, where nothing survives.
#define BYTES_PER_NS 8

enum {
	ALL,
	LARGE,
};

static const struct measure measures[] = {
	[ALL] = { "allocations", &unit_bytes, "Allocations", "allocated", "Allocations", "sample",
		  "type", .estimated = true, .alias = "alloc", .preset = "allocations",
		  .recorded = RECORDED_ALLOCATIONS, .subjects = BIT(DETAIL_ALLOCATIONS) },
	[LARGE] = { "large_allocations", &unit_bytes, "Large objects", "large", "Large objects",
		    "sample", "type", .estimated = true, .alias = "large", .preset = "allocations",
		    .recorded = RECORDED_ALLOCATIONS, .shown_with = "allocations",
		    .subjects = BIT(DETAIL_ALLOCATIONS) },
	{ 0 },
};

static const struct finding_type findings[] = {
	{ "allocation", "allocation", RECORDED_ALLOCATIONS, .preset = "allocations",
	  .symptoms = "gc_paused cpu_hot ", .costly = true },
	{ 0 },
};

struct allocations {
	const struct analysis_context *context;
	struct map event_ids; // By pid. A runtime can send both kinds, for the same bytes.
};

static void *create(const struct analysis_context *context)
{
	return must_make(struct allocations, .context = context);
}

static void destroy(void *state)
{
	map_deinit(&((struct allocations *)state)->event_ids);
	free(state);
}

static struct error *write_record(void *state, const struct record *record)
{
	struct allocations *self = state;
	uint32_t id = record->schema->type.id;
	if (id != CLR_ALLOCATION_TICK && id != CLR_ALLOCATION_SAMPLED)
		return NULL;
	if (MAP_NUMBER(map_get(&self->event_ids, record->pid)
			       ?: must_put(&self->event_ids, record->pid, MAP_VALUE(id))) != id)
		return NULL;
	struct field_reader event = event_fields(record, self->context->trace->pointer_size);
	bool large = field_read(&event, "AllocationKind").integer == KIND_LARGE;
	uint64_t bytes =
		id == CLR_ALLOCATION_TICK ? field_read(&event, "AllocationAmount64").integer : 0;
	scoped_buffer struct buffer text = { 0 };
	const char *type = event_read_name(&event, "TypeName", &text);
	if (id == CLR_ALLOCATION_SAMPLED) {
		// Each byte is as likely as any other to be sampled.
		double size = (double)min_u64(field_read(&event, "ObjectSize").integer, INT64_MAX);
		bytes = size ? (uint64_t)(size / -expm1(-size / MEAN_SAMPLE_DISTANCE)) : 0;
	}
	if (event.c.failed || !bytes)
		return NULL;
	uint64_t times = model_stands_for(self->context->trace->model, record, DETAIL_ALLOCATIONS);
	profile_add_thinned(self->context->profile, record, &measures[ALL], bytes, type, times);
	if (large)
		profile_add_thinned(self->context->profile, record, &measures[LARGE], bytes, type,
				    times);
	return NULL;
}

static void judge(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	const struct profile_process *entry = &profile->processes.items[process];
	struct selection made = selection_of(profile_find_measure(profile, "allocations"), process);
	struct selection running = selection_of_running(profile, process);
	uint64_t bytes = entry->values[made.measure], running_ns = entry->values[running.measure];
	struct ranked top = selection_top(profile, &made, BY_SITE);
	if (per_second(profile, process, top.total) < LEAST_BYTES_PER_SECOND ||
	    percent_of(top.total, bytes) < LEAST_PERCENT ||
	    share_of(top.total, running_ns ?: entry->observed_ns) * NS_PER_S <
		    LEAST_BYTES_PER_CPU_SECOND)
		return;
	running.activities = BIT(ACTIVITY_GC);
	uint64_t cost_ns = selection_total(profile, &running).value + bytes / BYTES_PER_NS;

	struct draft draft;
	draft_begin(&draft, context, findings, process,
		    share_of(cost_ns, max_u64(running_ns, entry->observed_ns)));
	json_put_number(&draft.evidence, "bytes", bytes);
	buffer_printf(&draft.sentence, "About %s were allocated a second",
		      text_size((uint64_t)per_second(profile, process, bytes)).text);
	struct ranked site = draft_blame(&draft, &made);
	draft_say_site(&draft, text_format(", %u%% of it in", percent_of(site.total, bytes)).text,
		       site.index);
	uint32_t type = selection_top(profile, &made, BY_LABEL).index;
	json_put_text(&draft.evidence, "type", profile->frames.items[type].name);
	buffer_printf(&draft.sentence, ", mostly as %s", frame_title(profile, type).text);
	const char *name = profile->frames.items[type].name;
	buffer_puts(&draft.advice,
		    strcmp(name, "System.String") == 0
			    ? "Build text in one StringBuilder, and cut it with spans, rather than "
			      "make a string for each step."
		    : span_ends_with(span_of(name), "[]")
			    ? "Size collections when you make them, avoid copies such as ToArray, "
			      "and rent buffers from ArrayPool<T>.Shared."
			    : "Reuse these objects, make them structs, or keep the result rather "
			      "than make it again.");
	buffer_puts(&draft.advice, " --by alloc has the stacks.");
	draft_yield(&draft);
}

static void conclude(void *state)
{
	const struct analysis_context *context = ((struct allocations *)state)->context;
	for_each_suspect(process, context)
		judge(context, process);
}

const struct analysis allocations_analysis = {
	.name = "allocations",
	.presets = "allocations",
	.kinds = BIT(RECORD_CLR),
	.measures = measures,
	.findings = findings,
	.create = create,
	.write = write_record,
	.conclude = conclude,
	.destroy = destroy,
};
