#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/agent/statistics.h"
#include "collector/http/json_tree.h"
#include "collector/kubernetes/pod_cgroup.h"
#include "collector/kubernetes/pods.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroups_name_their_pod_and_container),
		cmocka_unit_test(a_static_pod_is_found_by_its_mirror_until_a_listing_lacks_it),
		cmocka_unit_test(names_stay_text_in_metrics_and_json),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
