// The file behind an output, which takes the place of an older one only when told to.
#pragma once

#include "collector/platform/output/output.h"

struct output_file {
	int fd;
	bool positioned; // A regular file, written by offset from `start` on.
	uint64_t start;
	bool in_place; // The old file itself, to be emptied before the first write.
	bool exclusive;
	char *final_path; // Where it is still to be put, or NULL.
	char *temporary_path; // Where it is meanwhile; NULL if it has no name.
};

// Call output_file_close also after a failure.
struct error *output_file_open(struct output_file *file, const char *path,
			       const struct output_options *options);
struct error *output_file_commit(struct output_file *file);
void output_file_close(struct output_file *file);
