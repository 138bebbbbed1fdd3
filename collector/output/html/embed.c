#include "collector/output/html/embed.h"

// Copies the markup up to a placeholder, and returns what follows that.
static const char *copy_until(struct buffer *out, const char *markup, const char *placeholder)
{
	const char *found = strstr(markup, placeholder);
	buffer_append(out, markup, (size_t)(found - markup));
	return found + strlen(placeholder);
}

const char *html_begin(struct output_stream *page, const char *markup, const char *style)
{
	const char *rest = copy_until(&page->pending, markup, "/* style */");
	buffer_puts(&page->pending, style);
	return copy_until(&page->pending, rest, "/* data */");
}

struct error *html_finish(struct output_stream *page, const char *rest, const char *script)
{
	rest = copy_until(&page->pending, rest, "/* script */");
	buffer_puts(&page->pending, script);
	buffer_puts(&page->pending, rest);
	return output_stream_finish(page);
}
