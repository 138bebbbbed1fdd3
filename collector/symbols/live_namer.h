// Names addresses from what this host knows: ELF and ReadyToRun files, the kernel's symbols, and
// the perf maps of other runtimes. Whatever it cannot read costs those names and nothing else.
// Pipeline thread only.
#pragma once

#include "collector/model/model.h"

struct module_store;

// The store must outlive the namer, and the namer its model.
struct namer *live_namer_create(struct module_store *modules);
void live_namer_destroy(struct namer *namer); // Accepts NULL.
