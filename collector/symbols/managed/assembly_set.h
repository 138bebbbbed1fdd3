// The other assemblies that must be read to name one method of a ReadyToRun image. A composite
// image keeps all its metadata in such files. They are opened anew for each name, which costs a
// dozen system calls and saves holding hundreds of descriptors.
#pragma once

#include "collector/symbols/managed/bundle.h"
#include "collector/symbols/managed/r2r.h"
#include "collector/symbols/named_file.h"

struct assembly_set {
	struct assembly_finder finder;
	const struct bundle *bundle;
	struct file_part file; // That holds the bundle.
	const struct file_use *use;
	ARRAY(struct assembly *) assemblies;
};

// Looks in the bundle, beside the file, and among the files that the process has mapped.
void assembly_set_init(struct assembly_set *set, const struct bundle *bundle, struct file_part file,
		       const struct file_use *use);
void assembly_set_deinit(struct assembly_set *set);
