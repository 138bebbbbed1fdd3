#include "collector/source/dotnet/user_events/types.h"

#include <strings.h>

#include "collector/clr/events.h"
#include "nettrace/metadata.h"

#define METHOD_FIXED_SIZE 36 // Of the fields before its names. No schema exists yet to name them.

void user_event_types_deinit(struct user_event_types *types)
{
	map_deinit(&types->routes);
	delivery_deinit(&types->delivery);
}

static bool is_clr(const char *provider)
{
	return strcasecmp(provider, PROVIDER_CLR) == 0;
}

// One process writes these in two versions by turns; the later has a ReJIT id at its end.
static bool is_method_version_2(const char *provider, const struct dotnet_record *record)
{
	if (likely(record->event_id != CLR_METHOD_LOAD && record->event_id != CLR_METHOD_UNLOAD) ||
	    !is_clr(provider))
		return false;
	struct cursor payload = cursor_of(record->payload.data, record->payload.size);
	cursor_take(&payload, METHOD_FIXED_SIZE);
	for (int text = 0; text < 3; text++)
		cursor_utf16z(&payload);
	return cursor_left(&payload) >= sizeof(uint16_t) + sizeof(uint64_t);
}

static uint8_t version_in_dotnet_10(uint32_t id)
{
	static const uint8_t versions[] = {
		[1] = 2,   [2] = 1,   [3] = 1,	 [4] = 2,   [5] = 1,   [6] = 1,
		[7] = 1,   [8] = 1,   [9] = 1,	 [10] = 4,  [11] = 1,  [12] = 1,
		[13] = 1,  [14] = 1,  [80] = 1,	 [81] = 2,  [91] = 1,  [143] = 1,
		[144] = 1, [145] = 1, [151] = 1, [152] = 2, [153] = 2, [154] = 1,
		[155] = 1, [190] = 1, [203] = 2, [204] = 3, [205] = 4,
	};
	return id < ARRAY_SIZE(versions) ? versions[id] : 0;
}

static struct route *described(struct user_event_types *types, struct span metadata)
{
	scoped_free struct nettrace_type *type = NULL;
	error_free(nettrace_parse_v5_metadata(metadata, &type));
	return type ? delivery_route(&types->delivery, type, ORIGIN_USER_EVENTS) : NULL;
}

static struct route *guessed(struct user_event_types *types, const char *provider, uint32_t id,
			     bool version_2)
{
	struct nettrace_type type = { .provider = provider, .name = "", .id = id };
	if (is_clr(provider)) {
		type.provider = PROVIDER_CLR;
		type.version = version_2 ? 2 : version_in_dotnet_10(id);
	}
	return delivery_route(&types->delivery, &type, ORIGIN_USER_EVENTS);
}

struct route *user_event_types_route(struct user_event_types *types, int provider_index,
				     const char *provider, const struct dotnet_record *record,
				     bool guess)
{
	bool version_2 = is_method_version_2(provider, record);
	uint64_t key =
		(uint64_t)provider_index << 17 | (uint64_t)version_2 << 16 | record->event_id;
	struct route *known = map_get(&types->routes, key);
	if (likely(known && !record->metadata.size))
		return known;
	struct route *route = record->metadata.size ? described(types, record->metadata) : NULL;
	if (!route && !known && guess)
		route = guessed(types, provider, record->event_id, version_2);
	if (route)
		must_put(&types->routes, key, route);
	return route ?: known;
}
