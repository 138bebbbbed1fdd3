// Loads what a file says of processes, mappings and code into the model, whichever tool wrote it.
#pragma once

#include "collector/model/model.h"

struct file_names;

// `own` is for files of ours, in which the runtime's method events add nothing to the symbols.
struct file_names *file_names_create(bool own, bool need_code);
void file_names_destroy(struct file_names *names); // Accepts NULL. After the model.
// For the model: it supplies the names that the preview found.
struct namer *file_names_namer(struct file_names *names);

bool file_names_reads(const struct file_names *names, const struct schema *schema);
// For a first pass over the file, which gathers the names that come after their use.
void file_names_preview(struct file_names *names, const struct record *record);
void file_names_end_preview(struct file_names *names, struct model *model);
void file_names_apply(struct file_names *names, struct model *model, const struct record *record);
