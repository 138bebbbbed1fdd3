// Turns what a request's time was charged to into its culprits.
#include "collector/analysis/requests/internal.h"
#include "collector/analysis/sched/blame.h"

#define MOST_OF_A_CAUSE 5
#define LEAST_PERCENT 1

static void copy_site(struct culprit *culprit, const struct site *site)
{
	culprit->name = must_strdup(site->method.name);
	culprit->title = must_strdup(site->method.title);
	culprit->doing = site->method.doing;
	array_for_each(frame, &site->method.stack)
		*array_add(&culprit->stack) =
			(struct culprit_frame){ frame->address, must_strdup(frame->module),
						copy_or_null(frame->name), frame->managed };
}

static void add_culprit(struct request *request, const struct share *share, uint64_t ns)
{
	struct culprit *culprit = array_add(&request->told.episode.culprits);
	*culprit = (struct culprit){ CULPRIT_METHOD, share->cause, ns,
				     .pid = request->server->process.pid };
	if (share->site)
		copy_site(culprit, share->site);
	if (share->cause == CAUSE_CPU || share->cause == CAUSE_PAGE_FAULTS) {
		culprit->doing =
			share->cause == CAUSE_CPU ? causes[CAUSE_CPU].phrase : "in page faults";
	} else if (share->cause == CAUSE_LOCK) {
		culprit->kind = CULPRIT_THREAD;
		culprit->tid = (uint32_t)share->id;
	} else if (share->cause == CAUSE_RUN_QUEUE) {
		culprit->kind = CULPRIT_PROCESS;
		culprit->pid = (uint32_t)share->id;
	} else if (share->cause == CAUSE_GC_PAUSE) {
		culprit->kind = CULPRIT_PAUSE;
		culprit->start_ns = share->id;
		culprit->name = must_strdup("");
	} else if (share->cause == CAUSE_THROTTLED) {
		const struct cgroup *cgroup =
			model_find_cgroup(request->server->tracker->model, share->id);
		*culprit = (struct culprit){ CULPRIT_CGROUP,
					     share->cause,
					     ns,
					     .cgroup_id = share->id,
					     .quota_us = cgroup ? cgroup->quota_us : 0,
					     .period_us = cgroup ? cgroup->period_us : 0 };
	} else if (share->cause == CAUSE_AWAIT && share->id) {
		culprit->doing = "awaiting a timer";
		culprit->name = culprit->name ?: must_strdup("");
	}
}

static bool is_same_method(const struct share *a, const struct share *b)
{
	return a->site && b->site && a->cause == b->cause &&
	       (a->cause != CAUSE_AWAIT || a->id == b->id) &&
	       strcmp(a->site->method.name, b->site->method.name) == 0;
}

ORDER(compare_shares, struct share, COMPARE(a->cause, b->cause) ?: COMPARE(b->weight, a->weight));

static bool is_sample_of_disk(const struct share *share)
{
	return share->cause == CAUSE_CPU && share->site->activity == WAIT_FOR_DISK;
}

// Waits for storage are often too short to get a stack. Samples in the same calls then stand in.
static void gather_methods(const struct request *request, struct share_list *methods)
{
	uint64_t stackless_ns = request->told.episode.causes_ns[CAUSE_DISK], sampled = 0;
	array_for_each(share, &request->shares) {
		stackless_ns =
			sub_or_zero(stackless_ns, share->cause == CAUSE_DISK ? share->weight : 0);
		sampled += is_sample_of_disk(share) ? share->weight : 0;
	}
	array_for_each(share, &request->shares) {
		*array_add(methods) = *share;
		if (is_sample_of_disk(share))
			*array_add(methods) =
				(struct share){ CAUSE_DISK, share->site, 0,
						scaled(stackless_ns, share->weight, sampled) };
	}
	array_sort(methods, compare_shares);
	array_for_each(share, methods) {
		struct share *first = array_find(earlier, methods, is_same_method(earlier, share));
		if (first && first != share) {
			first->weight += share->weight;
			share->weight = 0;
		}
	}
	array_sort(methods, compare_shares);
}

static void add_shares(struct request *request)
{
	const struct episode *episode = &request->told.episode;
	struct share_list *methods = &request->server->tracker->weights;
	uint64_t totals[CAUSE_COUNT] = { 0 };
	unsigned counts[CAUSE_COUNT] = { 0 };
	gather_methods(request, methods);
	array_for_each(share, methods)
		totals[share->cause] += share->weight;
	array_for_each(share, methods) {
		enum cause cause = share->cause;
		// Stacks are a sample of these.
		uint64_t ns =
			cause == CAUSE_CPU || cause == CAUSE_DISK
				? scaled(episode->causes_ns[cause], share->weight, totals[cause])
				: share->weight;
		// Each of many neighbours may be small, and all of them one rival.
		if (ns && (cause == CAUSE_RUN_QUEUE ||
			   (percent_of(ns, episode->duration_ns) >= LEAST_PERCENT &&
			    counts[cause]++ < MOST_OF_A_CAUSE)))
			add_culprit(request, share, ns);
	}
	methods->count = 0;
}

void request_name_culprits(struct request *request)
{
	struct episode *episode = &request->told.episode;
	if (request->shares.count)
		add_shares(request);
	array_for_each(callee, &request->callees) {
		struct culprit *culprit = array_add(&episode->culprits);
		*culprit = (struct culprit){ CULPRIT_CALL, callee->cause, callee->ns,
					     must_strdup(callee->name), .count = callee->count };
		memcpy(culprit->phases_ns, callee->phases_ns, sizeof(culprit->phases_ns));
	}
	blame_name_culprits(episode, request->server->tracker->model);
}

void request_name_pauses(struct request *request)
{
	const __auto_type pauses = &request->server->pauses;
	array_for_each(culprit, &request->told.episode.culprits) {
		size_t at = culprit->kind == CULPRIT_PAUSE
				    ? timeline_find(pauses, culprit->start_ns)
				    : pauses->count;
		if (at == pauses->count || pauses->items[at].when.start_ns != culprit->start_ns ||
		    !pauses->items[at].sentence)
			continue;
		free(culprit->name);
		culprit->name = must_strdup(pauses->items[at].sentence);
	}
}
