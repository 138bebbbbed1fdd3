#include "collector/analysis/memory/trend.h"

#define MAX_POINTS 256
// The last moments may be the top of a wave, so the floor is taken before them.
#define END_PERCENT 90
#define LATE_PERCENT 60
#define LEAST_LATE_PART 8 // Steady growth has a third of its rise between those two.
#define LARGEST_STEP_PERCENT 60

// Of each two points it keeps the lower, and so the floor.
static void thin(struct trend *trend)
{
	struct trend_point *points = trend->points.items;
	size_t kept = 1;
	for (size_t i = 1; i + 1 < trend->points.count; i += 2)
		points[kept++] = points[i + (points[i + 1].bytes < points[i].bytes)];
	trend->points.count = kept;
	trend->least_gap_ns = sub_or_zero(points[kept - 1].time_ns, points[0].time_ns) / kept;
}

void trend_add(struct trend *trend, uint64_t time_ns, uint64_t bytes)
{
	if (trend->points.count == MAX_POINTS)
		thin(trend);
	size_t count = trend->points.count;
	struct trend_point *points = trend->points.items;
	if (count > 1 && time_ns < points[count - 1].time_ns + trend->least_gap_ns)
		points[count - 1].bytes = min_u64(points[count - 1].bytes, bytes);
	else
		*array_add(&trend->points) = (struct trend_point){ time_ns, bytes };
}

struct trend_verdict trend_judge(const struct trend *trend, uint64_t end_ns)
{
	if (!trend->points.count)
		return (struct trend_verdict){ 0 };
	const struct trend_point *points = trend->points.items;
	uint64_t hundredth_ns = sub_or_zero(end_ns, points[0].time_ns) / 100;
	uint64_t floor = UINT64_MAX, at_end = UINT64_MAX, late = UINT64_MAX, largest_step = 0;
	for (size_t i = trend->points.count; i--;) {
		uint64_t offset_ns = sub_or_zero(points[i].time_ns, points[0].time_ns);
		if (at_end != UINT64_MAX)
			largest_step = max_u64(largest_step, sub_or_zero(floor, points[i].bytes));
		floor = min_u64(floor, points[i].bytes);
		if (at_end == UINT64_MAX && offset_ns <= END_PERCENT * hundredth_ns)
			at_end = floor;
		if (late == UINT64_MAX && offset_ns <= LATE_PERCENT * hundredth_ns)
			late = floor;
	}
	uint64_t growth = at_end - floor;
	return (struct trend_verdict){
		growth, growth && at_end - late >= growth / LEAST_LATE_PART &&
				largest_step <= growth / 100 * LARGEST_STEP_PERCENT
	};
}
