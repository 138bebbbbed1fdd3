#include "collector/output/analysis_sink.h"

#include "collector/base/log.h"
#include "collector/output/printer.h"

static struct analysis_sink *analysis_sink_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct analysis_sink, sink);
}

void analysis_sink_print(struct analysis_sink *self)
{
	if (self->json)
		buffer_u8(&self->out, '\n');
	self->err = error_first(self->err, printer_write(&self->sink, &self->out));
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct analysis_sink *self = analysis_sink_of(sink);
	struct loss loss;
	if (unlikely(record_kind(record) == RECORD_LOSS) && builtin_decode(record, &loss))
		self->lost += loss.count;
	if (self->view->see)
		self->view->see(self, record);
	TRY(self->analysis->write(self->analysis, record));
	return take_ptr(&self->err);
}

static struct error *flush(struct analysis_sink *self)
{
	return error_first(take_ptr(&self->err), printer_flush(&self->sink));
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct analysis_sink *self = analysis_sink_of(sink);
	TRY(sink_advance(self->analysis, time_ns));
	return flush(self);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct analysis_sink *self = analysis_sink_of(sink);
	TRY(sink_finish(self->analysis, end_ns));
	struct error *err = flush(self);
	self->view->conclude(self);
	if (self->lost)
		log_warning("%s lost; %s may be missing", text_counted(self->lost, "event").text,
			    self->episodes->name);
	return err;
}

static void destroy(struct sink *sink)
{
	struct analysis_sink *self = analysis_sink_of(sink);
	sink_destroy(self->analysis);
	buffer_deinit(&self->out);
	error_free(self->err);
	self->view->destroy(self);
}

struct sink *analysis_sink_init(struct analysis_sink *self, const struct analysis_view *view,
				const struct analysis_context *context, bool json)
{
	*self = (struct analysis_sink){
		{ .write = write_record, .advance = advance, .finish = finish, .destroy = destroy },
		analyses_create(context),
		view,
		context->only->episodes,
		.json = json,
	};
	return &self->sink;
}
