#include "collector/diagnostics/dumps/coredump.h"

#include <elf.h>
#include <poll.h>
#include <strings.h>

#include "collector/base/clock.h"
#include "collector/base/text.h"
#include "collector/diagnostics/dumps/staging.h"
#include "collector/diagnostics/memory_use.h"

#define DEFAULT_TIMEOUT_NS (600 * NS_PER_S)
#define GREETING_TIMEOUT_NS (10 * NS_PER_S)
#define IDLE_WAIT_MS 2
// The runtime starts createdump, which runs under the target's memory limit.
#define CREATEDUMP_ROOM (64 * MIB)

// These two take the same payload. The newer one explains its failures.
#define COMMAND_DUMP 0x0101
#define COMMAND_DUMP3 0x0103

struct transfer {
	struct ipc_endpoint *endpoint;
	const struct coredump_options *options;
	struct staging *staging;
	struct output *output;
	uint64_t deadline_ns;
	struct buffer chunk;
	uint64_t size;
	struct error *failure; // Of the copying. The runtime cannot be told to stop.
};

struct error *coredump_parse_type(const char *word, enum coredump_type *type)
{
	static const char *const names[] = {
		[COREDUMP_MINI] = "mini",
		[COREDUMP_HEAP] = "heap",
		[COREDUMP_TRIAGE] = "triage",
		[COREDUMP_FULL] = "full",
	};
	for (*type = COREDUMP_MINI; *type <= COREDUMP_FULL; ++*type)
		if (strcasecmp(word, names[*type]) == 0)
			return NULL;
	return error_usage("'%s' is not mini, heap, triage or full", word);
}

static struct error *copy_chunk(struct transfer *transfer)
{
	const struct coredump_options *options = transfer->options;
	struct buffer *chunk = &transfer->chunk;
	if (options->cancel && *options->cancel)
		return error_from_errno(ECANCELED, "taking a memory dump");
	if (clock_now_ns() >= transfer->deadline_ns)
		return ipc_timed_out();
	TRY(staging_read(transfer->staging, chunk));
	transfer->size += chunk->size;
	if (options->max_bytes && transfer->size > options->max_bytes)
		return error_from_errno(EFBIG, "the dump passed %s",
					text_size(options->max_bytes).text);
	return chunk->size ? output_write(transfer->output, chunk->data, chunk->size) : NULL;
}

static void copy_what_is_there(struct transfer *transfer)
{
	while (!transfer->failure) {
		transfer->failure = copy_chunk(transfer);
		if (transfer->failure)
			staging_discard(transfer->staging);
		else if (!transfer->chunk.size)
			return;
	}
}

static void put_request(struct buffer *request, const struct transfer *transfer)
{
	scoped_buffer struct buffer template = { 0 };
	for (const char *c = staging_path(transfer->staging); *c; c++)
		buffer_printf(&template, *c == '%' ? "%%%c" : "%c", *c);
	ipc_put_string(request, buffer_text(&template));
	buffer_le32(request, transfer->options->type);
	buffer_le32(request, 0); // No logging to the target's console.
}

static struct error *receive_outcome(struct transfer *transfer, int connection)
{
	scoped_buffer struct buffer reply = { 0 };
	struct error *err =
		ipc_receive_reply(transfer->endpoint, connection, transfer->deadline_ns, &reply);
	struct cursor c = cursor_of(reply.data, reply.size);
	uint32_t result = cursor_le32(&c);
	if (!err && result)
		err = ipc_parse_refusal(buffer_span(&reply));
	scoped_free char *reason = ipc_take_string(&c);
	reason[strcspn(reason, "\n")] = '\0'; // Later lines tell how long the failure took.
	if (err && strstr(reason, "Only full dumps")) {
		error_free(err);
		return error_new("a single-file program allows only the type full");
	}
	return reason[0] ? error_wrap(err, "%s", reason) : err;
}

static struct error *run_command(struct transfer *transfer, uint16_t command)
{
	scoped_buffer struct buffer request = { 0 };
	scoped_fd int connection = -1;
	put_request(&request, transfer);
	TRY(ipc_send(transfer->endpoint, command, buffer_span(&request), transfer->deadline_ns,
		     &connection));
	struct pollfd reply = { .fd = connection, .events = POLLIN };
	while (ipc_wait_slice_ms(transfer->endpoint, transfer->deadline_ns) &&
	       poll(&reply, 1, IDLE_WAIT_MS) <= 0)
		copy_what_is_there(transfer);
	return receive_outcome(transfer, connection);
}

static struct error *run_transfer(struct transfer *transfer)
{
	struct error *err = run_command(transfer, COMMAND_DUMP3);
	if (err && err->code == IPC_UNKNOWN_COMMAND) {
		error_free(err);
		err = run_command(transfer, COMMAND_DUMP);
	}
	if (!err)
		copy_what_is_there(transfer);
	TRY(error_first(take_ptr(&transfer->failure), error_wrap(err, "writing the dump")));
	if (transfer->size < sizeof(Elf32_Ehdr))
		return error_new("the runtime reported success, but left no dump in its %s",
				 staging_path(transfer->staging));
	return NULL;
}

// A stopped target would take the command whenever it resumes, and write a dump for nobody.
static struct error *check_target(struct ipc_endpoint *endpoint, uint64_t deadline_ns)
{
	if (!endpoint->pid)
		return error_new("the target is outside our PID namespace, so its files are too");
	struct runtime_info info = { 0 };
	struct error *err = ipc_runtime_info(
		endpoint, min_u64(deadline_ns, clock_now_ns() + GREETING_TIMEOUT_NS), &info);
	runtime_info_deinit(&info);
	TRY(err);
	uint64_t room = memory_use_of(endpoint->pid).room;
	if (room < CREATEDUMP_ROOM)
		return error_new("the target has only %s of memory left, and writing a dump could "
				 "get it killed; raise its limit first",
				 text_size(room).text);
	return NULL;
}

struct error *coredump_take(struct ipc_endpoint *endpoint, const struct coredump_options *options,
			    struct output *output)
{
	struct transfer transfer = {
		.endpoint = endpoint,
		.options = options,
		.output = output,
		.deadline_ns = clock_now_ns() + (options->timeout_ns ?: DEFAULT_TIMEOUT_NS),
	};
	TRY(check_target(endpoint, transfer.deadline_ns));
	TRY(staging_create(endpoint->pid, options->staging_directory, &transfer.staging));
	struct error *err = run_transfer(&transfer);
	staging_destroy(transfer.staging);
	buffer_deinit(&transfer.chunk);
	return err;
}
