#include "collector/kubernetes/pods.h"

#include <dirent.h>
#include <pthread.h>

#include "collector/base/lock.h"
#include "collector/http/json_tree.h"
#include "collector/kubernetes/pod_cgroup.h"
#include "collector/platform/cgroup/cgroup.h"

struct pods {
	pthread_mutex_t lock;
	// By the uid in the cgroup: {"namespace", "name", "uid", "labels", "opted_out",
	// "containers": {ID: NAME}}.
	json_t *known;
	json_t *listed; // The uids that the listing under way has seen.
	uint64_t version;
};

struct pods *pods_create(void)
{
	struct pods *pods = must_new(struct pods);
	pthread_mutex_init(&pods->lock, NULL);
	pods->known = must(json_object());
	pods->listed = must(json_object());
	return pods;
}

void pods_destroy(struct pods *pods)
{
	if (!pods)
		return;
	json_decref(pods->known);
	json_decref(pods->listed);
	pthread_mutex_destroy(&pods->lock);
	free(pods);
}

// A static pod's cgroup has the uid that the kubelet gave it, not that of its mirror in the API.
static const char *cgroup_uid(const json_t *metadata)
{
	const char *mirrored = json_member_text(json_object_get(metadata, "annotations"),
						"kubernetes.io/config.mirror");
	return *mirrored ? mirrored : json_member_text(metadata, "uid");
}

static json_t *container_names(const json_t *status)
{
	static const char *const lists[] = { "initContainerStatuses", "containerStatuses",
					     "ephemeralContainerStatuses" };
	json_t *names = must(json_object());
	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		const json_t *containers = json_object_get(status, lists[list]);
		for (size_t i = 0; i < json_array_size(containers); i++) {
			const json_t *container = json_array_get(containers, i);
			const char *id = strstr(json_member_text(container, "containerID"), "://");
			if (id)
				json_object_set_new(
					names, id + strlen("://"),
					json_string(json_member_text(container, "name")));
		}
	}
	return names;
}

void pods_put(struct pods *pods, const json_t *pod)
{
	const json_t *metadata = json_object_get(pod, "metadata");
	const char *uid = cgroup_uid(metadata);
	if (!*uid)
		return;
	const char *record =
		json_member_text(json_object_get(metadata, "annotations"), POD_RECORD_ANNOTATION);
	const json_t *labels = json_object_get(metadata, "labels");
	scoped_free char *labels_json =
		json_is_object(labels) ? json_dumps(labels, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
	scoped_json json_t *entry = must(json_pack(
		"{ss ss ss ss sb so}", "namespace", json_member_text(metadata, "namespace"), "name",
		json_member_text(metadata, "name"), "uid", json_member_text(metadata, "uid"),
		"labels", labels_json ?: "{}", "opted_out", strcasecmp(record, "false") == 0,
		"containers", container_names(json_object_get(pod, "status"))));

	SCOPED_LOCK(&pods->lock);
	pods->version += !json_equal(entry, json_object_get(pods->known, uid));
	json_object_set_new(pods->known, uid, take_ptr(&entry));
	json_object_set_new(pods->listed, uid, json_true());
}

void pods_remove(struct pods *pods, const json_t *pod)
{
	const char *uid = cgroup_uid(json_object_get(pod, "metadata"));
	SCOPED_LOCK(&pods->lock);
	json_object_del(pods->known, uid);
	json_object_del(pods->listed, uid);
	pods->version++;
}

void pods_begin_listing(struct pods *pods)
{
	SCOPED_LOCK(&pods->lock);
	json_object_clear(pods->listed);
}

void pods_end_listing(struct pods *pods)
{
	SCOPED_LOCK(&pods->lock);
	for (void *at = json_object_iter(pods->known), *next; at; at = next) {
		next = json_object_iter_next(pods->known, at);
		if (!json_object_get(pods->listed, json_object_iter_key(at)))
			json_object_del(pods->known, json_object_iter_key(at));
	}
	pods->version++;
}

// containers/POD_NAMESPACE_CONTAINER-ID.log links to .../NAMESPACE_POD_UID/CONTAINER/N.log.
static void read_log_link(struct pods *pods, int directory, const char *link)
{
	char target[1024] = "", namespace_name[64], name[254], uid[37], container[64], id[65];
	const char *last_dash = strrchr(link, '-');
	if (!last_dash || sscanf(last_dash, "-%64[0-9a-f].log", id) != 1 ||
	    readlinkat(directory, link, target, sizeof(target) - 1) < 0)
		return;
	const char *folder = strstr(target, "/pods/");
	if (!folder ||
	    sscanf(folder, "/pods/%63[a-z0-9-]_%253[a-z0-9.-]_%36[0-9a-f-]/%63[a-z0-9-]/",
		   namespace_name, name, uid, container) != 4)
		return;
	SCOPED_LOCK(&pods->lock);
	if (!json_object_get(pods->known, uid))
		json_object_set_new(pods->known, uid,
				    json_pack("{ss ss ss ss s{}}", "namespace", namespace_name,
					      "name", name, "uid", uid, "labels", "{}",
					      "containers"));
	json_object_set_new(json_object_get(json_object_get(pods->known, uid), "containers"), id,
			    json_string(container));
	pods->version++;
}

void pods_read_kubelet_logs(struct pods *pods, const char *log_directory)
{
	scoped_free char *path = must_format("%s/containers", log_directory);
	DIR *directory = opendir(path);
	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		read_log_link(pods, dirfd(directory), entry->d_name);
	closedir(directory);
}

uint64_t pods_version(struct pods *pods)
{
	SCOPED_LOCK(&pods->lock);
	return pods->version;
}

enum pod_lookup pods_find(struct pods *pods, const char *cgroup_path, struct pod **out)
{
	struct pod_place place;
	if (!pod_place_parse(cgroup_path, &place))
		return POD_NONE;
	SCOPED_LOCK(&pods->lock);
	const json_t *entry = json_object_get(pods->known, place.uid);
	if (!entry)
		return POD_UNKNOWN;
	const json_t *containers = json_object_get(entry, "containers");
	*out = pod_create(&(struct pod_info){
		.namespace_name = span_of(json_member_text(entry, "namespace")),
		.name = span_of(json_member_text(entry, "name")),
		.uid = span_of(json_member_text(entry, "uid")),
		.container = span_of(json_member_text(containers, place.container_id)),
		.labels_json = span_of(json_member_text(entry, "labels")),
	});
	return json_is_true(json_object_get(entry, "opted_out")) ? POD_OPTED_OUT : POD_KNOWN;
}

enum pod_lookup pods_find_process(struct pods *pods, uint32_t pid, struct pod **out)
{
	scoped_free char *path = cgroup_of_process(pid);
	return path ? pods_find(pods, path, out) : POD_UNKNOWN;
}

char *pods_kubelet_uid(struct pods *pods, const char *uid)
{
	SCOPED_LOCK(&pods->lock);
	const char *key;
	json_t *entry;
	json_object_foreach(pods->known, key, entry)
		if (strcmp(json_member_text(entry, "uid"), uid) == 0)
			return must_strdup(key);
	return must_strdup(uid);
}

void pod_put_json(struct json *json, const struct pod *pod)
{
	if (!pod)
		return json_put_raw(json, "pod", NULL);
	json_open(json, "pod", '{');
	pod_put_json_names(json, pod);
	json_put_reparsed(json, "labels", pod->labels_json);
	json_close(json, "}");
}
