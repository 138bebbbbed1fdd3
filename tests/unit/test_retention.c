#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include "collector/analysis/heap/retention/dump_file.h"
#include "collector/analysis/heap/retention/explain.h"
#include "collector/analysis/heap/retention/type_names.h"
#include "collector/analysis/heap/static_owners.h"
#include "tests/unit/made_dump.h"

#include <cmocka.h>

#define scoped_retention scoped(retention_deinit)
#define ARRAY_OF "System.Object[]"

static struct error *parse(struct span file, struct heap_dump *dump)
{
	struct dump_origin origin = { 0 };
	struct error *err = gcdump_parse(file, false, dump, &origin);
	free(origin.process_name);
	return err;
}

static void analyse(const struct made_dump *made, const struct retention *baseline,
		    struct retention *retention)
{
	scoped_buffer struct buffer file = { 0 };
	made_dump_write(made, &file);
	assert_null(parse(buffer_span(&file), &retention->dump));
	assert_null(
		retention_analyse(retention, &(struct retention_options){ .baseline = baseline }));
}

static const struct dump_type *type_named(const struct retention *retention, const char *name)
{
	const struct dump_type *found =
		array_find(type, &retention->dump.types, !strcmp(type->name, name));
	if (!found)
		fail_msg("no type is named %s", name);
	return found;
}

static bool *reach_without(const struct made_dump *made, uint32_t removed)
{
	bool *reached = must_new_array(bool, made->nodes.count);
	ARRAY(uint32_t) queue = { 0 };
	*array_add(&queue) = MADE_ROOT;
	for (size_t i = 0; i < queue.count; i++) {
		uint32_t node = queue.items[i];
		if (node == removed || reached[node])
			continue;
		reached[node] = true;
		array_for_each(child, &made->nodes.items[node].children)
			*array_add(&queue) = *child;
	}
	array_deinit(&queue);
	return reached;
}

// By the definition: what is no longer reached once one object of the type or another is gone.
static uint64_t naively_retained(const struct made_dump *made, uint32_t type)
{
	size_t count = made->nodes.count;
	scoped_free bool *whole = reach_without(made, DUMP_NONE),
			 *lost = must_new_array(bool, count);
	for (uint32_t node = 0; node < count; node++) {
		if (made->nodes.items[node].type != type)
			continue;
		scoped_free bool *left = reach_without(made, node);
		for (uint32_t other = 0; other < count; other++)
			lost[other] |= other == node || (whole[other] && !left[other]);
	}
	uint64_t bytes = 0;
	for (uint32_t node = 0; node < count; node++)
		bytes += lost[node] ? made->nodes.items[node].size : 0;
	return bytes;
}

// From chains to dense graphs, with loops, twin references and objects that no root reaches.
static void make_random(struct made_dump *made, unsigned seed, uint32_t count, uint32_t types)
{
	made_dump_init(made);
	uint32_t reach = 1 + rand_r(&seed) % (rand_r(&seed) % 2 ? 4 : count);
	for (uint32_t node = 1; node <= count; node++) {
		uint32_t type = types ? rand_r(&seed) % types : node;
		made_node(made, text_format("App.T%u", type).text, 24 + rand_r(&seed) % 5000);
		if (node == 1 || rand_r(&seed) % 40)
			made_edge(made, sub_or_zero(node - 1, rand_r(&seed) % reach), node);
	}
	for (uint32_t extra = rand_r(&seed) % count * (rand_r(&seed) % 5) / 2; extra; extra--) {
		uint32_t from = rand_r(&seed) % (count + 1), near = from + rand_r(&seed) % 16;
		made_edge(made, from,
			  1 + (rand_r(&seed) % 2 ? near : (uint32_t)rand_r(&seed)) % count);
	}
	// The numbers of nodes and the order of references must not matter.
	array_for_each(node, &made->nodes)
		for (size_t i = 1; i < node->children.count; i++) {
			uint32_t *other = &node->children.items[rand_r(&seed) % (i + 1)],
				 kept = *other;
			*other = node->children.items[i];
			node->children.items[i] = kept;
		}
}

static void retained_sizes_are_those_of_a_naive_computation(void **state)
{
	for (unsigned seed = 1; seed <= 600; seed++) {
		scoped_made_dump struct made_dump made;
		scoped_retention struct retention retention = { 0 };
		make_random(&made, seed, 1 + seed % 150, seed % 3 ? 0 : 1 + seed % 7);
		analyse(&made, NULL, &retention);
		for (uint32_t type = 1; type < made.types.count; type++) {
			uint64_t got = type_named(&retention, made.types.items[type])->now.retained;
			uint64_t want = naively_retained(&made, type);
			if (got != want)
				fail_msg("seed %u: %s retains %" PRIu64 ", not %" PRIu64, seed,
					 made.types.items[type], got, want);
		}
		assert_int_equal(retention_group(&retention, PATH_TOP)->reached,
				 retention.now.bytes);
	}
}

static void every_object_has_a_group_when_paths_are_too_many_or_too_long(void **state)
{
	static const struct {
		uint32_t count, fan_out;
	} cases[] = { { 450000, 3 }, { 5000, 1 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_made_dump struct made_dump made;
		scoped_retention struct retention retention = { 0 };
		made_dump_init(&made);
		for (unsigned type = 1; type <= 200; type++)
			made_child(&made, (type - 1) / cases[i].fan_out,
				   text_format("App.T%u", type).text, 24);
		for (unsigned node = 201, seed = 1; node <= cases[i].count; node++) {
			*array_add(&made.nodes) =
				(struct made_node){ 1 + rand_r(&seed) % 200, 24, { 0 } };
			made_edge(&made, (node - 1) / cases[i].fan_out, node);
		}
		analyse(&made, NULL, &retention);
		uint64_t members = 0;
		array_for_each(group, &retention.paths.groups) {
			members += group->now.count;
			assert_true(group->depth <= PATH_MAX_DEPTH);
			assert_true(group->now.retained <= retention.now.bytes);
		}
		assert_int_equal(members, cases[i].count + 1);
		assert_int_equal(retention_group(&retention, PATH_TOP)->reached,
				 24 * cases[i].count);
		assert_non_null(
			array_find(group, &retention.paths.groups,
				   retention.dump.types.items[group->type].role == NODE_GAP));
	}
}

static uint32_t static_field(struct made_dump *made, const char *type, uint32_t size)
{
	uint32_t label = made_child(made, MADE_ROOT,
				    text_format("[static var f%zu]", made->nodes.count).text, 0);
	return made_child(made, label, type, size);
}

// Returns the first; the others follow it.
static uint32_t add_items(struct made_dump *made, uint32_t holder, const char *type, uint32_t count,
			  uint32_t size)
{
	uint32_t array = made_child(made, holder, text_format("%s[]", type).text, 8 * count);
	for (uint32_t i = 0; i < count; i++)
		made_child(made, array, type, size);
	return array + 1;
}

static void add_nested(struct made_dump *made, uint32_t outer, uint32_t inner)
{
	uint32_t first =
		add_items(made, static_field(made, "App.Shop", 24), "App.Outer", outer, 24);
	for (uint32_t i = 0; i < outer; i++)
		add_items(made, first + i, "App.Inner", inner, 100);
}

static void few_tenants_with_many_orders(struct made_dump *made)
{
	add_nested(made, 12, 1000);
}

static void many_carts_with_few_items(struct made_dump *made)
{
	add_nested(made, 1000, 12);
}

static void one_cache_among_many_services(struct made_dump *made)
{
	uint32_t first =
		add_items(made, static_field(made, "System.Host", 24), "System.Service", 300, 50);
	add_items(made, made_child(made, first + 7, "App.Cache", 24), "App.Page", 500, 4000);
}

static void one_large_array(struct made_dump *made)
{
	made_child(made, static_field(made, "App.Index", 24), "System.Byte[]", 1 << 24);
}

static void arrays_under_small_keys(struct made_dump *made)
{
	uint32_t first =
		add_items(made, static_field(made, "System.Map", 24), "System.Node", 500, 40);
	for (uint32_t i = 0; i < 500; i++) {
		made_child(made, first + i, "App.Key", 24);
		made_child(made, first + i, "System.Byte[]", 9000);
	}
}

static uint32_t add_subscribers(struct made_dump *made, uint32_t count)
{
	uint32_t event = made_child(made, static_field(made, "App.Bus", 24), "App.Changed", 64);
	uint32_t list = made_child(made, event, ARRAY_OF, 8 * count);
	for (uint32_t i = 0; i < count; i++)
		made_child(made, made_child(made, list, "App.Changed", 64), "App.Cart", 32);
	return list + 2; // Every second node from there on is a cart.
}

static void subscribers_with_many_items(struct made_dump *made)
{
	for (uint32_t i = 0, first = add_subscribers(made, 20); i < 20; i++)
		add_items(made, first + 2 * i, "App.Item", 1000, 100);
}

static void subscribers_that_share_a_catalog(struct made_dump *made)
{
	uint32_t first = add_subscribers(made, 5000), catalog = made_node(made, "App.Catalog", 24);
	add_items(made, catalog, "App.Product", 1000, 2000);
	for (uint32_t i = 0; i < 5000; i++)
		made_edge(made, first + 2 * i, catalog);
}

static void a_list_of_two_types(struct made_dump *made)
{
	uint32_t at = static_field(made, "App.Job", 100);
	for (int i = 1; i < 2000; i++)
		at = made_child(made, made_child(made, at, "System.Link", 24), "App.Job", 100);
}

static void nothing_large(struct made_dump *made)
{
	add_items(made, static_field(made, "App.Shop", 24), "App.Cart", 100, 24);
}

// "Type count kind", with a semicolon after each.
static void assert_suspects(const struct retention *retention, const char *want)
{
	scoped_buffer struct buffer got = { 0 };
	array_for_each(suspect, &retention->suspects)
		buffer_printf(&got, "%s %" PRIu64 " %s;",
			      retention_group_type(retention, suspect->group)->name,
			      retention_group(retention, suspect->group)->now.count,
			      suspect_kind_names[suspect->kind]);
	assert_string_equal(buffer_text(&got), want);
}

static void the_suspect_is_where_objects_pile_up(void **state)
{
	static const struct {
		void (*make)(struct made_dump *made);
		const char *suspects;
	} cases[] = {
		{ few_tenants_with_many_orders, "App.Inner 12000 static_field;" },
		{ many_carts_with_few_items, "App.Outer 1000 static_field;" },
		{ one_cache_among_many_services, "App.Page 500 static_field;" },
		{ one_large_array, "System.Byte[] 1 static_field;" },
		{ arrays_under_small_keys, "System.Byte[] 500 static_field;" },
		{ subscribers_with_many_items, "App.Cart 20 event_handler;" },
		{ subscribers_that_share_a_catalog,
		  "App.Product 1000 static_field;App.Cart 5000 event_handler;" },
		{ a_list_of_two_types, "App.Job 1999 static_field;" },
		{ nothing_large, "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_made_dump struct made_dump made;
		scoped_retention struct retention retention = { 0 };
		made_dump_init(&made);
		cases[i].make(&made);
		analyse(&made, NULL, &retention);
		assert_suspects(&retention, cases[i].suspects);
	}
}

static void a_second_holder_is_named(void **state)
{
	scoped_made_dump struct made_dump made;
	scoped_retention struct retention retention = { 0 };
	made_dump_init(&made);
	uint32_t first =
		add_items(&made, static_field(&made, "App.Shop", 24), "App.Cart", 900, 1000);
	uint32_t log =
		made_child(&made, made_child(&made, MADE_ROOT, "[local vars]", 0), "App.Log", 24);
	for (uint32_t i = 0; i < 700; i++) {
		made_edge(&made, log, first + i);
		made_edge(&made, made_child(&made, first + i, "App.Part", 24), first + i);
	}
	analyse(&made, NULL, &retention);
	assert_suspects(&retention, "App.Cart 900 static_field;");
	const struct type_shares *holders = &retention.suspects.items[0].other_holders;
	assert_int_equal(holders->count, 1);
	assert_string_equal(retention.dump.types.items[holders->items[0].type].name, "App.Log");
	assert_int_equal(holders->items[0].count, 700);
	assert_int_equal(type_named(&retention, "App.Shop")->now.retained,
			 24 + 8 * 900 + 200 * 1000);
}

static void a_value_is_retained_by_its_key_where_the_dump_tells_which(void **state)
{
	for (int by_braid = 0; by_braid < 2; by_braid++) {
		scoped_made_dump struct made_dump made;
		scoped_retention struct retention retention = { 0 };
		made_dump_init(&made);
		made.log = by_braid ? GCDUMP_LOG_BY_BRAID : NULL;
		uint32_t handles = made_child(&made, MADE_ROOT, "[Dependent Handles]", 0);
		made_edge(&made, static_field(&made, "App.Key", 24),
			  made_child(&made, handles, "App.Value", 500));
		// Its key is one that no root reaches, as a frozen object is.
		made_child(&made, made_child(&made, handles, "App.Orphan", 30), "App.Rest", 40);
		analyse(&made, NULL, &retention);
		assert_int_equal(type_named(&retention, "App.Key")->now.retained,
				 by_braid ? 524 : 24);
		assert_int_equal(type_named(&retention, "App.Orphan")->now.retained, 70);
		assert_int_equal(retention.unrooted_bytes, 0);
	}
}

static void a_baseline_shows_what_grew_and_not_what_is_large_or_has_moved(void **state)
{
	struct retention sides[2] = { 0 };
	for (int later = 0; later < 2; later++) {
		scoped_made_dump struct made_dump made;
		made_dump_init(&made);
		uint32_t shop = static_field(&made, "App.Shop", 24);
		add_items(&made, shop, "App.Product", 5000, 10000);
		add_items(&made, made_child(&made, shop, later ? "App.Left" : "App.Right", 24),
			  "App.Moved", 300, 1000);
		add_items(&made, shop, later ? "App.New" : "App.Gone", 3, 24);
		uint32_t first = add_items(&made, shop, "App.Session", 200, 24);
		for (uint32_t i = 0; i < 200; i++)
			add_items(&made, first + i, "App.Visit", later ? 15 : 5, 100);
		analyse(&made, later ? &sides[0] : NULL, &sides[later]);
	}
	assert_suspects(&sides[1], "App.Visit 3000 static_field;");
	assert_int_equal(sides[1].suspects.items[0].rank, 2000 * 100);
	assert_int_equal(GROWTH(type_named(&sides[1], "App.Gone"), count), -3);
	assert_int_equal(GROWTH(type_named(&sides[1], "App.Product"), bytes), 0);
	retention_deinit(&sides[0]);
	retention_deinit(&sides[1]);
}

static void assert_refused(struct span file, const char *cause)
{
	scoped(heap_dump_deinit) struct heap_dump dump = { 0 };
	struct error *err = parse(file, &dump);
	if (!err || !strstr(err->message, cause))
		fail_msg("%zu bytes: expected '%s', got '%s'", file.size, cause,
			 err ? err->message : "");
	error_free(err);
}

static void a_cut_file_is_called_so_at_every_length(void **state)
{
	scoped_made_dump struct made_dump made;
	scoped_buffer struct buffer file = { 0 };
	make_random(&made, 1, 40, 0);
	made_dump_write(&made, &file);
	assert_refused((struct span){ file.data, 0 }, "empty");
	for (size_t size = 1; size < file.size; size++)
		assert_refused((struct span){ file.data, size }, "cut short");
}

static void a_malformed_file_is_refused_with_the_cause(void **state)
{
	// Places are counted from the end of a text in the file.
	static const struct {
		const char *after;
		int place;
		uint32_t value;
		const char *cause;
	} cases[] = {
		{ "!Fast", 0, 0, "not a heap dump" },
		{ "Serialization.1", 0, 0, "the header cannot be read at byte 24" },
		{ "Serialization.1", 3, 5, "of version 5" },
		{ "Serialization.1", 7, 11, "a reader of version 11" },
		{ "Graphs.Mem", 0, 0x41414141, "a MemoryGraph should end" },
		{ "MemoryGraph\6", 8, 2, "the root is node 2, of 2" },
		{ "MemoryGraph\6", 12, 0x7fffffff, "2147483647 types" },
		{ "MemoryGraph\6", 16, 0x7fffffff, "the table of types" },
		{ "App.Last", 15, 0x7fffffff, "the table of nodes" },
		{ "App.Last", 23, 8, "node 1 is malformed" },
		{ "App.Last", 27, 0x7fffffff, "the nodes cannot be read" },
		{ "App.Last", 31, 0x01010009, "node 0 has the type 4, of 2" },
		{ "App.Last", 31, 0x013f0001, "more references than" },
		{ "App.Last", 31, 0x7f010001, "refers to node -1" },
		{ "App.Last", 38, 0x7fffffff, "the table of addresses" },
	};
	scoped_made_dump struct made_dump made;
	made_dump_init(&made);
	made_child(&made, MADE_ROOT, "App.Last", 24);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_buffer struct buffer file = { 0 };
		made_dump_write(&made, &file);
		size_t length = strlen(cases[i].after);
		uint8_t *text = memmem(file.data, file.size, cases[i].after, length);
		memcpy(text + length + cases[i].place, &(uint32_t){ htole32(cases[i].value) }, 4);
		assert_refused(buffer_span(&file), cases[i].cause);
	}
}

static void types_and_async_methods_are_titled_as_in_the_source(void **state)
{
	static const char *const cases[][2] = {
		{ "System.Collections.Generic.Dictionary+Entry<System.Int32,Shop.Cart>[]",
		  "System.Collections.Generic.Dictionary.Entry<int, Cart>[]" },
		{ "Shop.Orders+<>c__DisplayClass3_0", "Shop.Orders closure" },
		{ "AsyncStateMachineBox<System.Tuple<System.Int32,System.Int32>,Shop.Cart+<"
		  "PayAsync>d__4>",
		  "async Shop.Cart.PayAsync" },
		{ "AsyncStateMachineBox<System.Int32,Shop.Store+<Load>d__1<System.Int32,System."
		  "String>>",
		  "async Shop.Store.Load<int, string>" },
		{ "A.B+StateMachineBox<System.Int32,Program+<<Main>$>d__0>", "async Program.Main" },
		{ "Entry #2", "Entry #2" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_free char *title = dump_type_title(
			&(struct dump_type){ .name = (char *)cases[i][0], .module = "" });
		assert_string_equal(title, cases[i][1]);
	}
}

// Some names are common, some fields are null, and some modules cannot be read.
static void a_static_field_gets_its_own_class_or_none(void **state)
{
	enum {
		FIELDS = 400
	};
	size_t told_in_all = 0, settled = 0;
	for (unsigned round = 1, seed = 1; round <= 300; round++) {
		struct declared_fields declared = { 0 };
		uint64_t names[FIELDS], want[FIELDS], got[FIELDS];
		size_t told = 0;
		for (uint64_t i = 0, owner = 1; i < FIELDS; i++) {
			bool is_readable = round % 2 || i / 20 % 7 != 3;
			uint64_t name = rand_r(&seed) % 2 ? 100 + i : (uint64_t)rand_r(&seed) % 5;
			owner += rand_r(&seed) % 2;
			*array_add(&declared) =
				(struct declared_field){ name, is_readable ? owner : NO_OWNER };
			names[told] = name;
			want[told] = owner;
			told += rand_r(&seed) % 3 != 0;
		}
		static_owners_match(&declared, names, told, got);
		for (size_t i = 0; i < told; i++) {
			if (got[i] != NO_OWNER && got[i] != want[i])
				fail_msg("round %u: field %zu got a wrong class", round, i);
			settled += got[i] != NO_OWNER;
		}
		told_in_all += told;
		array_deinit(&declared);
	}
	assert_true(settled > told_in_all * 3 / 4); // Half have names of their own.
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(retained_sizes_are_those_of_a_naive_computation),
		cmocka_unit_test(every_object_has_a_group_when_paths_are_too_many_or_too_long),
		cmocka_unit_test(the_suspect_is_where_objects_pile_up),
		cmocka_unit_test(a_second_holder_is_named),
		cmocka_unit_test(a_value_is_retained_by_its_key_where_the_dump_tells_which),
		cmocka_unit_test(a_baseline_shows_what_grew_and_not_what_is_large_or_has_moved),
		cmocka_unit_test(a_cut_file_is_called_so_at_every_length),
		cmocka_unit_test(a_malformed_file_is_refused_with_the_cause),
		cmocka_unit_test(types_and_async_methods_are_titled_as_in_the_source),
		cmocka_unit_test(a_static_field_gets_its_own_class_or_none),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
