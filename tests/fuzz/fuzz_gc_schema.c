#include <assert.h>

#include "collector/clr/dynamic.h"
#include "collector/record/fields.h"
#include "tests/fuzz/seeds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t payload[] = { 1, 0, 1, 2, 3, 4, 5, 6, 7, 8 };
	scoped_gc_schema struct gc_schema *schema = NULL;
	struct error *err = gc_schema_parse((struct span){ data, size }, &schema);
	if (err) {
		assert(strncmp(err->message, "line ", 5) == 0);
		error_free(err);
		return 0;
	}
	struct span bytes = { payload, sizeof(payload) };
	const struct nettrace_type *type = gc_schema_find(schema, "A", bytes);
	scoped_buffer struct buffer out = { 0 };
	if (type && fields_append_json(&out, type, bytes) != FIELDS_EXACT)
		abort();
	return 0;
}

void fuzz_make_seeds(void)
{
	static const char text[] = "# A\r\nevent A 1\n\tx u32\n\ty f32\nevent B 2\n z bool8\n";
	fuzz_seed(text, sizeof(text) - 1);
}
