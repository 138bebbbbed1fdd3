// Finds the pod and container in a cgroup's path, as containerd, CRI-O and cri-dockerd lay it out
// under the kubelet's systemd and cgroupfs drivers.
#pragma once

#include "nettrace/base/util.h"

struct pod_place {
	char uid[37]; // With dashes; a static pod has 32 digits without.
	char container_id[65]; // Empty for what is in the pod but in no container, such as conmon.
};

// False if the path is in no pod.
bool pod_place_parse(const char *cgroup_path, struct pod_place *place);
