// The JSON writer, text files, fields by name, and the tee.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <jansson.h>

#include "collector/base/json.h"
#include "collector/base/memory.h"
#include "collector/base/text_file.h"
#include "collector/clr/events.h"
#include "collector/record/sink.h"
#include "tests/unit/scratch_directory.h"

// Writes a random value, and returns the same as a tree.
static json_t *put_random(struct json *json, const char *key, unsigned *seed)
{
	static const char *const texts[] = { "", "plain", "q\"b\\s/", "tab\t\n", "\u00e9\u20ac" };
	const char *text = texts[rand_r(seed) % ARRAY_SIZE(texts)];
	int number = rand_r(seed), choice = rand_r(seed) % (json->depth < 4 ? 7 : 4);
	if (choice == 0)
		return json_put_number(json, key, (uint64_t)number), json_integer(number);
	if (choice == 1)
		return json_put_text(json, key, text), json_string(text);
	if (choice == 2)
		return json_put_real(json, key, number % 64 / 4.0), json_real(number % 64 / 4.0);
	if (choice == 3)
		return json_put_text(json, key, NULL), json_null();
	json_t *tree = choice == 4 ? json_array() : json_object();
	json_open(json, key, choice == 4 ? '[' : '{');
	for (int i = 0; i < number % 4; i++) {
		struct short_text name = text_format("%s%d", text, i);
		if (choice == 4)
			json_array_append_new(tree, put_random(json, NULL, seed));
		else
			json_object_set_new(tree, name.text, put_random(json, name.text, seed));
	}
	json_close(json, choice == 4 ? "]" : "}");
	return tree;
}

static void any_document_reads_back_in_each_style(void **state)
{
	for (unsigned round = 0, seed = 1; round < 3000; round++) {
		scoped_buffer struct buffer text = { 0 };
		json_t *wanted =
			put_random(&(struct json){ .out = &text, .style = round % 3 }, NULL, &seed);
		json_t *got = json_loads(buffer_text(&text), JSON_DECODE_ANY, NULL);
		if (!json_equal(wanted, got))
			fail_msg("round %u: %s", round, buffer_text(&text));
		json_decref(wanted);
		json_decref(got);
	}
}

static void a_text_file_reads_the_same_however_it_was_saved(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
	} files[] = { { "a\xc3\xa9\r\n", 5 },
		      { "\xef\xbb\xbf"
			"a\xc3\xa9\r\n",
			8 },
		      { "\xff\xfe"
			"a\0\xe9\0\r\0\n\0",
			10 } };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		FILE *file = must(fopen("file", "we"));
		fwrite(files[i].bytes, 1, files[i].size, file);
		fclose(file);
		scoped_buffer struct buffer text = { 0 };
		assert_null(text_file_read("", "file", files[i].size, &text));
		assert_string_equal(buffer_text(&text), "a\xc3\xa9\r\n");
		struct error *err = text_file_read("the ", "file", files[i].size - 1, &text);
		assert_non_null(strstr(err->message, "the file is larger than"));
		error_free(err);
	}
}

static void fields_are_found_by_name_for_either_size_of_pointer(void **state)
{
	const struct schema schema = { .kind = RECORD_CLR, .type.id = CLR_HEAP_ROOTS };
	for (uint32_t pointer_size = 4; pointer_size <= 8; pointer_size += 4) {
		scoped_buffer struct buffer payload = { 0 };
		buffer_append(&payload, "\7\0\0\0\3\0\0\0\0\0", 10);
		// The event claims three roots, and has two.
		for (uint64_t root = 1; root <= 2; root++) {
			buffer_append(&payload, &root, pointer_size);
			buffer_append(&payload, "\0\5\0\0\0", 5);
			buffer_append(&payload, &root, pointer_size);
		}
		struct record record = { .schema = &schema, .payload = buffer_span(&payload) };
		struct field_reader event = event_fields(&record, pointer_size);
		assert_int_equal(field_read(&event, "Index").integer, 7);
		uint64_t sum = 0;
		for (field_enter_array(&event, "Values"); field_next_element(&event);)
			sum += field_read(&event, "GCRootFlag").integer;
		assert_int_equal(sum, 10);
		assert_true(event.c.failed);
	}
}

struct branch {
	struct sink sink;
	unsigned written, finished;
	bool fails;
};

static struct error *note_write(struct sink *sink, const struct record *record)
{
	struct branch *branch = CONTAINER_OF(sink, struct branch, sink);
	sink->done = ++branch->written == 2;
	return branch->fails ? error_new("full") : NULL;
}

static struct error *note_finish(struct sink *sink, uint64_t end_ns)
{
	struct branch *branch = CONTAINER_OF(sink, struct branch, sink);
	branch->finished++;
	return branch->fails ? error_new("full") : NULL;
}

static void a_tee_ends_with_its_first_branch_and_finishes_all(void **state)
{
	struct branch a = { .sink = { .write = note_write, .finish = note_finish } }, b = a;
	struct tee tee;
	struct sink *sink = tee_init(&tee, (struct sink *[]){ &a.sink, &b.sink, NULL });
	assert_null(sink->write(sink, &(struct record){ 0 }));
	assert_false(sink->done);
	assert_null(sink->write(sink, &(struct record){ 0 }));
	assert_true(sink->done);
	a.fails = true;
	struct error *errors[] = { sink->write(sink, &(struct record){ 0 }), sink_finish(sink, 0) };
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		assert_non_null(errors[i]);
		error_free(errors[i]);
	}
	assert_int_equal(b.written, 2);
	assert_int_equal(b.finished, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_document_reads_back_in_each_style),
		cmocka_unit_test(a_text_file_reads_the_same_however_it_was_saved),
		cmocka_unit_test(fields_are_found_by_name_for_either_size_of_pointer),
		cmocka_unit_test(a_tee_ends_with_its_first_branch_and_finishes_all),
	};
	return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
