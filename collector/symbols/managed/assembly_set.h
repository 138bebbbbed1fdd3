// The other assemblies that must be read to name one method of a ReadyToRun image. A composite
// image keeps all its metadata in such files. They are opened anew for each name, which costs a
// dozen system calls and saves holding hundreds of descriptors.
#pragma once

#include "collector/symbols/managed/bundle.h"
#include "collector/symbols/managed/ecma.h"
#include "collector/symbols/named_file.h"

// Set the first three members, and zero the rest.
struct assembly_set {
	const struct bundle *bundle;
	struct file_part file; // That holds the bundle.
	const struct file_use *use;
	ARRAY(struct assembly *) assemblies;
};

// The metadata of that build of the assembly, which the set keeps; or NULL. Looks in the bundle,
// beside the file, and among the files that the process has mapped.
const struct ecma *assembly_set_find(struct assembly_set *set, const char *name,
				     const uint8_t mvid[ECMA_GUID_SIZE]);
void assembly_set_deinit(struct assembly_set *set);
