// Choices for a tracepoint's fields, and a record. Whatever they are, the payload must fit the
// type.
#include "collector/record/fields.h"
#include "tests/fuzz/seeds.h"
#include "userevents/tracepoint_format.h"

// The kernel writes the frame of each line; only types, names and numbers are a program's choice.
static const char *const types[] = { "u8",
				     "s16",
				     "int",
				     "unsigned long",
				     "char",
				     "void *",
				     "struct thing",
				     "__data_loc char[]",
				     "__rel_loc u8[]",
				     "__data_loc u32[]" };

static void write_format(struct cursor *c, struct buffer *text)
{
	buffer_puts(text, "name: event\nID: 9\nformat:\n"
			  "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n");
	for (unsigned count = cursor_u8(c) % 32; count; count--) {
		unsigned choice = cursor_u8(c), length = cursor_u8(c), offset = cursor_u8(c);
		buffer_printf(text, "\tfield:%s f%u", types[choice % ARRAY_SIZE(types)], count);
		if (choice & 0x80)
			buffer_printf(text, "[%u]", length);
		buffer_printf(text, ";\toffset:%u;\tsize:%u;\tsigned:%u;\n", offset, cursor_u8(c),
			      choice >> 6 & 1);
	}
	buffer_puts(text, "\nprint fmt: \"%d\", REC->f1\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_of(data, size);
	scoped_buffer struct buffer text = { 0 };
	scoped_buffer struct buffer payload = { 0 };
	struct tracepoint_format format;
	write_format(&c, &text);
	struct error *err = tracepoint_format_parse(&format, "system", buffer_span(&text));
	text.size = 0;
	if (!err && tracepoint_format_encode(&format, cursor_span(&c, cursor_left(&c)), &payload) &&
	    fields_append_json(&text, format.type, buffer_span(&payload)) != FIELDS_EXACT)
		abort();
	error_free(err);
	tracepoint_format_deinit(&format);
	return 0;
}

void fuzz_make_seeds(void)
{
	static const uint8_t seed[] = { 3, 2, 0, 0,  4, 7, 0, 4,   4,	0x86, 4, 8,   4, 1,
					0, 0, 0, 12, 0, 2, 0, 'a', 'b', 0,    0, 'c', 0 };
	fuzz_seed(seed, sizeof(seed));
}
