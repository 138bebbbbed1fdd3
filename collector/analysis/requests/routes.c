// Folds paths into routes, and keeps each route's figures.
#include <ctype.h>
#include <xxhash.h>

#include "collector/analysis/requests/internal.h"

#define MAX_ROUTES 500 // Of a process.
#define MAX_PREFIXES 8192
#define MAX_SIBLINGS 64 // Beyond them, what follows a prefix is taken for a name.
#define LEAST_HASH_SIZE 12
#define LEAST_DIGITS 3
#define BANDS_PER_DOUBLING_BITS 3
#define OTHER_ROUTE "[other]"

// "7", "1.2", a GUID, a hash, "A-1043"; but not "v2" or "oauth2".
static bool is_id(struct span segment)
{
	size_t digits = 0, letters = 0, hex_letters = 0;
	for (size_t i = 0; i < segment.size; i++) {
		digits += !!isdigit(segment.data[i]);
		letters += isalpha(segment.data[i]) || segment.data[i] >= 0x80;
		hex_letters += isalpha(segment.data[i]) && isxdigit(segment.data[i]);
	}
	// A gRPC service or a file has a version or a year in its name.
	bool dotted = letters && memchr(segment.data, '.', segment.size);
	return (digits && !letters) ||
	       (letters == hex_letters && digits + letters >= LEAST_HASH_SIZE) ||
	       (digits >= LEAST_DIGITS && (!dotted || digits > letters));
}

static struct span take_segment(struct span *path)
{
	const uint8_t *slash = memchr(path->data, '/', path->size);
	struct span segment = { path->data, slash ? (size_t)(slash - path->data) : path->size };
	*path = (struct span){ path->data + segment.size + !!slash,
			       path->size - segment.size - !!slash };
	return segment;
}

void path_append_folded(struct buffer *out, struct span path)
{
	while (path.size) {
		size_t before = path.size;
		struct span segment = take_segment(&path);
		if (is_id(segment))
			buffer_puts(out, "{id}");
		else
			buffer_append(out, segment.data, segment.size);
		if (before > path.size + segment.size)
			buffer_u8(out, '/');
	}
}

// Each prefix is kept with one more than the number of segments that have followed it.
static void fold_names(struct server *server, struct buffer *out, struct span path)
{
	uint64_t prefix = 0;
	while (path.size) {
		size_t before = path.size;
		struct span segment = take_segment(&path);
		uint64_t longer = XXH3_64bits_withSeed(segment.data, segment.size, prefix);
		uint64_t siblings = MAP_NUMBER(map_get(&server->prefixes, prefix));
		bool known = map_get(&server->prefixes, longer);
		if (!known && siblings > MAX_SIBLINGS && !span_equals(segment, "{id}")) {
			segment = span_of("{name}");
			longer = XXH3_64bits_withSeed(segment.data, segment.size, prefix);
			known = map_get(&server->prefixes, longer);
		}
		if (!known && server->prefixes.count < MAX_PREFIXES) {
			must_put(&server->prefixes, prefix, MAP_VALUE((siblings ?: 1) + 1));
			must_put(&server->prefixes, longer, MAP_VALUE(1));
		}
		prefix = longer;
		buffer_append(out, segment.data, segment.size);
		if (before && path.data[-1] == '/')
			buffer_u8(out, '/');
	}
}

struct route *route_of(struct server *server, const char *method, const char *path)
{
	scoped_buffer struct buffer folded = { 0 };
	scoped_buffer struct buffer named = { 0 };
	path_append_folded(&folded, span_of(path));
	struct route *route = map_get(&server->routes, route_key(method, buffer_text(&folded)));
	if (route)
		return route;
	fold_names(server, &named, buffer_span(&folded));
	const char *name = buffer_text(&named);
	if (server->routes.count >= MAX_ROUTES &&
	    !map_get(&server->routes, route_key(method, name)))
		method = name = OTHER_ROUTE;
	return map_get_or_make(&server->routes, route_key(method, name), struct route,
			       must_strdup(method), .name = must_strdup(name));
}

static unsigned band_of(uint64_t ns)
{
	unsigned top = 63 - (unsigned)__builtin_clzll(ns | NS_PER_US);
	return top << BANDS_PER_DOUBLING_BITS |
	       (ns >> (top - BANDS_PER_DOUBLING_BITS) & (BIT(BANDS_PER_DOUBLING_BITS) - 1));
}

static void count_callee(struct callees *callees, const struct callee *own)
{
	struct callee *callee = callees_find_or_add(callees, own->cause, own->name);
	callee->requests++;
	callee->count += own->count;
	callee->ns += own->ns;
	for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
		callee->phases_ns[phase] += own->phases_ns[phase];
}

void route_count(struct route *route, const struct request *request)
{
	const struct episode *episode = &request->told.episode;
	struct route_figures *figures = &route->figures;
	durations_add(&figures->durations, episode->duration_ns);
	durations_round(&figures->durations);
	figures->max_ns = max_u64(figures->max_ns, episode->duration_ns);
	figures->incomplete += episode->incomplete;
	array_for_each(callee, &request->callees)
		count_callee(&figures->callees, callee);

	__auto_type bands = &figures->bands;
	unsigned band = band_of(episode->duration_ns);
	size_t at = bisect(i, bands->count, bands->items[i].band >= band);
	if (at == bands->count || bands->items[at].band != band) {
		array_add(bands);
		memmove(bands->items + at + 1, bands->items + at,
			(bands->count - 1 - at) * sizeof(*bands->items));
		bands->items[at] = (struct route_band){ .band = band };
	}
	struct route_part *part = &bands->items[at].part;
	part->count++;
	for_each_cause(cause, REQUEST_CAUSES)
		part->causes_ns[cause] += episode->causes_ns[cause];
}

// Those from one rank up to another. Within a band all count as alike.
static struct route_part part_between(const struct route *route, uint64_t first, uint64_t end)
{
	struct route_part sum = { 0 };
	uint64_t rank = 0;
	array_for_each(band, &route->figures.bands) {
		const struct route_part *part = &band->part;
		uint64_t count =
			sub_or_zero(min_u64(rank + part->count, end), max_u64(rank, first));
		sum.count += count;
		for_each_cause(cause, REQUEST_CAUSES) {
			uint64_t ns = scaled(part->causes_ns[cause], count, part->count);
			sum.causes_ns[cause] += ns;
			sum.total_ns += ns;
		}
		rank += part->count;
	}
	return sum;
}

void route_summarize(struct server *server, struct route *route, struct route_summary *summary)
{
	struct route_figures *figures = &route->figures;
	uint64_t count = figures->durations.count;
	*summary = (struct route_summary){
		&server->process,
		route->method,
		route->name,
		figures->unfinished,
		figures->incomplete,
		min_u64(durations_percentile(&figures->durations, 50), figures->max_ns),
		min_u64(durations_percentile(&figures->durations, 99), figures->max_ns),
		figures->max_ns,
		part_between(route, 0, count),
		part_between(route, count / 4, count - count / 4),
		part_between(route, count - (count + 99) / 100, count),
	};
}

void route_forget_figures(struct route *route)
{
	struct route_figures *figures = &route->figures;
	durations_deinit(&figures->durations);
	array_deinit(&figures->bands);
	callees_deinit(&figures->callees);
	free_all(figures->stuck_where, figures->stuck_json);
	*figures = (struct route_figures){ 0 };
}
