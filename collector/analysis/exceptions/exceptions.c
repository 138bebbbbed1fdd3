// Exceptions by type and by where they were thrown. A rethrow, as by `await`, counts again.
#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/profile.h"
#include "collector/clr/events.h"
#include "nettrace/base/utf.h"

#define EXCEPTION_THROWN 80
#define MAX_TYPE_SIZE (2 * KIB)

static const struct measure measures[] = {
	{ "exceptions", &unit_count, "Exceptions", "exceptions", "Exceptions", .label = "type" },
	{ 0 },
};

static const struct metric metrics[] = {
	{ "braid_exceptions_total", "Exceptions thrown, by type, while they are being recorded.",
	  .label = "type" },
	{ 0 },
};

static struct error *write_record(void *state, const struct record *record)
{
	const struct analysis_context *context = state;
	if (record->schema->type.id != EXCEPTION_THROWN)
		return NULL;
	struct field_reader event = event_fields(record, context->trace->pointer_size);
	struct span name = field_read(&event, "ExceptionType").bytes;
	name.size = min_u64(name.size, MAX_TYPE_SIZE);
	scoped_buffer struct buffer text = { 0 };
	utf16_to_utf8(&text, name);
	const char *type = text.size ? buffer_text(&text) : "[unknown]";

	profile_add(context->profile, record, measures, 1, type);
	const struct process *process = model_find_process(context->trace->model, record->pid);
	if (process)
		yield_metric(context, metrics, process->serial, type, 1);
	return NULL;
}

const struct analysis exceptions_analysis = {
	.name = "exceptions",
	.presets = "dotnet-common",
	.kinds = BIT(RECORD_CLR),
	.measures = measures,
	.metrics = metrics,
	.write = write_record,
};
