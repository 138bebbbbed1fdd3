// Whatever type is parsed, of either version, can be written as version 6 and parsed again.
#include "collector/record/stored.h"
#include "nettrace/metadata.h"
#include "tests/fuzz/seeds.h"

#define ROW_START 3 // Its size, and an id of one byte.

void fuzz_make_seeds(void)
{
	static const uint8_t v5[] = { 'P', 0, 0, 0, 1,	      0,	0,	    0,
				      'E', 0, 0, 0, [28] = 1, [32] = 9, [36] = 'N', [39] = 0 };
	scoped_buffer struct buffer row = { 0 };
	nettrace_append_v6_metadata(&row, 1, universal_type(UNIVERSAL_MAPPING));
	fuzz_seed(row.data + ROW_START, row.size - ROW_START);
	fuzz_seed(v5, sizeof(v5));
}

static void check(struct error *err, struct nettrace_type **type)
{
	error_free(err);
	if (err)
		return;
	scoped_free struct nettrace_type *parsed = *type, *again = NULL;
	scoped_buffer struct buffer row = { 0 };
	nettrace_append_v6_metadata(&row, 1, parsed);
	if (nettrace_parse_v6_metadata((struct span){ row.data + ROW_START, row.size - ROW_START },
				       &again) ||
	    again->id != parsed->id)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct nettrace_type *type;
	check(nettrace_parse_v5_metadata((struct span){ data, size }, &type), &type);
	check(nettrace_parse_v6_metadata((struct span){ data, size }, &type), &type);
	return 0;
}
