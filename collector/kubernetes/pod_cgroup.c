#include "collector/kubernetes/pod_cgroup.h"

#include <string.h>

#define HEX "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64

static bool ends_name(char c)
{
	return !c || c == '/' || c == '.';
}

// "/pod<uid>" under cgroupfs; "-pod<uid>.slice" under systemd, which turns dashes into underscores.
// Returns what follows the uid, or NULL.
static const char *read_uid(const char *at, struct pod_place *place)
{
	if ((*at != '/' && *at != '-') || strncmp(at + 1, "pod", 3) != 0)
		return NULL;
	at += 4;
	size_t length = strspn(at, HEX "-_");
	if ((length != 32 && length != 36) || !ends_name(at[length]))
		return NULL;
	for (size_t i = 0; i < length; i++)
		place->uid[i] = (char)(at[i] == '_' ? '-' : at[i]);
	return at + length;
}

// "/ID", "/crio-ID", "/cri-containerd-ID.scope", or ":cri-containerd:ID" on the pod's own name.
static void read_container(const char *at, struct pod_place *place)
{
	static const char *const prefixes[] = { "/",	    "/cri-containerd-", "/crio-",
						"/docker-", ":cri-containerd:", ":crio:" };
	at += strcspn(at, "/:");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(at, prefixes[i], strlen(prefixes[i])) != 0)
			continue;
		const char *id = at + strlen(prefixes[i]);
		if (strspn(id, HEX) == CONTAINER_ID_LENGTH && ends_name(id[CONTAINER_ID_LENGTH]))
			memcpy(place->container_id, id, CONTAINER_ID_LENGTH);
	}
}

// The outermost pod counts: a tenant may name the cgroups below its own as it likes. "kubepods"
// is not required, since a reader in a cgroup namespace sees only "/../../pod<uid>/ID".
bool pod_place_parse(const char *cgroup_path, struct pod_place *place)
{
	*place = (struct pod_place){ 0 };
	for (const char *at = cgroup_path; *at; at++) {
		const char *rest = read_uid(at, place);
		if (rest) {
			read_container(rest, place);
			return true;
		}
	}
	return false;
}
