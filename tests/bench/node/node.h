// A large node, made of copies of a tape. Each copy has two CPUs and threads of its own, and begins
// at another point of the tape, which is played at the speed that gives the rates asked for.
#pragma once

#include "tests/bench/node/tape.h"

struct node {
	const struct tape *tape;
	unsigned cpus, processes;
	unsigned hz, switches; // A second, on each CPU.
	uint64_t start_ns;
};

struct sample_list {
	struct raw_sample *items;
	size_t count, capacity;
};

struct slot_list {
	struct taped_slot *items;
	size_t count, capacity;
};

// Each process and thread, as of the node's start.
void node_declare(const struct node *node, void (*take)(void *context, const struct record *record),
		  void *context);
// Real processes share no stacks, as their code lies at other addresses. This makes that so for
// the copies, by moving the outermost frame a few bytes.
void node_set_apart(const struct node *node, struct record *record);
// These replace the list by what happens in [from_ns, to_ns), in the order of the kernel's rings:
// by time for the CPUs that fall to one of several unwinders, and CPU by CPU for the switches.
void node_samples(const struct node *node, unsigned part, unsigned parts, uint64_t from_ns,
		  uint64_t to_ns, struct sample_list *list);
void node_slots(const struct node *node, uint64_t from_ns, uint64_t to_ns, struct slot_list *list);
