// What a runtime, or whatever poses as one, sends over a diagnostics socket.
#include "collector/diagnostics/ipc_message.h"
#include "tests/fuzz/seeds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_of(data, size);
	uint8_t cookie[IPC_COOKIE_SIZE];
	error_free(ipc_parse_advertisement((struct span){ data, size }, cookie));

	bool refused = false;
	size_t payload_size = 0;
	struct error *err =
		ipc_parse_header(cursor_span(&input, IPC_HEADER_SIZE), &refused, &payload_size);
	struct span payload = cursor_span(&input, min_u64(payload_size, cursor_left(&input)));
	if (!err && refused)
		err = ipc_parse_refusal(payload);
	static const uint16_t commands[] = { IPC_PROCESS_INFO, IPC_PROCESS_INFO2 };
	for (size_t i = 0; !err && i < ARRAY_SIZE(commands); i++) {
		struct runtime_info info = { 0 };
		err = ipc_parse_runtime_info(payload, commands[i], &info);
		runtime_info_deinit(&info);
	}
	error_free(err);
	return 0;
}

void fuzz_make_seeds(void)
{
	static const char *const texts[] = { "dotnet Shop.dll", "Linux", "x64", "Shop",
					     "10.0.1+a" };
	static const uint8_t ids[8 + IPC_COOKIE_SIZE] = { 1 };
	scoped_buffer struct buffer payload = { 0 };
	scoped_buffer struct buffer message = { 0 };
	buffer_append(&payload, ids, sizeof(ids));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		ipc_put_string(&payload, texts[i]);
	ipc_put_message(&message, IPC_REPLY_OK, buffer_span(&payload));
	fuzz_seed(message.data, message.size);

	message.size = 0;
	ipc_put_message(&message, IPC_REPLY_ERROR, span_of("\x85\x13\x13\x80"));
	fuzz_seed(message.data, message.size);
	fuzz_seed((char[IPC_ADVERTISEMENT_SIZE]){ "ADVR_V1" }, IPC_ADVERTISEMENT_SIZE);
}
