// The algorithm of Lengauer and Tarjan, with path compression and without recursion. Its simpler
// variant that walks up the tree takes quadratic time on a long list whose items are in an array
// too.
//
// Nodes are numbered from 1 as a depth-first search finds them. Five arrays serve in turn for
// several things each, since they are most of the memory that a report takes.
#include "collector/analysis/heap/retention/dominators.h"

#define FLAG 0x80000000u
#define AHEAD 24 // How many references early a load from memory is started.

struct search {
	const struct heap_dump *dump;
	uint32_t count; // Of the nodes that were reached.
	uint32_t *node; // Of each number. FLAG says that it has entries in `sources`.
	uint32_t *ancestor; // The search's parent, until paths are compressed.
	uint32_t *semi; // During the search, the next reference to follow.
	union {
		uint32_t *number; // Of each node, or 0.
		uint32_t *least; // Which has the lowest `semi`, from here up to `ancestor`.
	};
	union {
		uint32_t *start; // In `sources`.
		// In turn: the first of those whose `semi` this is, the next in such a list, and
		// the dominator.
		uint32_t *link;
	};
	// For each number, the higher ones that refer to it. FLAG marks the first.
	uint32_t *sources;
	size_t source_count;
};

static uint32_t enter(struct search *s, uint32_t node, uint32_t parent)
{
	uint32_t number = s->number[node] = ++s->count;
	s->node[number] = node;
	s->ancestor[number] = parent;
	s->semi[number] = s->dump->first_edge[node];
	return number;
}

static void search_from(struct search *s, uint64_t *seen, uint32_t node, uint32_t parent)
{
	const struct heap_dump *dump = s->dump;
	if (!node_set_add(seen, node))
		return;
	for (uint32_t at = enter(s, node, parent); at != parent;) {
		uint32_t edge = s->semi[at], end = dump->first_edge[s->node[at] + 1];
		while (edge < end && !node_set_add(seen, dump->edges[edge]))
			edge++;
		s->semi[at] = edge < end ? edge + 1 : end;
		at = edge < end ? enter(s, dump->edges[edge], at) : s->ancestor[at];
	}
}

// References from lower numbers go straight into `semi`. The first pass counts the others, and
// the second lists them.
static inline void pass_over_references(struct search *s, bool listing)
{
	const struct heap_dump *dump = s->dump;
	const uint32_t *edges = dump->edges;
	size_t edge_count = dump->first_edge[dump->count];
	for (uint32_t node = 0; node < dump->count; node++) {
		uint32_t from = s->number[node];
		for (size_t at = dump->first_edge[node]; from && at < dump->first_edge[node + 1];
		     at++) {
			if (at + 3 * AHEAD < edge_count) {
				__builtin_prefetch(&s->number[edges[at + 3 * AHEAD]]);
				__builtin_prefetch(&s->start[s->number[edges[at + 2 * AHEAD]]], 1);
				if (listing)
					__builtin_prefetch(
						&s->sources[s->start[s->number[edges[at + AHEAD]]]],
						1);
			}
			uint32_t to = s->number[edges[at]];
			if (from > to && listing)
				s->sources[--s->start[to]] = from;
			else if (from > to)
				s->start[to]++;
			else if (!listing && from < s->semi[to])
				s->semi[to] = from;
		}
	}
}

static void list_sources(struct search *s)
{
	memcpy(s->semi, s->ancestor, (s->count + 1) * sizeof(*s->semi));
	pass_over_references(s, false);
	for (uint32_t number = 1; number <= s->count; number++) {
		s->node[number] |= s->start[number] ? FLAG : 0;
		s->start[number] = s->source_count += s->start[number];
	}
	s->sources = node_array(s->source_count);
	pass_over_references(s, true);
	for (uint32_t number = 1; number <= s->count; number++) {
		if (s->node[number] & FLAG)
			s->sources[s->start[number]] |= FLAG;
		s->link[number] = 0;
		s->least[number] = number;
	}
}

// The number with the lowest `semi` on the way up from `from`, among those above `limit`.
// On the way up each `ancestor` is turned round, which stands in for a stack.
static inline uint32_t least_above(struct search *s, uint32_t from, uint32_t limit)
{
	uint32_t at = from, below = 0;
	while (s->ancestor[at] > limit) {
		uint32_t up = s->ancestor[at];
		s->ancestor[at] = below;
		below = at;
		at = up;
	}
	for (uint32_t top = s->ancestor[at]; below;) {
		uint32_t next = s->ancestor[below];
		s->ancestor[below] = top;
		if (s->semi[s->least[at]] < s->semi[s->least[below]])
			s->least[below] = s->least[at];
		at = below;
		below = next;
	}
	return s->least[from];
}

static void lower_semi(struct search *s, uint32_t number)
{
	for (uint32_t source = 0; !(source & FLAG);) {
		source = s->sources[--s->source_count];
		if (s->source_count > AHEAD) {
			uint32_t coming = s->sources[s->source_count - AHEAD] & ~FLAG;
			__builtin_prefetch(&s->ancestor[coming]);
			__builtin_prefetch(&s->least[coming]);
			__builtin_prefetch(&s->semi[coming]);
		}
		uint32_t semi = s->semi[least_above(s, source & ~FLAG, number)];
		if (semi < s->semi[number])
			s->semi[number] = semi;
	}
}

static void find_dominators(struct search *s)
{
	for (uint32_t number = s->count; number; number--) {
		for (uint32_t at = s->link[number], next; at; at = next) {
			uint32_t least = least_above(s, at, number);
			next = s->link[at];
			s->link[at] = s->semi[least] < s->semi[at] ? least : number;
		}
		if (s->node[number] & FLAG)
			lower_semi(s, number);
		s->node[number] &= ~FLAG;
		uint32_t semi = s->semi[number];
		if (semi == s->ancestor[number]) {
			s->link[number] = semi;
		} else {
			s->link[number] = s->link[semi];
			s->link[semi] = number;
		}
	}
	for (uint32_t number = 2; number <= s->count; number++)
		if (s->link[number] != s->semi[number])
			s->link[number] = s->link[s->link[number]];
}

// A dominator has a lower number than all under it, so two passes lay out the tree.
static void lay_out(struct search *s, const uint64_t *seen, struct dominators *tree)
{
	uint32_t *size = s->semi, *next_place = s->semi;
	*tree = (struct dominators){ .parent = s->semi, .order = s->ancestor, .end = s->least };
	memset(size, 0, (s->count + 1) * sizeof(*size));
	for (uint32_t number = s->count; number; number--)
		size[s->link[number]] += ++size[number];
	next_place[0] = 0;
	for (uint32_t number = 1; number <= s->count; number++) {
		uint32_t place = next_place[s->link[number]];
		tree->order[place] = s->node[number];
		tree->end[place] = next_place[s->link[number]] += size[number];
		next_place[number] = place + 1;
	}
	s->node[0] = DUMP_NONE;
	for (uint32_t number = 1; number <= s->count; number++)
		tree->parent[s->node[number]] = s->node[s->link[number]];
	for (uint32_t node = 0, place = s->count; node < s->dump->count; node++) {
		if (node_set_has(seen, node))
			continue;
		tree->parent[node] = DUMP_NONE;
		tree->order[place] = node;
		tree->end[place] = place + 1;
		place++;
	}
}

void dominators_find(struct dominators *tree, const struct heap_dump *dump,
		     const struct heap_roots *roots)
{
	size_t room = dump->count + 1;
	struct search s = {
		.dump = dump,
		.node = node_array(room),
		.ancestor = node_array(room),
		.semi = node_array(room),
		.number = node_array(room),
		.start = node_array(room),
	};
	scoped_free uint64_t *seen = node_set_new(dump->count);
	search_from(&s, seen, dump->root, 0);
	array_for_each(spare, &roots->spares)
		search_from(&s, seen, spare->node, 1);
	list_sources(&s);
	find_dominators(&s);
	lay_out(&s, seen, tree);
	free_all(s.sources, s.node, s.link);
}

void dominators_deinit(struct dominators *tree)
{
	free_all(tree->parent, tree->order, tree->end);
}

uint64_t *dominators_retained(const struct dominators *tree, const struct heap_dump *dump,
			      const uint32_t *class_of, size_t class_count)
{
	uint64_t *retained = must_new_array(uint64_t, class_count), bytes_so_far = 0;
	// Where the outermost member that we are under ends, for each class; and those classes.
	scoped_free uint32_t *open_until = must_new_array(uint32_t, class_count);
	scoped_free uint32_t *open = must_new_array(uint32_t, class_count);
	size_t depth = 0;
	for (uint32_t place = 0; place < dump->count; place++) {
		uint32_t node = tree->order[place], class = class_of[node];
		if (open_until[class] <= place) {
			open_until[class] = tree->end[place];
			retained[class] -= bytes_so_far;
			open[depth++] = class;
		}
		bytes_so_far += dump->size_of[node];
		while (depth && open_until[open[depth - 1]] == place + 1)
			retained[open[--depth]] += bytes_so_far;
	}
	return retained;
}
