// The line of a request to the agent: its route, the names in its query, and their values.
// libmicrohttpd cuts the line up and decodes it, so here the parts come decoded, one to a line.
#include "collector/agent/actions/operations.h"
#include "collector/agent/api/parameters.h"
#include "collector/agent/artifacts/name.h"
#include "collector/base/text.h"
#include "collector/http/route.h"
#include "tests/fuzz/seeds.h"

// Each form that the agent's table has. That table would bring the whole recorder with it.
static const struct http_route routes[] = {
	{ "GET", "/healthz", .access = HTTP_OPEN },
	{ "GET", "/trace", .parameters = " pid uid name tags profile durationSeconds " },
	{ "POST", "/trace", .parameters = " pid type longerThan " },
	{ "GET", "/artifacts", .parameters = NULL },
	{ "GET", "/artifacts/", .parameters = NULL },
	{ "DELETE", "/artifacts/", .parameters = " stop " },
	{ 0 },
};

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"GET\n/healthz",
		"GET\n/trace\npid=7\nProfile=Cpu,Http, gc-verbose\ndurationSeconds=-1\ntags=a,,b",
		"POST\n/trace\ntype=WithHeap\nlongerThan=1.5ms\n\npid",
		"DELETE\n/artifacts/20260301T021109.250Z_long-pause_7.nettrace.zst\nstop=true",
	};
	fuzz_seed_texts(seeds, ARRAY_SIZE(seeds));
}

// What passes goes into a path and into a header.
static void check_artifact_name(const char *name)
{
	if (artifact_name_ending(name) &&
	    (*name == '.' || strpbrk(name, "/\\\r\"; ") || strlen(name) >= ARTIFACT_NAME_SIZE))
		abort();
}

static void check_name(const struct http_route *route, const char *name)
{
	scoped_free char *names = must_strdup(route->parameters ?: "");
	bool listed = !*name;
	for (char *rest = names, *word; (word = strsep(&rest, " "));)
		listed |= strcasecmp(word, name) == 0;
	if (http_route_takes(route, name) != listed)
		abort();
}

static void check_value(const char *value)
{
	uint64_t number;
	error_free(parse_number(value, 1, UINT32_MAX, &number));
	error_free(parse_duration(value, &number));

	struct action action = action_with_defaults(ACTION_TRACE);
	error_free(api_trace_presets(value, &action));
	error_free(api_dump_type(value, &action));
	struct error *err = api_duration(value, &action);
	if (!err && (action.duration_ns < NS_PER_S || action.duration_ns > 3600 * NS_PER_S))
		abort();
	error_free(err);
	action_deinit(&action);

	if (http_is_host(value) && strpbrk(value, "/\\@?# \r\t"))
		abort();
	if (!tags_include(value, value))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_free char *text = must_span_dup((struct span){ data, size });
	char *rest = text;
	const char *method = strsep(&rest, "\n"), *path = strsep(&rest, "\n") ?: "";
	const struct http_route *route = http_route_find(routes, method, path);
	if (!route)
		return 0;
	if (route->access == HTTP_OPEN && strcmp(path, "/healthz") != 0)
		abort();
	check_artifact_name(path + strlen(route->path));
	for (char *value; (value = strsep(&rest, "\n"));) {
		check_name(route, strsep(&value, "="));
		check_value(value ?: "");
	}
	return 0;
}
