// The small lists in which a request's time is gathered.
#include "collector/analysis/requests/internal.h"

#define MAX_SHARES 256
#define MAX_CALLEES 64
#define MOST_BLAMED_AT_ONCE 3

void share_add(struct share_list *shares, struct share share)
{
	struct share *same = array_find(known, shares,
					known->site == share.site && known->id == share.id &&
						known->cause == share.cause);
	if (same)
		same->weight += share.weight;
	else if (share.weight && shares->count < MAX_SHARES)
		*array_add(shares) = share;
}

struct callee *callees_find_or_add(struct callees *callees, enum cause cause, const char *name)
{
	struct callee *callee =
		array_find(known, callees, known->cause == cause && strcmp(known->name, name) == 0);
	if (callee)
		return callee;
	if (callees->count >= MAX_CALLEES && strcmp(name, "[other]") != 0)
		return callees_find_or_add(callees, cause, "[other]");
	callee = array_add(callees);
	callee->name = must_strdup(name);
	callee->cause = cause;
	return callee;
}

void callees_deinit(struct callees *callees)
{
	array_deinit_freeing_member(callees, name);
}

bool stretch_extend(struct stretch *last, const struct stretch *next)
{
	if (last->when.end_ns != next->when.start_ns || last->cause != next->cause ||
	    last->site != next->site || last->other != next->other || last->samples == UINT16_MAX)
		return false;
	last->when.end_ns = next->when.end_ns;
	last->samples += next->samples;
	return true;
}

void run_add_piece(struct request *request, uint32_t index, struct stretch stretch)
{
	struct run *run = &request->runs.items[index];
	struct piece *last = run->last_piece ? &request->pieces.items[run->last_piece - 1] : NULL;
	if (!interval_length(stretch.when) ||
	    (run->last_piece && stretch_extend(&last->stretch, &stretch)))
		return;
	*array_add(&request->pieces) = (struct piece){ stretch, .previous = run->last_piece };
	run->last_piece = (uint32_t)request->pieces.count;
}

void run_add_history(struct worker *worker, struct interval when)
{
	timeline_for_each(stretch, &worker->history, when) {
		struct stretch part = *stretch;
		part.when = interval_common(part.when, when);
		// In a piece, a lock's site and thread would be read as its holder's.
		run_add_piece(worker->request, worker->run,
			      part.cause == CAUSE_LOCK
				      ? (struct stretch){ part.when, .cause = CAUSE_LOCK }
				      : part);
	}
}

static int compare_sites(const struct site *a, const struct site *b)
{
	if (!a || !b)
		return COMPARE(!a, !b);
	const __auto_type left = &a->method.stack;
	const __auto_type right = &b->method.stack;
	int order = strcmp(a->method.name, b->method.name) ?: COMPARE(left->count, right->count);
	for (size_t i = 0; !order && i < left->count; i++)
		order = COMPARE(left->items[i].address, right->items[i].address);
	return order;
}

// Threads that were blocked throughout tie, and come in a map's order, which differs by run.
ORDER(compare_weights, struct share,
      COMPARE(b->weight, a->weight) ?: COMPARE(a->id, b->id) ?: compare_sites(a->site, b->site));

void run_add_shared(struct request *request, uint32_t run, struct stretch stretch,
		    struct share_list *weights)
{
	struct interval whole = stretch.when;
	uint64_t total = 0, given = 0;
	array_for_each(share, weights)
		total += share->weight;
	array_sort(weights, compare_weights);
	for (size_t i = 0; i < weights->count && i < MOST_BLAMED_AT_ONCE; i++) {
		struct stretch part = stretch;
		given += weights->items[i].weight;
		part.when.end_ns = whole.start_ns + scaled(interval_length(whole), given, total);
		part.site = weights->items[i].site;
		part.other = (uint32_t)weights->items[i].id;
		run_add_piece(request, run, part);
		stretch.when.start_ns = part.when.end_ns;
	}
	run_add_piece(request, run, stretch);
	weights->count = 0;
}
