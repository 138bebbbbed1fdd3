// Finds the file behind a mapping, and makes sure that it is that file. A part of the module store.
// It returns a read-only descriptor of a regular file, or -1.
#pragma once

#include "collector/record/builtin.h"
#include "collector/symbols/module_roots.h"

#define VDSO_PATH "[vdso]"

// The mapping is known to have existed at time_ns.
int module_finder_open(struct module_roots *roots, uint32_t pid, const struct mapping_info *mapping,
		       uint64_t time_ns);
