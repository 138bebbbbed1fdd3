// The running kernel's type information, cut down to what one BPF object refers to. libbpf
// searches all of the kernel's types anew for each structure, which takes longer than verifying.
#pragma once

#include "bpf/kernel_events.h"
#include "nettrace/base/error.h"

struct btf;
struct bpf_object;

// A file in memory, for `btf_custom_path`. libbpf takes the path when it opens an object, and
// reads the file when it loads it.
struct type_excerpt {
	int fd;
	char path[32];
};

struct error *kernel_types_read(struct btf **out);
// For in_interrupt() in arch_registers.h. Each architecture has its own, under arch/.
struct preempt_count_place kernel_find_preempt_count(const struct btf *types);

struct error *type_excerpt_init(struct type_excerpt *excerpt);
void type_excerpt_deinit(struct type_excerpt *excerpt);
// Writes those of the kernel's types that `object` names.
struct error *type_excerpt_fill(struct type_excerpt *excerpt, const struct btf *kernel,
				const struct bpf_object *object);
