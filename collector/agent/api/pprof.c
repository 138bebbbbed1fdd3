// The routes of Go's net/http/pprof, as Parca and Grafana Alloy scrape them.
#include "collector/agent/api/routes.h"
#include "collector/agent/profiles/profiles.h"

#define MAX_SECONDS 300
#define DEFAULT_CPU_SECONDS "30"

static bool client_is_gone(void *request)
{
	return http_client_gone(request);
}

static struct error *scrape(struct agent *agent, struct http_request *request,
			    enum scrape_kind kind, struct output_stream *stream)
{
	const char *text = http_query(request, "seconds")
				   ?: kind == SCRAPE_CPU ? DEFAULT_CPU_SECONDS
							 : NULL;
	uint64_t seconds = 0;
	if (text)
		TRY(error_wrap(parse_number(text, 1, MAX_SECONDS, &seconds), "seconds"));
	struct scrape_request wanted = { kind, seconds * NS_PER_S, client_is_gone, request };
	return profiles_scrape(agent->profiles, &wanted, stream);
}

// pprof shows the reason for a failure only in this form.
static void reply_with_failure(struct http_request *request, struct error *taken)
{
	unsigned status = taken->kind == ERROR_USAGE ? 400
			  : taken->code == ENODATA   ? 404
			  : taken->code == EBUSY     ? 429
						     : 503;
	http_reply_plain_error(request, status, taken);
	http_add_header(request, "X-Go-Pprof", "1");
}

static void reply_with_profile(struct agent *agent, struct http_request *request,
			       enum scrape_kind kind)
{
	scoped(output_stream_deinit) struct output_stream stream;
	output_stream_init(&stream, NULL);
	struct error *err = scrape(agent, request, kind, &stream);
	if (err)
		return reply_with_failure(request, err);
	http_reply_text(request, "application/octet-stream", must_be_whole(&stream.pending));
	http_add_header(request, "Content-Disposition", "attachment; filename=%s.pb.gz",
			scrape_kinds[kind].measure);
}

void route_cpu_profile(void *agent, struct http_request *request)
{
	reply_with_profile(agent, request, SCRAPE_CPU);
}

void route_allocation_profile(void *agent, struct http_request *request)
{
	reply_with_profile(agent, request, SCRAPE_ALLOCATIONS);
}

void route_contention_profile(void *agent, struct http_request *request)
{
	reply_with_profile(agent, request, SCRAPE_CONTENTION);
}
