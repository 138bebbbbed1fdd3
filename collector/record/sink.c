#include "collector/record/sink.h"

struct error *sink_advance(struct sink *sink, uint64_t time_ns)
{
	return sink->advance ? sink->advance(sink, time_ns) : NULL;
}

struct error *sink_finish(struct sink *sink, uint64_t end_ns)
{
	return sink->finish ? sink->finish(sink, end_ns) : NULL;
}

void sink_destroy(struct sink *sink)
{
	if (sink && sink->destroy)
		sink->destroy(sink);
}

static struct error *write_all(struct sink *sink, const struct record *record)
{
	for (struct sink **branch = CONTAINER_OF(sink, struct tee, sink)->branches; *branch;
	     branch++) {
		if ((*branch)->write)
			TRY((*branch)->write(*branch, record));
		sink->done |= (*branch)->done;
	}
	return NULL;
}

static struct error *advance_all(struct sink *sink, uint64_t time_ns)
{
	for (struct sink **branch = CONTAINER_OF(sink, struct tee, sink)->branches; *branch;
	     branch++) {
		TRY(sink_advance(*branch, time_ns));
		sink->done |= (*branch)->done;
	}
	return NULL;
}

static struct error *finish_all(struct sink *sink, uint64_t end_ns)
{
	struct error *err = NULL;
	for (struct sink **branch = CONTAINER_OF(sink, struct tee, sink)->branches; *branch;
	     branch++)
		err = error_first(err, sink_finish(*branch, end_ns));
	return err;
}

struct sink *tee_init(struct tee *tee, struct sink **branches)
{
	*tee = (struct tee){ { .write = write_all, .advance = advance_all, .finish = finish_all },
			     branches };
	return &tee->sink;
}
