#include "nettrace/input.h"

#include <inttypes.h>

#include "nettrace/wrap/age.h"
#include "nettrace/wrap/file_stream.h"
#include "nettrace/wrap/zstd.h"

#define READ_SIZE (128 * KIB)
#define MAX_WRAPPINGS 3

struct nettrace_input {
	struct nettrace_reader *reader;
	struct byte_stream *stream; // Of the trace's own bytes.
	struct byte_stream *file; // At the bottom of it; NULL for spans.
	const struct span *parts;
	size_t part_count;
	struct buffer identities;
	struct error *damage, *failure;
	uint64_t further_damage;
	bool compressed, drained;
};

void nettrace_input_close(struct nettrace_input *input)
{
	if (!input)
		return;
	nettrace_reader_destroy(input->reader);
	byte_stream_destroy(input->stream);
	age_forget_keys(&input->identities);
	error_free(input->damage);
	error_free(input->failure);
	free(input);
}

static void close_indirect(struct nettrace_input **input)
{
	nettrace_input_close(*input);
}

// A second layer would multiply the limit on expansion.
static struct error *decompress(struct nettrace_input *input, struct byte_stream **stream)
{
	if (input->compressed)
		return error_new(
			"it is compressed twice, and the limit is once; run zstd -d on it");
	input->compressed = true;
	return zstd_stream_open(*stream, stream);
}

// Puts streams on top of *stream, which the caller owns whatever happens, until a trace shows.
static struct error *unwrap(struct nettrace_input *input, struct byte_stream **stream)
{
	for (int i = 0; i < MAX_WRAPPINGS; i++) {
		struct span start;
		TRY(byte_stream_peek(*stream, &start));
		if (zstd_recognises(start))
			TRY(decompress(input, stream));
		else if (age_recognises(start))
			TRY(age_stream_open(*stream, buffer_span(&input->identities), stream));
		else if (age_armor_recognises(start))
			TRY(age_armor_open(*stream, stream));
		else
			break;
	}
	return NULL;
}

static void note_error(struct nettrace_input *input, struct error *err)
{
	if (err && err->kind != ERROR_DAMAGED) {
		input->failure = error_first(input->failure, err);
		return;
	}
	input->further_damage += err && input->damage;
	input->damage = error_first(input->damage, err);
}

// False if the bytes are damaged here.
static bool feed_reader(struct nettrace_input *input)
{
	uint8_t *space = nettrace_reader_space(input->reader, READ_SIZE);
	size_t got = 0;
	struct error *err =
		space ? byte_stream_read(input->stream, space, READ_SIZE, &got) : error_no_memory();
	bool damaged = err && err->kind == ERROR_DAMAGED;
	note_error(input, err);
	if (got)
		nettrace_reader_commit(input->reader, got);
	else if (!damaged)
		nettrace_reader_end_input(input->reader);
	input->drained = !got && !damaged;
	return !damaged;
}

// What follows the trace's last byte, such as a frame's checksum, can still tell of damage.
static void drain_wrappings(struct nettrace_input *input)
{
	uint8_t rest[KIB];
	size_t got;
	if (!input->drained && input->stream != input->file && !input->damage && !input->failure)
		note_error(input, byte_stream_read(input->stream, rest, sizeof(rest), &got));
	input->drained = true;
}

static struct error *read_header(struct nettrace_input *input)
{
	TRY(unwrap(input, &input->stream));
	TRY(nettrace_reader_create(&(struct nettrace_reader_options){ .time_order = true },
				   &input->reader));
	for (const struct nettrace_event *event;;) {
		enum nettrace_item item = nettrace_reader_next(input->reader, &event);
		if (item == NETTRACE_HEADER)
			return NULL;
		if (item != NETTRACE_NEED_BYTES) {
			note_error(input, nettrace_reader_take_error(input->reader));
			return nettrace_input_take_error(input);
		}
		feed_reader(input);
	}
}

static struct error *create(const char *identity_path, struct nettrace_input **out)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return error_no_memory();
	return identity_path ? age_load_identities(identity_path, &(*out)->identities) : NULL;
}

struct error *nettrace_input_open(const char *path, const char *identity_path,
				  struct nettrace_input **out)
{
	scoped(close_indirect) struct nettrace_input *input = NULL;
	TRY(create(identity_path, &input));
	TRY(file_stream_open(path, &input->file));
	input->stream = input->file;
	TRY(read_header(input));
	*out = take_ptr(&input);
	return NULL;
}

struct error *nettrace_input_of_spans(const struct span *parts, size_t count,
				      const char *identity_path, struct nettrace_input **out)
{
	scoped(close_indirect) struct nettrace_input *input = NULL;
	TRY(create(identity_path, &input));
	input->parts = parts;
	input->part_count = count;
	TRY(byte_stream_of_spans(parts, count, &input->stream));
	TRY(read_header(input));
	*out = take_ptr(&input);
	return NULL;
}

struct error *nettrace_input_reopen(struct nettrace_input *input, bool spool,
				    struct nettrace_input **out)
{
	*out = NULL;
	if (spool && input->file)
		TRY(file_stream_spool(input->file));
	scoped(close_indirect) struct nettrace_input *again = NULL;
	TRY(create(NULL, &again));
	TRY(input->file ? file_stream_reopen(input->file, &again->stream)
			: byte_stream_of_spans(input->parts, input->part_count, &again->stream));
	if (!again->stream) // A pipe.
		return NULL;
	again->file = input->file ? again->stream : NULL;
	again->parts = input->parts;
	again->part_count = input->part_count;
	buffer_append(&again->identities, input->identities.data, input->identities.size);
	TRY(read_header(again));
	*out = take_ptr(&again);
	return NULL;
}

// Seeking is tried on a second input, so that a failure leaves this one where it was.
static struct nettrace_input *reopen_to_seek(struct nettrace_input *input)
{
	struct nettrace_input *again = NULL;
	if (nettrace_reader_status(input->reader)->segmented)
		error_free(nettrace_input_reopen(input, false, &again));
	return again;
}

bool nettrace_input_load_index(struct nettrace_input *input, struct nettrace_index *index)
{
	scoped(close_indirect) struct nettrace_input *again = reopen_to_seek(input);
	return again && nettrace_index_load(again->stream, index);
}

bool nettrace_input_jump(struct nettrace_input *input, uint64_t offset)
{
	if (!byte_stream_seek(input->stream, offset))
		return false;
	nettrace_reader_restart_at(input->reader, offset);
	return true;
}

void nettrace_input_skip_to(struct nettrace_input *input, uint64_t ticks)
{
	nettrace_reader_skip_before(input->reader, ticks);
	scoped(close_indirect) struct nettrace_input *again = reopen_to_seek(input);
	scoped(nettrace_index_deinit) struct nettrace_index index = { 0 };
	if (!again)
		return;
	// Each step from batch to batch would decompress its frame anew.
	if (!nettrace_index_load(again->stream, &index) && !again->compressed)
		nettrace_index_rebuild(again->stream, ticks, &index);
	uint64_t offset = nettrace_index_find(&index, ticks);
	if (!offset || !byte_stream_seek(again->stream, offset))
		return;
	byte_stream_destroy(input->stream);
	input->stream = take_ptr(&again->stream);
	input->file = again->file;
	nettrace_reader_restart_at(input->reader, offset);
}

struct nettrace_reader *nettrace_input_reader(const struct nettrace_input *input)
{
	return input->reader;
}

enum nettrace_item nettrace_input_resume(struct nettrace_input *input, enum nettrace_item item,
					 const struct nettrace_event **event)
{
	for (; item == NETTRACE_NEED_BYTES || item == NETTRACE_HEADER;
	     item = nettrace_reader_next(input->reader, event)) {
		if (item == NETTRACE_HEADER)
			continue;
		if (input->file)
			file_stream_stop_remembering(input->file);
		if (!feed_reader(input))
			return NETTRACE_DAMAGE;
	}
	if (item == NETTRACE_DAMAGE)
		note_error(input, nettrace_reader_take_error(input->reader));
	if (item == NETTRACE_END)
		drain_wrappings(input);
	return item;
}

struct error *nettrace_input_take_error(struct nettrace_input *input)
{
	struct error *damage = take_ptr(&input->damage);
	uint64_t unreadable = nettrace_reader_status(input->reader)->unreadable_count;
	if (input->failure || !damage)
		return error_first(take_ptr(&input->failure), damage);
	char more[64] = "", lost[64] = "";
	// Each wrapping reports the same cut again, so a few more errors mean nothing.
	if (input->further_damage > MAX_WRAPPINGS)
		snprintf(more, sizeof(more), "; %" PRIu64 " more faults follow",
			 input->further_damage);
	if (unreadable)
		snprintf(lost, sizeof(lost), "; at least %" PRIu64 " events are unreadable",
			 unreadable);
	return error_first(error_damaged("%s%s%s", damage->message, more, lost), damage);
}

void nettrace_input_progress(const struct nettrace_input *input, uint64_t *position, uint64_t *size)
{
	*position = input->file ? file_stream_position(input->file) : 0;
	*size = input->file ? byte_stream_size(input->file) : 0;
}
