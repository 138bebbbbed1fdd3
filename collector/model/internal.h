// What the files of the model share, and nobody else sees.
#pragma once

#include "collector/model/model.h"

#define RESOLVE_CACHE_SIZE 4096

struct resolved {
	uint64_t owner_serial, address, time_ns;
	uint32_t layout_version;
	struct frame frame;
};

struct death {
	uint64_t time_ns, serial;
	uint32_t id;
	bool of_process;
};

struct model {
	struct namer *namer, *second_namer;
	bool naming; // A call to the namer is under way.
	uint64_t last_serial, now_ns, refreshed_ns;
	struct map processes, threads, cgroups;
	ARRAY(struct process *) kernels;

	ARRAY(struct death) deaths;
	size_t first_death;

	struct config_info config;
	uint32_t config_version;
	uint64_t version;
	struct resolved resolve_cache[RESOLVE_CACHE_SIZE];
};

struct process *process_create(struct model *model, uint32_t pid); // In no table yet.
void process_update_title(struct process *process); // After its name or command line changed.
void address_space_clear(struct model *model, struct process *process);
void address_space_inherit(struct model *model, struct process *child,
			   const struct process *parent);
void address_space_unmap(struct model *model, struct process *process, uint64_t start,
			 uint64_t end);
void address_space_apply_code(struct model *model, struct process *process,
			      const struct code_info *code);
void process_apply_detail(struct process *process, const struct detail *detail);
