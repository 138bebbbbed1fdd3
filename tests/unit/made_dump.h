// A made-up .gcdump file, for the unit test and the fuzzer. It shares no code with braid's writer.
#pragma once

#include "collector/base/memory.h"

#define MADE_ROOT 0

struct made_node {
	uint32_t type, size;
	ARRAY(uint32_t) children;
};

struct made_dump {
	ARRAY(char *) types; // Those that start with "System." are of that module.
	ARRAY(struct made_node) nodes;
	const char *log; // Or NULL.
};

void made_dump_init(struct made_dump *dump); // With its root.
void made_dump_deinit(struct made_dump *dump);
#define scoped_made_dump scoped(made_dump_deinit)

uint32_t made_node(struct made_dump *dump, const char *type, uint32_t size);
void made_edge(struct made_dump *dump, uint32_t from, uint32_t to);
uint32_t made_child(struct made_dump *dump, uint32_t parent, const char *type, uint32_t size);
void made_dump_write(const struct made_dump *dump, struct buffer *file);
