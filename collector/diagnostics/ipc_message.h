// The bytes of the diagnostics IPC protocol: encoders for commands, parsers for replies. No I/O.
#pragma once

#include "collector/diagnostics/buffer_budget.h"
#include "collector/record/config.h"
#include "nettrace/base/error.h"

#define IPC_HEADER_SIZE 20
#define IPC_MAX_PAYLOAD (UINT16_MAX - IPC_HEADER_SIZE)
#define IPC_ADVERTISEMENT_SIZE 34
#define IPC_COOKIE_SIZE 16

// The command set in the high byte, the command in the low one.
enum ipc_command {
	IPC_STOP_TRACING = 0x0201,
	IPC_COLLECT_TRACING = 0x0202, // CollectTracing<n> is this plus n - 1.
	IPC_PROCESS_INFO = 0x0400,
	IPC_RESUME_RUNTIME = 0x0401,
	IPC_PROCESS_INFO2 = 0x0404,
	IPC_REPLY_OK = 0xff00,
	IPC_REPLY_ERROR = 0xffff,
};

// What an error's `code` is when the runtime refused a command.
#define IPC_UNKNOWN_COMMAND ENOSYS
#define IPC_BAD_ENCODING EBADMSG
#define IPC_REFUSED EREMOTEIO // For any other reason.

#define COLLECT_OLDEST 2
#define COLLECT_WITH_FILTERS 5 // Also the first with user_events.
#define COLLECT_WITH_BLOCKING 6

#define RUNDOWN_NAMES UINT64_C(0x18) // Modules and methods.

// Where a provider's events go in a user_events session.
struct tracepoint_route {
	const char *name; // NULL takes only what the sets name.
	struct tracepoint_set {
		const char *name;
		const uint32_t *ids;
		size_t id_count;
	} sets[2];
	size_t set_count;
};

// What a command cannot express is left out: `stacks` before 3, the choice among rundown keywords
// before 4, and the providers' id filters before 5.
struct session_options {
	const struct provider_list *providers;
	enum buffer_use use;
	uint32_t buffer_mb; // ipc_start_session may grant less; with 0 it chooses.
	uint64_t rundown_keywords; // The rundown comes when the session is stopped; 0 for none.
	bool stacks;
	bool block_when_full;
	// Makes it a user_events session: one for each provider, and the user_events_data file.
	const struct tracepoint_route *routes;
	int user_events_fd;
};

// Strings are never NULL, and empty where an older or a starting runtime does not say.
struct runtime_info {
	uint64_t local_pid;
	uint8_t cookie[IPC_COOKIE_SIZE];
	char *command_line, *architecture, *entry_assembly, *version;
	unsigned major_version; // 0 if unknown.
};

void runtime_info_deinit(struct runtime_info *info);

void ipc_put_string(struct buffer *out, const char *utf8); // NULL is the null string.
// Appends a header and the payload, which must not exceed IPC_MAX_PAYLOAD.
void ipc_put_message(struct buffer *out, uint16_t command, struct span payload);
// Appends the payload of CollectTracing<version>, for a version from 2 to 6.
void ipc_put_collect(struct buffer *out, unsigned version, const struct session_options *options);

// A counted UTF-16 string as UTF-8, to be freed with free(); "" if the cursor fails.
char *ipc_take_string(struct cursor *cursor);
// Reads the first IPC_HEADER_SIZE bytes of a reply.
struct error *ipc_parse_header(struct span header, bool *refused, size_t *payload_size);
// The error that the payload of a refusal stands for.
struct error *ipc_parse_refusal(struct span payload);
// The reply to IPC_PROCESS_INFO or IPC_PROCESS_INFO2.
struct error *ipc_parse_runtime_info(struct span payload, uint16_t command,
				     struct runtime_info *out);
// What a runtime sends first when it connects to a port.
struct error *ipc_parse_advertisement(struct span bytes, uint8_t cookie[IPC_COOKIE_SIZE]);
