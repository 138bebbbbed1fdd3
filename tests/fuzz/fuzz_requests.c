// The events of requests: in any order into the analysis, and as payloads into the redaction.
#include "collector/clr/sql.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/request_script.h"

void fuzz_make_seeds(void)
{
	static const char *const statements[] = {
		"UPDATE [a].\"b\" SET c = N'd''e', f = $g$h$g$ /* i */ WHERE j IN (1, .2) -- k"
	};
	fuzz_seed_texts(statements, ARRAY_SIZE(statements));
	for (unsigned seed = 0; seed < 8; seed++) {
		uint8_t bytes[1200];
		unsigned random = seed;
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)rand_r(&random);
		fuzz_seed(bytes, sizeof(bytes));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	scoped_buffer struct buffer out = { 0 };
	sql_append_redacted(&out, bytes);
	if (out.size > SQL_MAX_SIZE || sql_first_table(bytes).size > size)
		abort();
	for (enum request_event event = HTTP_START; event <= DIAGNOSTIC_EVENT; event++)
		request_event_redact(event, bytes, &out);
	request_script_play_soup(bytes);
	return 0;
}
