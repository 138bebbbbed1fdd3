// The episodes of one type that a report keeps, within bounds.
#pragma once

#include "collector/analysis/analysis.h"

// Of up to REPORT_MAX_POINTS episodes each has one of these; of more, the longest of every few.
struct episode_point {
	uint64_t number; // Among all of the type, from 0.
	uint64_t offset_ns, duration_ns;
	uint64_t causes_ns[CAUSE_COUNT], facts[EPISODE_FACTS];
	const char *kind; // Or its method and route. It lives as long as the list.
	uint32_t process;
	enum cause verdict;
};

// Only the longest have one of these: REPORT_MAX_DETAILS, or fewer if their lanes are large.
struct episode_detail {
	struct episode_point point;
	size_t size;
	char *sentence, *json;
	char *lanes_json; // Or NULL.
};

#define REPORT_MAX_POINTS 50000
#define REPORT_MAX_DETAILS 1000
#define REPORT_DETAILS_OF_A_ROUTE 100 // Else one slow route would have them all.

struct listed_process {
	uint32_t pid;
	char *name;
	ARRAY(char *) advice;
};

// Set `type`, and zero the rest.
struct episode_list {
	const struct episode_type *type;
	ARRAY(struct listed_process) processes;
	ARRAY(struct episode_point) points;
	ARRAY(struct episode_detail) details; // Longest first, after a trim.
	uint64_t count, total_ns;

	struct map by_serial, routes;
	size_t details_size;
	uint64_t detail_from_ns; // A shorter episode is known not to be among the longest.
	unsigned halvings; // Each doubles the episodes that share a point.
};

void episode_list_add(struct episode_list *list, const struct episode *episode);
// Kept if the process has episodes here.
void episode_list_advise(struct episode_list *list, const struct episode_process *process,
			 const char *text);
void episode_list_trim(struct episode_list *list);
void episode_list_deinit(struct episode_list *list);
