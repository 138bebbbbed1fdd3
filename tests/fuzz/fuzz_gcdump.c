// A .gcdump file: read, analysed alone and against itself, and printed.
#include "collector/analysis/heap/retention/type_names.h"
#include "collector/output/heap/heap_report.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/made_dump.h"

#define TRAILER_SIZE 12
#define LARGE 100000

// A type with a star before it has several objects, each with a large one under it.
static void add_chain(struct made_dump *made, uint32_t at, const char *const *types, int copies)
{
	for (; *types; types++) {
		uint32_t holder = at;
		if (**types != '*')
			at = made_child(made, holder, *types, **types == '[' ? 0 : 64);
		for (int i = 0; **types == '*' && i < copies; i++) {
			at = made_child(made, holder, *types + 1, 64);
			made_child(made, at, "Cart", LARGE);
		}
	}
}

void fuzz_make_seeds(void)
{
	static const char *const chains[][6] = {
		{ "[static var A.<Bus>k__BackingField]", "System.Action", OBJECT_ARRAY,
		  "*System.Action" },
		{ "[strong Handles]", OBJECT_ARRAY, "*" SCHEDULED_TIMER },
		{ "[finalizer Handles]", "*Entry (Bytes > 1K)", "UNDEFINED" },
		{ "[local vars]", "Plugin", LOADER_ALLOCATOR, OBJECT_ARRAY,
		  "*A+[]c__DisplayClass1" },
		{ "[Dependent Handles]", "*AsyncStateMachineBox<B,A+<Run>d__1<C<,>>>" },
		{ "[static var s_taskCompletionSentinel]", "System.Object" },
	};
	const char *const logs[] = { NULL, GCDUMP_LOG_BY_BRAID,
				     GCDUMP_LOG_BY_BRAID GCDUMP_LOG_FULL_NAMES "4 Shop+Cart\n" };
	for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
		scoped_made_dump struct made_dump made;
		scoped_buffer struct buffer file = { 0 };
		made_dump_init(&made);
		made.log = logs[i];
		for (size_t chain = 0; chain < ARRAY_SIZE(chains); chain++)
			add_chain(&made, MADE_ROOT, chains[chain], 4);
		for (uint32_t node = 5; node < made.nodes.count; node += 7)
			made_edge(&made, node, node * node % made.nodes.count);
		made_dump_write(&made, &file);
		fuzz_seed(file.data, file.size);
	}
}

static bool analyse(struct span file, const struct retention_options *options,
		    struct retention *retention)
{
	static FILE *nowhere;
	nowhere = nowhere ?: fopen("/dev/null", "we");
	struct dump_origin origin = { 0 };
	struct error *err = gcdump_parse(file, options->by_retained, &retention->dump, &origin);
	err = err ?: retention_analyse(retention, options);
	if (!err) {
		if (retention_group(retention, PATH_TOP)->reached != retention->now.bytes)
			abort();
		array_for_each(type, &retention->dump.types)
			if (type->now.retained < type->now.bytes ||
			    type->now.retained > retention->now.bytes)
				abort();
		struct heap_report report = { "new", "old", retention, &origin, options->type, 0 };
		heap_report_print_text(&report, nowhere);
		heap_report_print_json(&report, nowhere);
	}
	free(origin.process_name);
	bool analysed = !err;
	error_free(err);
	return analysed;
}

static bool analyse_in_all_ways(struct span file)
{
	scoped(retention_deinit) struct retention alone = { 0 }, compared = { 0 }, of_type = { 0 };
	if (!analyse(file, &(struct retention_options){ 0 }, &alone))
		return false;
	analyse(file, &(struct retention_options){ .baseline = &alone, .by_retained = true },
		&compared);
	analyse(file, &(struct retention_options){ .type = "t" }, &of_type);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (analyse_in_all_ways((struct span){ data, size }) || size < TRAILER_SIZE)
		return 0;
	// Else hardly any input of a new length would get past the check of the file's end.
	scoped_buffer struct buffer mended = { 0 };
	uint32_t table = size - TRAILER_SIZE;
	buffer_append(&mended, data, table);
	buffer_le32(&mended, 0);
	buffer_le32(&mended, table);
	buffer_le32(&mended, table + 4);
	analyse_in_all_ways(must_be_whole(&mended));
	return 0;
}
