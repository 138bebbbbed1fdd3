#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/agent/statistics.h"
#include "collector/http/json_tree.h"
#include "collector/kubernetes/event_limit.h"
#include "collector/kubernetes/pod_cgroup.h"
#include "collector/kubernetes/pod_events.h"
#include "collector/kubernetes/pod_list.h"

#define UID "0a1b2c3d-0000-4000-8000-123456789abc"
#define UNIT "0a1b2c3d_0000_4000_8000_123456789abc"
#define HASH "00112233445566778899aabbccddeeff"
#define ID HASH HASH
#define SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UNIT ".slice"

static void cgroups_name_their_pod_and_container(void **state)
{
	static const struct {
		const char *path, *uid, *container_id;
	} cases[] = {
		{ SLICE "/cri-containerd-" ID ".scope", UID, ID },
		{ SLICE "/crio-" ID ".scope", UID, ID },
		{ SLICE "/crio-" ID ".scope/container", UID, ID },
		{ SLICE "/crio-conmon-" ID ".scope", UID, "" },
		{ "/kubepods.slice/kubepods-pod" UNIT ".slice/docker-" ID ".scope", UID, ID },
		{ "/system.slice/containerd.service/kubepods-pod" UNIT ".slice:cri-containerd:" ID,
		  UID, ID },
		{ "/kubepods/besteffort/pod" UID "/" ID, UID, ID },
		{ "/kubepods/pod" UID "/crio-" ID, UID, ID },
		{ "/kubepods/pod" HASH "/" ID, HASH, ID },
		{ "/../../pod" UID "/" ID, UID, ID },
		{ "/kubepods/pod" UID "/" ID "/pod" HASH "/" HASH, UID, ID },
		{ "/kubepods/pod" UID, UID, "" },
		{ "/system.slice/docker-" ID ".scope", "", "" },
		{ "/machine.slice/libpod-" ID ".scope", "", "" },
		{ "/pod", "", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pod_place place;
		if (pod_place_parse(cases[i].path, &place) != (*cases[i].uid != 0) ||
		    strcmp(place.uid, cases[i].uid) != 0 ||
		    strcmp(place.container_id, cases[i].container_id) != 0)
			fail_msg("%s: got '%s' and '%s'", cases[i].path, place.uid,
				 place.container_id);
	}
}

static void a_static_pod_is_found_by_its_mirror_until_a_listing_lacks_it(void **state)
{
	scoped_json json_t *mirror =
		json_pack("{s{ss ss s{ss}}}", "metadata", "name", "etcd", "uid", UID, "annotations",
			  "kubernetes.io/config.mirror", HASH);
	struct pods *pods = pods_create();
	scoped_pod struct pod *pod = NULL;
	pods_put(pods, mirror);
	assert_int_equal(pods_find(pods, "/kubepods/pod" HASH, &pod), POD_KNOWN);
	assert_string_equal(pod->uid, UID);
	pods_begin_listing(pods);
	pods_end_listing(pods);
	assert_int_equal(pods_find(pods, "/kubepods/pod" HASH, &pod), POD_UNKNOWN);
	pods_destroy(pods);
}

// The API server refuses such names, but nothing here relies on that.
static void names_stay_text_in_metrics_and_json(void **state)
{
	struct pod pod = { "a\\", "b\"} 1\nforged{x=\"", UID, "\xff\r",
			   "{\"k\\\"\": \"</script>\"}" };
	struct statistics *statistics = statistics_create();
	statistics_track(statistics, 1, "c\"", &pod);
	scoped_buffer struct buffer text = { 0 };
	statistics_append_metrics(statistics, &text);
	assert_non_null(strstr(buffer_text(&text),
			       "_count{namespace=\"a\\\\\",pod=\"b\\\"} 1\\nforged{x=\\\"\","
			       "container=\"\uFFFD\uFFFD\",process=\"c\\\"\"} 0\n"));
	assert_null(strstr(buffer_text(&text), "\nforged"));
	statistics_destroy(statistics);

	text.size = 0;
	struct json json = { .out = &text };
	json_open(&json, NULL, '{');
	pod_put_json(&json, &pod);
	json_close(&json, "}");
	scoped_json json_t *whole = json_loads(buffer_text(&text), 0, NULL);
	const json_t *read = json_object_get(whole, "pod");
	assert_string_equal(json_member_text(read, "name"), pod.name);
	assert_string_equal(json_member_text(json_object_get(read, "labels"), "k\""), "</script>");
}

static struct error *read_list(struct pods *pods, const char *text, size_t piece, char **version)
{
	scoped(pod_list_deinit) struct pod_list list = { .pods = pods };
	for (size_t at = 0, size = strlen(text); at < size; at += piece)
		pod_list_add(&list, (struct span){ (const uint8_t *)text + at,
						   min_u64(piece, size - at) });
	return pod_list_finish(&list, version);
}

static void a_list_is_read_in_pieces_of_any_size(void **state)
{
	static const char text[] =
		"{\"kind\":\"[{\",\"items\": [ {\"metadata\":{\"uid\":\"" UID "\",\"name\":"
		"\"}]\\\"\\\\\"},\"a\":[[{}]]} ,\n{\"metadata\":{\"uid\":\"" HASH "\"}}],"
		"\"metadata\":{\"resourceVersion\":\"7\"}}\n";
	for (size_t piece = 1; piece < sizeof(text); piece++) {
		struct pods *pods = pods_create();
		scoped_free char *version = NULL;
		scoped_pod struct pod *first = NULL;
		scoped_pod struct pod *second = NULL;
		assert_null(read_list(pods, text, piece, &version));
		assert_string_equal(version, "7");
		assert_int_equal(pods_find(pods, "/kubepods/pod" UID, &first), POD_KNOWN);
		assert_int_equal(pods_find(pods, "/kubepods/pod" HASH, &second), POD_KNOWN);
		assert_string_equal(first->name, "}]\"\\");
		pods_destroy(pods);
	}
}

static void a_cut_or_damaged_list_is_refused(void **state)
{
	static const char *const cases[] = {
		"",
		"<html>",
		"{\"items\":[]}",
		"{\"metadata\":{\"resourceVersion\":\"7\"},\"items\":[{}",
		"{\"metadata\":{\"resourceVersion\":\"7\"},\"items\":[{x}]}",
		"{\"metadata\":{\"resourceVersion\":\"7\"},\"items\":[]}}",
	};
	struct pods *pods = pods_create();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *version = NULL;
		struct error *err = read_list(pods, cases[i], 5, &version);
		if (!err)
			fail_msg("%s was taken", cases[i]);
		error_free(err);
	}
	pods_destroy(pods);
}

static unsigned admitted(struct event_limit *limit, const char *uid, uint64_t second)
{
	unsigned count = 0;
	while (event_limit_admit(limit, uid, (1000 + second) * NS_PER_S))
		count++;
	return count;
}

static void a_noisy_pod_leaves_room_for_others_within_the_nodes_limit(void **state)
{
	struct event_limit limit = { 0 };
	assert_int_equal(admitted(&limit, "a", 0), 10);
	assert_int_equal(admitted(&limit, "a", 59), 0);
	assert_int_equal(admitted(&limit, "a", 60), 1);
	unsigned others = 0;
	for (unsigned i = 0; i < 100; i++)
		others += admitted(&limit, text_format("%u", i).text, 60);
	assert_int_equal(others, 50 - 11 + 6);
	assert_int_equal(admitted(&limit, "b", 69), 0);
	assert_int_equal(admitted(&limit, "b", 70), 1);
	assert_int_equal(admitted(&limit, "a", 3600), 10);
	assert_int_equal(limit.pods.count, 1);
	event_limit_deinit(&limit);
}

static void an_event_fits_the_api_whatever_its_names_and_sentence(void **state)
{
	char name[254] = "";
	memset(name, 'a', 253);
	name[199] = '-';
	scoped_buffer struct buffer message = { 0 };
	buffer_puts(&message, "\x1b\xff\"");
	for (int i = 0; i < 1000; i++)
		buffer_puts(&message, "é");
	struct pod pod = { "shop", name, UID, "app", "{}" };
	struct pod_event event = { &pod, "RuleFired", buffer_text(&message), true, 0 };
	scoped_buffer struct buffer text = { 0 };
	pod_event_put_json(&(struct json){ .out = &text }, &event, HASH, "node");
	scoped_json json_t *read = json_loads(buffer_text(&text), 0, NULL);
	const char *said = json_member_text(read, "message");
	assert_int_equal(strlen(said), POD_EVENT_MAX_MESSAGE_SIZE - 1);
	assert_memory_equal(said, "\\x1b\uFFFD\"é", 10);
	assert_string_equal(said + strlen(said) - 5, "é...");
	const char *chosen = json_member_text(json_object_get(read, "metadata"), "name");
	assert_true(strlen(chosen) <= 253 && !strstr(chosen, "-."));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroups_name_their_pod_and_container),
		cmocka_unit_test(a_static_pod_is_found_by_its_mirror_until_a_listing_lacks_it),
		cmocka_unit_test(names_stay_text_in_metrics_and_json),
		cmocka_unit_test(a_list_is_read_in_pieces_of_any_size),
		cmocka_unit_test(a_cut_or_damaged_list_is_refused),
		cmocka_unit_test(a_noisy_pod_leaves_room_for_others_within_the_nodes_limit),
		cmocka_unit_test(an_event_fits_the_api_whatever_its_names_and_sentence),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
