#include "collector/diagnostics/ipc_message.h"

#include <inttypes.h>

#include "nettrace/base/utf.h"

#define FORMAT_NETTRACE 1

enum wire_session_type {
	WIRE_STREAM,
	WIRE_USER_EVENTS
};

static const char message_magic[14] = "DOTNET_IPC_V1";
static const char advertisement_magic[8] = "ADVR_V1";

void runtime_info_deinit(struct runtime_info *info)
{
	free_all(info->command_line, info->architecture, info->entry_assembly, info->version);
	*info = (struct runtime_info){ 0 };
}

void ipc_put_string(struct buffer *out, const char *utf8)
{
	scoped_buffer struct buffer units = { 0 };
	if (utf8) {
		utf8_to_utf16(&units, span_of(utf8));
		buffer_le16(&units, 0);
	}
	out->failed |= units.failed;
	buffer_le32(out, (uint32_t)(units.size / 2));
	buffer_append(out, units.data, units.size);
}

void ipc_put_message(struct buffer *out, uint16_t command, struct span payload)
{
	buffer_append(out, message_magic, sizeof(message_magic));
	buffer_le16(out, (uint16_t)(IPC_HEADER_SIZE + payload.size));
	buffer_u8(out, (uint8_t)(command >> 8));
	buffer_u8(out, (uint8_t)command);
	buffer_le16(out, 0);
	buffer_append(out, payload.data, payload.size);
}

static void put_ids(struct buffer *out, const uint32_t *ids, size_t count)
{
	buffer_le32(out, (uint32_t)count);
	for (size_t i = 0; i < count; i++)
		buffer_le32(out, ids[i]);
}

static void put_route(struct buffer *out, const struct tracepoint_route *route)
{
	ipc_put_string(out, route->name);
	buffer_le32(out, (uint32_t)route->set_count);
	for (size_t i = 0; i < route->set_count; i++) {
		ipc_put_string(out, route->sets[i].name);
		put_ids(out, route->sets[i].ids, route->sets[i].id_count);
	}
}

static void put_providers(struct buffer *out, unsigned version,
			  const struct session_options *options)
{
	buffer_le32(out, (uint32_t)options->providers->count);
	for (size_t i = 0; i < options->providers->count; i++) {
		const struct provider *provider = &options->providers->items[i];
		buffer_le64(out, provider->keywords);
		buffer_le32(out, provider->level);
		ipc_put_string(out, provider->name);
		ipc_put_string(out, provider->arguments ?: "");
		if (version < COLLECT_WITH_FILTERS)
			continue;
		buffer_u8(out, provider->allow_listed);
		put_ids(out, provider->ids.items, provider->ids.count);
		if (options->routes)
			put_route(out, &options->routes[i]);
	}
}

void ipc_put_collect(struct buffer *out, unsigned version, const struct session_options *options)
{
	if (options->routes) {
		buffer_le32(out, WIRE_USER_EVENTS);
		buffer_le64(out, options->rundown_keywords);
		put_providers(out, version, options);
		return;
	}
	if (version >= COLLECT_WITH_FILTERS)
		buffer_le32(out, WIRE_STREAM);
	buffer_le32(out, options->buffer_mb);
	buffer_le32(out, FORMAT_NETTRACE);
	if (version >= 4)
		buffer_le64(out, options->rundown_keywords);
	else
		buffer_u8(out, options->rundown_keywords != 0);
	if (version >= 3)
		buffer_u8(out, options->stacks);
	put_providers(out, version, options);
	if (version >= COLLECT_WITH_BLOCKING)
		buffer_le32(out, options->block_when_full);
}

char *ipc_take_string(struct cursor *cursor)
{
	size_t units = cursor_le32(cursor);
	scoped_buffer struct buffer text = { 0 };
	utf16_to_utf8(&text, cursor_span(cursor, units * 2));
	return must_strdup(buffer_text(&text));
}

static bool take_magic(struct cursor *cursor, const char *magic, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	return bytes && memcmp(bytes, magic, size) == 0;
}

struct error *ipc_parse_header(struct span header, bool *refused, size_t *payload_size)
{
	struct cursor cursor = cursor_of(header.data, header.size);
	bool known = take_magic(&cursor, message_magic, sizeof(message_magic));
	size_t size = cursor_le16(&cursor);
	unsigned command = (unsigned)cursor_u8(&cursor) << 8;
	command |= cursor_u8(&cursor);
	if (!known || cursor.failed)
		return error_new("the answer is not in the .NET diagnostics protocol");
	if (size < IPC_HEADER_SIZE)
		return error_new("the answer claims a size of %zu bytes", size);
	if (command != IPC_REPLY_OK && command != IPC_REPLY_ERROR)
		return error_new("the answer is of the unknown kind %#06x", command);
	*refused = command == IPC_REPLY_ERROR;
	*payload_size = size - IPC_HEADER_SIZE;
	return NULL;
}

struct error *ipc_parse_refusal(struct span payload)
{
	static const struct {
		uint32_t result;
		int code;
		const char *text;
	} known[] = {
		{ 0x80131384, IPC_BAD_ENCODING, "rejected an option as badly encoded" },
		{ 0x80131385, IPC_UNKNOWN_COMMAND, "does not know the command" },
		{ 0x80131515, IPC_REFUSED, "does not support the request" },
		{ 0x8013135b, IPC_REFUSED, "is not ready yet" },
		{ 0x80131371, IPC_REFUSED, "has not finished starting" },
		{ 0x80070057, IPC_REFUSED, "rejected an argument" },
	};
	struct cursor cursor = cursor_of(payload.data, payload.size);
	uint32_t result = cursor_le32(&cursor);
	const char *text = "refused";
	int code = IPC_REFUSED;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (known[i].result == result) {
			text = known[i].text;
			code = known[i].code;
		}
	}
	struct error *err = error_new("the runtime %s (%#010" PRIx32 ")", text, result);
	err->code = code;
	return err;
}

struct error *ipc_parse_runtime_info(struct span payload, uint16_t command,
				     struct runtime_info *out)
{
	struct cursor cursor = cursor_of(payload.data, payload.size);
	struct runtime_info info = { .local_pid = cursor_le64(&cursor) };
	cursor_copy(&cursor, info.cookie, sizeof(info.cookie));
	info.command_line = ipc_take_string(&cursor);
	free(ipc_take_string(&cursor)); // The operating system.
	info.architecture = ipc_take_string(&cursor);
	bool extended = command == IPC_PROCESS_INFO2;
	info.entry_assembly = extended ? ipc_take_string(&cursor) : must_strdup("");
	info.version = extended ? ipc_take_string(&cursor) : must_strdup("");
	if (cursor.failed) {
		runtime_info_deinit(&info);
		return error_new("the runtime's description is cut short at byte %zu",
				 cursor.offset);
	}
	info.version[strcspn(info.version, "+ ")] = '\0'; // A commit's hash may follow.
	info.major_version = (unsigned)min_u64(strtoul(info.version, NULL, 10), UINT16_MAX);
	*out = info;
	return NULL;
}

struct error *ipc_parse_advertisement(struct span bytes, uint8_t cookie[IPC_COOKIE_SIZE])
{
	struct cursor cursor = cursor_of(bytes.data, bytes.size);
	bool known = take_magic(&cursor, advertisement_magic, sizeof(advertisement_magic));
	cursor_copy(&cursor, cookie, IPC_COOKIE_SIZE);
	if (!known || bytes.size != IPC_ADVERTISEMENT_SIZE)
		return error_new("its greeting is not that of a .NET runtime");
	return NULL;
}
