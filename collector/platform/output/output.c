// One buffer gathers while the other is being written.
#include "collector/platform/output/output.h"

#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "collector/platform/output/file.h"
#include "collector/platform/output/writer.h"

#define START_SIZE (256 * KIB)
#define MAX_GATHERED_SIZE (2 * MIB)

struct output {
	char *path;
	struct output_file file;
	struct output_writer *writer;
	struct output_options options; // Its inputs are valid only during output_open.
	struct write_job job;
	struct buffer gathered, writing;
	bool busy, finished;
	uint64_t written; // Without the trailer.
	_Atomic uint64_t size;
	uint8_t trailer[8];
	size_t trailer_size;
	int failure;
};

static const char *shown_path(const struct output *output)
{
	return strcmp(output->path, "-") == 0 ? "standard output" : output->path;
}

struct error *output_open(const char *path, const struct output_options *options,
			  struct output **out)
{
	scoped_output struct output *output = must_make(struct output, .path = must_strdup(path));
	output->options = options ? *options : (struct output_options){ 0 };
	TRY(error_wrap(output_file_open(&output->file, path, &output->options), "cannot write %s",
		       shown_path(output)));
	*out = take_ptr(&output);
	return NULL;
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	output_writer_destroy(output->writer);
	output_file_close(&output->file);
	buffer_deinit(&output->gathered);
	buffer_deinit(&output->writing);
	free_all(output->path, output);
}

static struct error *status(const struct output *output)
{
	if (output->failure == ETIMEDOUT)
		return error_from_errno(
			ETIMEDOUT, "writing %s: its reader has taken nothing for %s",
			shown_path(output), text_duration(output->options.stall_limit_ns).text);
	return output->failure ? error_from_errno(output->failure, "writing %s", shown_path(output))
			       : NULL;
}

static size_t kept_trailer_size(const struct output *output)
{
	return output->file.positioned ? output->trailer_size : 0;
}

static bool has_made_room(const struct output *output, int code)
{
	return (code == ENOSPC || code == EDQUOT) && output->file.positioned &&
	       output->options.make_room && output->options.make_room(output->options.context);
}

// Whether the writer is free for another job.
static bool collect(struct output *output, bool wait)
{
	int code = 0;
	for (;;) {
		if (!output->busy || !output_writer_poll(output->writer, wait, &code))
			return !output->busy;
		if (!has_made_room(output, code))
			break;
		output_writer_start(output->writer, &output->job);
	}
	output->busy = false;
	output->failure = code;
	size_t trailer_size = kept_trailer_size(output);
	if (!code)
		output->written += output->writing.size - trailer_size;
	else if (trailer_size && output->written)
		(void)!ftruncate(output->file.fd,
				 (off_t)(output->file.start + output->written + trailer_size));
	return true;
}

static int empty_old_file(struct output_file *file)
{
	bool in_place = file->in_place;
	file->in_place = false;
	return in_place && ftruncate(file->fd, 0) < 0 ? errno : 0;
}

// The old trailer is overwritten last, once all that lies behind it is there.
static struct write_job plan_job(struct output *output)
{
	size_t trailer_size = kept_trailer_size(output);
	buffer_append(&output->writing, output->trailer, trailer_size);
	must_be_whole(&output->writing);
	size_t last = output->written ? trailer_size : 0;
	uint64_t offset = output->file.start + output->written;
	const uint8_t *data = output->writing.data;
	return (struct write_job){ {
		{ { data + last, output->writing.size - last }, offset + last },
		{ { data, last }, offset },
	} };
}

static struct error *start_writing(struct output *output, bool wait)
{
	if (!collect(output, wait) || output->failure || !output->gathered.size)
		return status(output);
	// Created late: it may start a thread, and a launched command must be forked before any.
	if (!output->writer)
		TRY(output_writer_create(output->file.fd, output->file.positioned,
					 output->options.stall_limit_ns, &output->writer));
	output->failure = empty_old_file(&output->file);
	if (output->failure)
		return status(output);
	struct buffer spare = output->writing;
	output->writing = output->gathered;
	output->gathered = spare;
	output->gathered.size = 0;
	output->job = plan_job(output);
	output_writer_start(output->writer, &output->job);
	output->busy = true;
	return NULL;
}

struct error *output_write(struct output *output, const void *bytes, size_t size)
{
	// Without a trailer, a large write can go in parts and need not be copied whole.
	size_t most = output->trailer_size ? SIZE_MAX : MAX_GATHERED_SIZE;
	for (size_t done = 0, part; done < size && !output->failure; done += part) {
		part = min_u64(size - done, most);
		buffer_append(&output->gathered, (const uint8_t *)bytes + done, part);
		must_be_whole(&output->gathered);
		output->size += part;
		if (output->gathered.size >= START_SIZE)
			TRY(start_writing(output, output->gathered.size >= MAX_GATHERED_SIZE));
	}
	return status(output);
}

struct error *output_flush(struct output *output)
{
	return start_writing(output, false);
}

static struct error *drain(struct output *output)
{
	TRY(start_writing(output, true));
	collect(output, true);
	if (!output->failure)
		output->failure = empty_old_file(&output->file);
	return status(output);
}

struct error *output_commit(struct output *output)
{
	TRY(drain(output));
	return error_wrap(output_file_commit(&output->file), "cannot write %s", output->path);
}

struct error *output_finish(struct output *output)
{
	if (!output->finished && !output->file.positioned)
		TRY(output_write(output, output->trailer, output->trailer_size));
	else if (!output->finished)
		output->size += output->trailer_size;
	output->finished = true;
	TRY(output_commit(output));
	// Whoever shares standard output with us goes on from here.
	if (output->file.positioned)
		lseek(output->file.fd, (off_t)(output->file.start + output->size), SEEK_SET);
	return NULL;
}

void output_set_trailer(struct output *output, struct span trailer)
{
	output->trailer_size = min_u64(trailer.size, sizeof(output->trailer));
	memcpy(output->trailer, trailer.data, output->trailer_size);
}

bool output_is_terminal(const struct output *output)
{
	return isatty(output->file.fd);
}

uint64_t output_written_size(const struct output *output)
{
	return output->written;
}

uint64_t output_size(const struct output *output)
{
	return output->size;
}
