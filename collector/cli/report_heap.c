#include "collector/cli/report_heap.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "collector/base/log.h"
#include "collector/output/heap/heap_report.h"

#define READ_SIZE MIB

struct side {
	struct retention retention;
	struct dump_origin origin;
};

static void side_deinit(struct side *side)
{
	retention_deinit(&side->retention);
	free(take_ptr(&side->origin.process_name));
}

static bool is_standard_input(const char *path)
{
	return strcmp(path, "-") == 0;
}

static const char *title_of(const char *path)
{
	return is_standard_input(path) ? "standard input" : path;
}

// tee() copies from a pipe without taking from it.
static ssize_t peek_standard_input(uint8_t *head, size_t size)
{
	off_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	if (offset >= 0)
		return pread(STDIN_FILENO, head, size, offset);
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return -1;
	scoped_fd int reading = ends[0], writing = ends[1];
	return tee(STDIN_FILENO, writing, size, 0) > 0 ? read(reading, head, size) : -1;
}

static ssize_t peek(const char *path, uint8_t *head, size_t size)
{
	struct stat status;
	if (is_standard_input(path))
		return peek_standard_input(head, size);
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -1 : read(fd, head, size);
}

bool is_heap_dump(const char *path)
{
	if (!path)
		return false;
	uint8_t bytes[GCDUMP_HEAD_SIZE];
	ssize_t size = peek(path, bytes, sizeof(bytes));
	struct span head = { bytes, size < 0 ? 0 : size };
	return gcdump_recognises(head) ||
	       (span_ends_with(span_of(path), ".gcdump") && !span_starts_with(head, "Nettrace"));
}

// Stops early at what is no heap dump, which may have no end.
static struct error *read_file(const char *path, struct buffer *bytes)
{
	scoped_fd int fd = is_standard_input(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						   : open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_from_errno(errno, "opening it");
	while (bytes->size < GCDUMP_HEAD_SIZE || gcdump_recognises(buffer_span(bytes))) {
		if (max_u64(bytes->size, status.st_size) > GCDUMP_MAX_SIZE)
			return error_new("it is larger than the 4 GiB that a .gcdump file can be");
		ssize_t count = read(fd, must(buffer_reserve(bytes, READ_SIZE)), READ_SIZE);
		if (count < 0 && errno != EINTR)
			return error_from_errno(errno, "reading it");
		if (!count)
			break;
		bytes->size += count < 0 ? 0 : count;
	}
	return NULL;
}

static struct error *load(const char *path, bool plain_names, struct side *side)
{
	scoped_buffer struct buffer bytes = { 0 };
	struct error *err = read_file(path, &bytes);
	if (!err)
		err = gcdump_parse(buffer_span(&bytes), plain_names, &side->retention.dump,
				   &side->origin);
	return error_wrap(err, "%s", title_of(path));
}

static struct error *load_baseline(const char *path, bool plain_names, struct side *old)
{
	side_deinit(old);
	TRY(error_wrap(load(path, plain_names, old), "--baseline"));
	return retention_analyse(&old->retention, &(struct retention_options){ 0 });
}

// One graph is in memory at a time. Names are matched, so if either dump lacks the full ones,
// both go without.
static struct error *load_both(const struct heap_request *request, struct side *now,
			       struct side *old)
{
	TRY(load_baseline(request->baseline_path, false, old));
	bool had_full_names = old->retention.dump.has_full_names;
	if (!had_full_names && old->retention.dump.by_braid) // It has numbered its namesakes.
		TRY(load_baseline(request->baseline_path, true, old));
	TRY(load(request->input->path, !had_full_names, now));
	if (!had_full_names || now->retention.dump.has_full_names)
		return NULL;
	if (is_standard_input(request->input->path))
		return error_usage("to compare these two, give the newer dump as a file");
	side_deinit(now);
	TRY(load_baseline(request->baseline_path, true, old));
	return load(request->input->path, true, now);
}

static struct error *check_options(const struct heap_request *request)
{
	const struct report_options *options = request->options;
	const struct profile_filter *filter = &options->filter;
	const struct trace_input *input = request->input;
	const struct {
		bool given;
		const char *name;
	} for_traces[] = {
		{ options->by, "--by" },
		{ options->method, "--method" },
		{ filter->tids.count, "--tid" },
		{ filter->from_ns, "--from" },
		{ filter->to_ns, "--to" },
		{ filter->pids.count, "-p" },
		{ filter->process_name, "-n" },
		{ input->symbols, "--symbols" },
		{ input->gc_schema_path, "--gc-schema" },
		{ input->replay_options.identity_path, "--identity" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(for_traces); i++)
		if (for_traces[i].given)
			return error_usage("%s is for a trace, and %s is a heap dump",
					   for_traces[i].name, title_of(input->path));
	if (request->baseline_path && is_standard_input(request->baseline_path))
		return error_usage("the baseline of a heap dump must be a file");
	return NULL;
}

static void warn_of_gaps(const char *path, const struct side *side)
{
	if (side->retention.missing_count)
		log_warning(
			"%s lacks at least %s, so its sizes are too small; dotnet-gcdump stops at "
			"ten million, and can lose some",
			title_of(path), text_counted(side->retention.missing_count, "object").text);
	if (side->origin.sampled)
		log_warning("%s is a sample of the heap, and its figures are of that sample",
			    title_of(path));
}

static struct error *present(const struct heap_request *request, const struct side *now,
			     struct output *page)
{
	struct heap_report report = {
		.title = title_of(request->input->path),
		.baseline_title = request->baseline_path,
		.retention = &now->retention,
		.origin = &now->origin,
		.type = request->type,
		.top = request->options->top,
	};
	if (request->json)
		heap_report_print_json(&report, stdout);
	else if (!page)
		heap_report_print_text(&report, stdout);
	if (!page)
		return NULL;
	TRY(heap_report_write_page(&report, page));
	if (strcmp(request->html_path, "-") != 0)
		log_info("wrote %s (%s)", request->html_path, text_size(output_size(page)).text);
	return NULL;
}

struct error *report_heap(const struct heap_request *request)
{
	TRY(check_options(request));
	const char *inputs[] = { request->input->path, request->baseline_path };
	struct output_options kept = { inputs, .input_count = request->baseline_path ? 2 : 1 };
	scoped_output struct output *page = NULL;
	if (request->html_path)
		TRY(output_open(request->html_path, &kept, &page));

	scoped(side_deinit) struct side now = { 0 }, old = { 0 };
	TRY(request->baseline_path ? load_both(request, &now, &old)
				   : load(request->input->path, false, &now));
	struct retention_options options = {
		.baseline = request->baseline_path ? &old.retention : NULL,
		.type = request->type,
		.by_retained = request->options->by_total,
	};
	TRY(retention_analyse(&now.retention, &options));
	warn_of_gaps(request->input->path, &now);
	if (request->baseline_path)
		warn_of_gaps(request->baseline_path, &old);
	return present(request, &now, page);
}
