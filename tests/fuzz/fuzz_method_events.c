// A run of method and module events: each a byte for the provider and version, an id, a size and
// a payload.
#include "collector/clr/method_events.h"
#include "tests/fuzz/seeds.h"

static void copy_code(void *context, uint64_t time_ns, const struct code_info *code)
{
	if (code->start + code->size <= code->start)
		abort();
	builtin_record(RECORD_CODE, time_ns, 1, 1, code, context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_buffer struct buffer copy = { 0 };
	struct method_events *methods = method_events_create();
	for (struct cursor input = cursor_of(data, size); cursor_left(&input);) {
		uint8_t choice = cursor_u8(&input);
		struct schema schema = { .kind = choice & 1 ? RECORD_CLR_RUNDOWN : RECORD_CLR };
		schema.type.version = choice >> 1;
		schema.type.id = cursor_u8(&input);
		struct record record = { .schema = &schema };
		record.payload = cursor_span(&input, cursor_u8(&input));
		method_events_unloaded_path(methods, &record);
		method_events_add(methods, &record, copy_code, &copy);
	}
	method_events_flush(methods, true, copy_code, &copy);
	method_events_destroy(methods);
	return 0;
}

static void add_event(struct buffer *out, uint8_t id, size_t numbers_size, const char *texts)
{
	scoped_buffer struct buffer payload = { 0 };
	while (payload.size < numbers_size)
		buffer_le32(&payload, 8);
	for (; *texts; texts++)
		buffer_le16(&payload, *texts == '|' ? 0 : (uint16_t)*texts);
	buffer_append(out, (uint8_t[]){ 3, id, (uint8_t)payload.size }, 3);
	buffer_append(out, payload.data, payload.size);
}

void fuzz_make_seeds(void)
{
	scoped_buffer struct buffer rundown = { 0 };
	add_event(&rundown, 144, 36, "Shop.Cart|Add|void  (int32)|");
	add_event(&rundown, 154, 24, "/app/Shop.dll|");
	add_event(&rundown, 156, 28, "Shop, Version=1|");
	add_event(&rundown, 146, 0, "");
	fuzz_seed(rundown.data, rundown.size);
}
