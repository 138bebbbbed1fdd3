#include "collector/output/episode_list.h"

#include "collector/output/html/lanes.h"

#define MAX_DETAILS_SIZE (12 * MIB)

struct listed_route {
	uint64_t detail_from_ns; // As for the list.
	size_t details;
	char name[]; // The `kind` of its points.
};

ORDER(compare_details, struct episode_detail,
      COMPARE(b->point.duration_ns, a->point.duration_ns)
	      ?: COMPARE(a->point.number, b->point.number));

static void drop_detail(struct episode_list *list, struct episode_detail *detail)
{
	list->details_size -= detail->size;
	free_all(detail->sentence, detail->json, detail->lanes_json);
}

static void drop_last_detail(struct episode_list *list)
{
	drop_detail(list, &list->details.items[--list->details.count]);
}

static bool is_one_too_many(const struct episode_detail *detail)
{
	struct listed_route *route = CONTAINER_OF(detail->point.kind, struct listed_route, name);
	if (++route->details == REPORT_DETAILS_OF_A_ROUTE)
		route->detail_from_ns = detail->point.duration_ns;
	return route->details > REPORT_DETAILS_OF_A_ROUTE;
}

void episode_list_trim(struct episode_list *list)
{
	array_sort(&list->details, compare_details);
	map_for_each_value(struct listed_route, route, &list->routes)
		route->details = 0;
	array_take_each(detail, &list->details, list->routes.count && is_one_too_many(detail))
		drop_detail(list, detail);
	while (list->details.count > REPORT_MAX_DETAILS || list->details_size > MAX_DETAILS_SIZE)
		drop_last_detail(list);
	if (list->details.count == REPORT_MAX_DETAILS)
		list->detail_from_ns =
			list->details.items[REPORT_MAX_DETAILS - 1].point.duration_ns;
}

static void add_detail(struct episode_list *list, const struct episode *episode,
		       const struct episode_point *point)
{
	scoped_buffer struct buffer json = { 0 };
	scoped_buffer struct buffer lanes = { 0 };
	episode->type->put_json(&(struct json){ .out = &json }, NULL, episode,
				episode->type->by_route);
	if (episode->lanes.count)
		html_append_lanes(&lanes, episode);
	*array_add(&list->details) = (struct episode_detail){
		.point = *point,
		.size = json.size + lanes.size,
		.sentence = must_strdup(episode->sentence),
		.json = must_strdup(buffer_text(&json)),
		.lanes_json = lanes.size ? must_strdup(buffer_text(&lanes)) : NULL,
	};
	list->details_size += json.size + lanes.size;
	if (list->details.count == 2 * (size_t)REPORT_MAX_DETAILS ||
	    list->details_size > MAX_DETAILS_SIZE + MAX_DETAILS_SIZE / 4)
		episode_list_trim(list);
}

static uint32_t process_index(struct episode_list *list, const struct episode_process *process)
{
	if (!map_get(&list->by_serial, process->serial)) {
		*array_add(&list->processes) =
			(struct listed_process){ .pid = process->pid,
						 .name = must_strdup(process->title) };
		must_put(&list->by_serial, process->serial, MAP_VALUE(list->processes.count));
	}
	return (uint32_t)MAP_NUMBER(map_get(&list->by_serial, process->serial)) - 1;
}

static void keep_longer(struct episode_point *kept, const struct episode_point *other)
{
	if (other->duration_ns > kept->duration_ns)
		*kept = *other;
}

static void add_point(struct episode_list *list, const struct episode_point *point)
{
	struct episode_point *points = list->points.items;
	if (point->number % (UINT64_C(1) << list->halvings)) {
		keep_longer(&points[list->points.count - 1], point);
		return;
	}
	if (list->points.count == REPORT_MAX_POINTS) {
		list->points.count /= 2;
		list->halvings++;
		for (size_t i = 0; i < list->points.count; i++) {
			points[i] = points[2 * i];
			keep_longer(&points[i], &points[2 * i + 1]);
		}
	}
	*array_add(&list->points) = *point;
}

static struct listed_route *route_of(struct episode_list *list, const struct episode *episode)
{
	uint64_t key = route_key(episode->method, episode->route);
	struct listed_route *route = map_get(&list->routes, key);
	if (route)
		return route;
	size_t size = strlen(episode->method) + strlen(episode->route) + 2;
	route = must(calloc(1, sizeof(*route) + size));
	snprintf(route->name, size, "%s %s", episode->method, episode->route);
	return must_put(&list->routes, key, route);
}

void episode_list_add(struct episode_list *list, const struct episode *episode)
{
	const struct listed_route *route = episode->route ? route_of(list, episode) : NULL;
	struct episode_point point = {
		.number = list->count++,
		.offset_ns = episode->offset_ns,
		.duration_ns = episode->duration_ns,
		.kind = route ? route->name : episode->kind,
		.process = process_index(list, episode->process),
		.verdict = episode->verdict,
	};
	memcpy(point.causes_ns, episode->causes_ns, sizeof(point.causes_ns));
	memcpy(point.facts, episode->facts, sizeof(point.facts));
	list->total_ns += episode->duration_ns;
	add_point(list, &point);
	if (episode->duration_ns >=
	    max_u64(list->detail_from_ns, route ? route->detail_from_ns : 0))
		add_detail(list, episode, &point);
}

void episode_list_advise(struct episode_list *list, const struct episode_process *process,
			 const char *text)
{
	if (map_get(&list->by_serial, process->serial))
		*array_add(&list->processes.items[process_index(list, process)].advice) =
			must_strdup(text);
}

void episode_list_deinit(struct episode_list *list)
{
	while (list->details.count)
		drop_last_detail(list);
	array_for_each(process, &list->processes) {
		array_deinit_freeing(&process->advice);
		free(process->name);
	}
	array_deinit(&list->processes);
	array_deinit(&list->points);
	array_deinit(&list->details);
	map_deinit(&list->by_serial);
	map_deinit_freeing(&list->routes);
}
