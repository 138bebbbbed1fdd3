#include "collector/store/flight/shares.h"

#include "collector/store/encoder.h"
#include "collector/store/read/file.h"
#include "nettrace/blocks.h"

#define NOBODY UINT32_MAX

struct thinning {
	const struct model *model;
	struct sink *writer;
	struct map losses; // By owner: two each, of its runtime and of the kernel.
	struct buffer payload;
	struct thinned *out;
};

void shares_add(struct map *shares, uint32_t owner, uint64_t bytes)
{
	if (bytes)
		must_put(shares, owner, MAP_VALUE(shares_of(shares, owner) + bytes));
}

static uint32_t owner_of_process(const struct process *process)
{
	return process && *process->session_kinds ? process->pid : FLIGHT_OTHERS;
}

static uint32_t owner_of_leaving_thread(const struct model *model, const struct record *record)
{
	struct context_switch change;
	const struct thread *thread = NULL;
	if (builtin_decode(record, &change) && change.previous_tid)
		thread = model_find_thread(model, (uint32_t)change.previous_tid);
	return owner_of_process(thread ? thread->process : NULL);
}

static uint32_t owner_of(const struct model *model, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_OTHER_SWITCH)
		return owner_of_leaving_thread(model, record);
	uint32_t owner = owner_of_process(model_find_process(model, record->pid));
	switch (kind) {
	case RECORD_CGROUP:
	case RECORD_SESSION:
	case RECORD_SETTINGS:
	case RECORD_DETAIL:
	case RECORD_CONFIG:
	case RECORD_CLOCK:
	case RECORD_LOSS:
		return NOBODY;
	case RECORD_PROCESS:
	case RECORD_PROCESS_EXIT:
	case RECORD_EXIT_STATUS:
	case RECORD_POD:
		// Kept for .NET processes. Those of others can go, as a fork storm makes many.
		return owner == FLIGHT_OTHERS ? owner : NOBODY;
	default:
		return owner;
	}
}

struct error *shares_write(struct map *shares, const struct model *model, struct sink *writer,
			   const struct record *record)
{
	uint64_t before = nettrace_sink_size(writer);
	TRY(writer->write(writer, record));
	uint32_t owner = owner_of(model, record);
	if (owner != NOBODY)
		shares_add(shares, owner, sub_or_zero(nettrace_sink_size(writer), before));
	return NULL;
}

static struct error *keep(struct thinning *thinning, const struct record *record)
{
	return shares_write(&thinning->out->shares, thinning->model, thinning->writer, record);
}

// A switch that is shed is also the only record of the previous thread leaving the CPU.
static struct error *keep_leaving(struct thinning *thinning, const struct record *record)
{
	uint32_t owner = owner_of_leaving_thread(thinning->model, record);
	struct context_switch change;
	if (owner == FLIGHT_OTHERS || map_get(&thinning->losses, owner) ||
	    !builtin_decode(record, &change))
		return NULL;
	struct record leaving = builtin_record(RECORD_OTHER_SWITCH, record->time_ns, record->pid,
					       record->tid, &change, &thinning->payload);
	leaving.cpu = record->cpu;
	return keep(thinning, &leaving);
}

static struct error *keep_or_shed(struct thinning *thinning, const struct record *record)
{
	struct loss *loss = map_get(&thinning->losses, owner_of(thinning->model, record));
	if (!loss)
		return keep(thinning, record);
	loss += record_properties(record)->builtin;
	if (!loss->count++)
		loss->from_ns = record->time_ns;
	loss->to_ns = record->time_ns;
	return record_kind(record) == RECORD_TARGET_SWITCH ? keep_leaving(thinning, record) : NULL;
}

static struct error *add_loss(struct thinning *thinning, uint64_t time_ns, uint32_t owner,
			      const struct loss *loss)
{
	if (!loss->count)
		return NULL;
	*array_add(&thinning->out->losses) = *loss;
	struct record record =
		builtin_record(RECORD_LOSS, time_ns, owner, 0, loss, &thinning->payload);
	return keep(thinning, &record);
}

static struct error *copy(struct thinning *thinning, struct trace_file *file,
			  const struct nettrace_segment *segment)
{
	for (const struct record *record; (record = trace_file_next(file));)
		if (!encoder_ignores(record))
			TRY(record->time_ns < segment->start_ns ? keep(thinning, record)
								: keep_or_shed(thinning, record));
	TRY(trace_file_take_error(file));
	map_for_each(slot, &thinning->losses) {
		const struct loss *losses = slot->value;
		TRY(add_loss(thinning, segment->end_ns, (uint32_t)slot->key, &losses[0]));
		TRY(add_loss(thinning, segment->end_ns, (uint32_t)slot->key, &losses[1]));
	}
	TRY(nettrace_sink_cut(thinning->writer));
	return thinning->out->bytes.failed ? error_no_memory() : NULL;
}

static void append_segment(void *context, const struct nettrace_segment *segment)
{
	buffer_append(context, segment->bytes.data, segment->bytes.size);
}

struct error *shares_thin(const struct trace *origin, const struct nettrace_segment *earlier,
			  const struct nettrace_segment *segment, const struct id_list *owners,
			  struct thinned *out)
{
	static const uint8_t end_marker[BLOCK_HEADER_SIZE];
	scoped_buffer struct buffer header = { 0 };
	TRY(encoder_append_header(origin, &header));
	const struct span parts[] = { buffer_span(&header),
				      earlier ? earlier->bytes : (struct span){ end_marker, 0 },
				      segment->bytes,
				      { end_marker, sizeof(end_marker) } };
	struct nettrace_input *input;
	TRY(nettrace_input_of_spans(parts, ARRAY_SIZE(parts), NULL, &input));
	struct trace_file *file;
	TRY(trace_file_open(input, true, &file));

	struct thinning thinning = { .model = trace_file_trace(file)->model, .out = out };
	array_for_each(owner, owners) {
		struct loss *losses = must_new_array(struct loss, 2);
		losses[0].source = span_of(FLIGHT_LOSS_SOURCE);
		losses[1].source = span_of(FLIGHT_KERNEL_LOSS_SOURCE);
		losses[0].reason = losses[1].reason = span_of(FLIGHT_LOSS_REASON);
		must_put(&thinning.losses, *owner, losses);
	}
	struct error *err =
		nettrace_sink_create_segmented(trace_file_trace(file), UINT64_MAX, SIZE_MAX,
					       append_segment, &out->bytes, &thinning.writer);
	if (!err)
		err = copy(&thinning, file, segment);
	sink_destroy(thinning.writer);
	map_deinit_freeing(&thinning.losses);
	buffer_deinit(&thinning.payload);
	trace_file_close(file);
	return err;
}

void thinned_deinit(struct thinned *thinned)
{
	buffer_deinit(&thinned->bytes);
	map_deinit(&thinned->shares);
	array_deinit(&thinned->losses);
}
