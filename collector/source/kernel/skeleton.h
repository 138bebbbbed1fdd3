// Opens a BPF object in the build that suits this kernel. Both builds have the same programs, maps
// and variables, so the skeleton of one serves for the other.
#pragma once

#include <bpf/libbpf.h>

#include "collector/base/memory.h"
#include "collector/platform/kernel_version.h"

static inline struct error *kernel_skeleton_open(struct bpf_object_skeleton *skeleton,
						 const void *(*old_bytes)(size_t *size),
						 const char *types_path)
{
	struct utsname system = kernel_version_read();
	if (kernel_version_lacks_barriers(&system) ||
	    libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_task_pt_regs, NULL) == 0)
		skeleton->data = (void *)old_bytes(&skeleton->data_sz);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);
	int result = bpf_object__open_skeleton(skeleton, &options);
	return result ? error_from_errno(-result, "opening the BPF programs") : NULL;
}

// Sets `*out`, which is to be destroyed even after an error. Include both NAME.skel.h and
// NAME_5_10.skel.h.
#define KERNEL_SKELETON_OPEN(name, out, types_path)                                     \
	(name##_bpf__create_skeleton(*(out) = must_new(struct name##_bpf))              \
		 ? (free(take_ptr(out)), error_no_memory())                             \
		 : kernel_skeleton_open((*(out))->skeleton, name##_5_10_bpf__elf_bytes, \
					types_path))
