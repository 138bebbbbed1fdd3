#include "collector/output/requests_sink.h"

#include "collector/base/log.h"
#include "collector/output/analysis_sink.h"
#include "collector/output/text/episode_text.h"

#define MOST_UNFINISHED_ROWS 20

struct requests_sink {
	struct analysis_sink base;
	struct requests_sink_options options;
	struct trace *trace;
	struct requests_options own;
	struct map matched; // The routes of which a path matched, by the address of their names.
	uint64_t printed, unfinished, seen, shown_routes;
	uint64_t serial; // Of the process whose routes are being printed.
	bool unexplained;
};

static bool is_wanted(struct requests_sink *self, const struct episode *episode)
{
	const char *pattern = self->options.route;
	if (!ids_allow(&self->options.pids, episode->process->pid))
		return false;
	self->seen++;
	if (!route_matches(pattern, episode->method, episode->route)) {
		if (!route_matches(pattern, episode->method, request_episode_of(episode)->path))
			return false;
		must_put(&self->matched, (uintptr_t)episode->route, self);
	}
	return episode->duration_ns >= self->options.longer_than_ns;
}

static void append_request(struct requests_sink *self, const struct episode *episode)
{
	const struct request_episode *request = request_episode_of(episode);
	struct buffer *out = &self->base.out;
	buffer_printf(out, "%9.3f %7u %6s ", (double)episode->offset_ns / NS_PER_S,
		      episode->process->pid,
		      request->status	? text_format("%u", request->status).text
		      : request->failed ? "failed"
					: "-");
	text_append_printable(out, span_of(episode->sentence));
	buffer_u8(out, '\n');
	if (request->where) {
		buffer_puts(out, EPISODE_INDENT "now ");
		text_append_printable(out, span_of(request->where));
		buffer_u8(out, '\n');
	}
	if (self->options.details && *request->trace_id)
		buffer_printf(out, EPISODE_INDENT "trace %s\n",
			      text_printable(request->trace_id).text);
	if (self->options.details)
		episode_append_details(out, episode);
}

static void put_request(struct requests_sink *self, const struct episode *episode)
{
	if (self->options.json)
		request_type.put_json(&(struct json){ .out = &self->base.out }, NULL, episode,
				      true);
	else
		append_request(self, episode);
	analysis_sink_print(&self->base);
}

static void on_request(void *taker, const struct episode *episode)
{
	struct requests_sink *self = taker;
	if (!is_wanted(self, episode))
		return;
	if (!self->options.json && !self->printed)
		buffer_printf(&self->base.out, "%9s %7s %6s %s\n", "TIME (s)", "PID", "STATUS",
			      "REQUEST");
	self->unexplained |= episode->scheduling == SCHEDULING_NONE;
	if (++self->printed == self->options.count) {
		self->base.sink.done = true;
		requests_cut(analyses_only_state(self->base.analysis), episode);
	}
	put_request(self, episode);
}

static void on_unfinished(void *taker, const struct episode *episode)
{
	struct requests_sink *self = taker;
	if (!is_wanted(self, episode))
		return;
	if (!self->options.json && !self->unfinished)
		buffer_puts(&self->base.out, "\nNot ended, the oldest first\n");
	if (++self->unfinished <= MOST_UNFINISHED_ROWS || self->options.json ||
	    self->options.details)
		put_request(self, episode);
}

static void append_part(struct buffer *out, const char *name, const struct route_part *part)
{
	buffer_printf(out, EPISODE_INDENT "%s: ", name);
	route_part_say(out, part);
	buffer_u8(out, '\n');
}

static void append_route(struct requests_sink *self, const struct route_summary *summary)
{
	struct buffer *out = &self->base.out;
	bool ended = summary->all.count;
	if (self->serial != summary->process->serial) {
		episode_append_process(out, summary->process);
		buffer_printf(out, "\n%9s %9s %9s %9s  %s\n", "COUNT", "P50", "P99", "WORST",
			      "ROUTE");
		self->serial = summary->process->serial;
	}
	buffer_printf(out, "%9s %9s %9s %9s  %s %s", text_count(summary->all.count).text,
		      ended ? text_duration(summary->p50_ns).text : "-",
		      ended ? text_duration(summary->p99_ns).text : "-",
		      ended ? text_duration(summary->max_ns).text : "-",
		      text_printable(summary->method).text, text_printable(summary->route).text);
	if (summary->unfinished)
		buffer_printf(out, "; %s not ended", text_count(summary->unfinished).text);
	if (summary->incomplete)
		buffer_printf(out, "; events were lost during %s",
			      text_count(summary->incomplete).text);
	buffer_u8(out, '\n');
	if (ended)
		append_part(out, "typical", &summary->typical);
	if (summary->all.count > 1)
		append_part(out, "slowest", &summary->slowest);
}

static void on_route(void *taker, const struct route_summary *summary)
{
	struct requests_sink *self = taker;
	if (!ids_allow(&self->options.pids, summary->process->pid) ||
	    (!route_matches(self->options.route, summary->method, summary->route) &&
	     !map_get(&self->matched, (uintptr_t)summary->route)))
		return;
	if (self->options.json) {
		route_summary_put_json(&(struct json){ .out = &self->base.out }, summary);
	} else {
		if (!self->shown_routes && self->unfinished > MOST_UNFINISHED_ROWS &&
		    !self->options.details)
			buffer_printf(&self->base.out, "%s more; --details shows all\n",
				      text_count(self->unfinished - MOST_UNFINISHED_ROWS).text);
		append_route(self, summary);
	}
	self->shown_routes++;
	analysis_sink_print(&self->base);
}

static void conclude(struct analysis_sink *base)
{
	const struct requests_sink *self = CONTAINER_OF(base, struct requests_sink, base);
	if (self->seen && !self->shown_routes)
		log_warning("none of %s matches --route; without it, the routes are listed",
			    text_counted(self->seen, "request").text);
	else if (!self->seen && model_config(self->trace->model)->requests)
		log_warning(
			"no request began%s while the trace ran; other work than ASP.NET Core's "
			"is named with --activity",
			self->options.pids.count ? " in the selected processes" : "");
	else if (!self->seen)
		log_warning("no requests; they come with --profile requests");
	if (self->unexplained && !self->trace->live)
		log_info("a thread's own time needs scheduler data: record as root, with the "
			 "profile requests");
}

static void destroy(struct analysis_sink *base)
{
	struct requests_sink *self = CONTAINER_OF(base, struct requests_sink, base);
	map_deinit(&self->matched);
	free(self);
}

struct sink *requests_sink_create(struct trace *trace, const struct requests_sink_options *options)
{
	static const struct analysis_view view = { .conclude = conclude, .destroy = destroy };
	struct requests_sink *self =
		must_make(struct requests_sink, .options = *options, .trace = trace);
	self->own = (struct requests_options){ options->pairs.count ? &self->options.pairs : NULL,
					       on_unfinished, on_route };
	struct analysis_context context = { .trace = trace,
					    .only = &requests_analysis,
					    .prompt = options->piped,
					    .paths = options->details,
					    .options = &self->own,
					    .on_episode = on_request,
					    .taker = self };
	return analysis_sink_init(&self->base, &view, &context, options->json);
}
