#include "collector/output/counters_view.h"

#include <math.h>
#include <sys/ioctl.h>

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/output/printer.h"

#define MAX_ROWS 4096
#define MAX_PROBLEMS 32
#define VALUE_WIDTH 16
#define MISSED_INTERVALS 3 // After which a row leaves the table.

struct row {
	char *heading, *label;
	double value;
	uint64_t expires_ns;
};

struct view {
	struct sink sink;
	const struct counter_selection *selection;
	enum counters_style style;
	uint64_t start_ns;
	struct buffer out;
	ARRAY(struct row) rows; // In the order shown.
	bool changed;
	int drawn_lines;
	bool *answered; // For each choice of the selection.
	ARRAY(char *) problems;
};

static char *label_of(const struct counter_value *value)
{
	scoped_buffer struct buffer label = { 0 }, printable = { 0 };
	buffer_puts(&label, value->name);
	if (value->tags[0])
		buffer_printf(&label, "[%s]", value->tags);
	if (value->kind == COUNTER_QUANTILE)
		buffer_printf(&label, " p%g", value->quantile * 100);
	if (value->unit[0] || value->kind == COUNTER_RATE)
		buffer_printf(&label, " (%s%s)", value->unit[0] ? value->unit : "1",
			      value->kind == COUNTER_RATE ? "/s" : "");
	text_append_printable(&printable, buffer_span(&label));
	return must_strdup(buffer_text(&printable));
}

static struct short_text number_text(double value)
{
	return value >= 1000 && value < 1e18 ? text_count(llround(value))
					     : text_format("%.4g", value);
}

static void row_deinit(struct row *row)
{
	free_all(row->heading, row->label);
}

// Takes over the row's strings.
static void put_row(struct view *view, struct row *row)
{
	size_t at = 0;
	int order = 1;
	for (; at < view->rows.count; at++) {
		const struct row *other = &view->rows.items[at];
		order = strcmp(row->heading, other->heading) ?: strcmp(row->label, other->label);
		if (order <= 0)
			break;
	}
	if (order == 0) {
		row_deinit(&view->rows.items[at]);
	} else if (view->rows.count < MAX_ROWS) {
		array_add(&view->rows);
		memmove(&view->rows.items[at + 1], &view->rows.items[at],
			(view->rows.count - 1 - at) * sizeof(*row));
	} else {
		row_deinit(row);
		return;
	}
	view->rows.items[at] = *row;
	view->changed = true;
}

static void report_problem(struct view *view, const struct counter_value *value)
{
	scoped_free char *text = must_format("pid %u: %s", value->record->pid, value->name);
	if (view->problems.count == MAX_PROBLEMS ||
	    array_find(known, &view->problems, strcmp(*known, text) == 0))
		return;
	log_warning("%s", text);
	*array_add(&view->problems) = take_ptr(&text);
	view->drawn_lines = 0; // The next table goes below the warning.
}

static void show_text(struct view *view, const struct counter_value *value)
{
	uint64_t time_ns = value->record->time_ns;
	double interval_s = counter_selection_interval_s(view->selection);
	struct row row = {
		.heading = must_format("pid %u  %s", value->record->pid,
				       text_printable(value->provider).text),
		.label = label_of(value),
		.value = value->value,
		.expires_ns = time_ns + (uint64_t)(MISSED_INTERVALS * interval_s * NS_PER_S),
	};
	if (view->style == COUNTERS_TABLE) {
		put_row(view, &row);
		return;
	}
	buffer_printf(&view->out, "%9.3f  %s  %s  %s\n",
		      (double)sub_or_zero(time_ns, view->start_ns) / NS_PER_S, row.heading,
		      row.label, number_text(row.value).text);
	row_deinit(&row);
}

static void show(void *context, const struct counter_value *value)
{
	struct view *view = context;
	if (value->kind == COUNTER_PROBLEM) {
		report_problem(view, value);
		return;
	}
	for (size_t i = 0; i < view->selection->choices.count; i++)
		view->answered[i] |=
			counter_choice_takes(&view->selection->choices.items[i], value);
	if (view->style != COUNTERS_JSON) {
		show_text(view, value);
		return;
	}
	counter_append_json(&view->out, value, view->start_ns);
	buffer_u8(&view->out, '\n');
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct view *view = CONTAINER_OF(sink, struct view, sink);
	counters_decode(view->selection, record, show, view);
	return NULL;
}

static void drop_expired_rows(struct view *view, uint64_t now_ns)
{
	array_take_each(row, &view->rows, row->expires_ns <= now_ns)
		row_deinit(row);
}

// Draws over the table before it, with line wrapping off so that lines can be counted.
static void draw_table(struct view *view)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	int lines = 0, max_lines = (size.ws_row ?: 24) - 3;
	if (view->drawn_lines)
		buffer_printf(&view->out, "\033[%dA", view->drawn_lines);
	buffer_puts(&view->out, "\r\033[J\033[?7l");
	size_t shown = 0;
	for (const char *heading = ""; shown < view->rows.count && lines < max_lines; shown++) {
		const struct row *row = &view->rows.items[shown];
		if (strcmp(heading, row->heading) != 0) {
			heading = row->heading;
			buffer_printf(&view->out, "\033[1m%s\033[0m\n", heading);
			lines++;
		}
		buffer_printf(&view->out, "%*s  %s\n", VALUE_WIDTH, number_text(row->value).text,
			      row->label);
		lines++;
	}
	if (shown < view->rows.count)
		buffer_printf(&view->out, "... and %zu more; choose with --counters\n",
			      view->rows.count - shown);
	buffer_puts(&view->out, "\033[?7h");
	view->drawn_lines = lines + (shown < view->rows.count);
	view->changed = false;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct view *view = CONTAINER_OF(sink, struct view, sink);
	if (view->changed) {
		drop_expired_rows(view, time_ns);
		draw_table(view);
	}
	TRY(printer_write(sink, &view->out));
	return printer_flush(sink);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct view *view = CONTAINER_OF(sink, struct view, sink);
	TRY(advance(sink, end_ns));
	for (size_t i = 0; i < view->selection->choices.count && !sink->done; i++) {
		const struct counter_choice *choice = &view->selection->choices.items[i];
		if (!view->answered[i])
			log_warning("no value came for %s%s%s", choice->provider,
				    choice->name ? ": " : "", choice->name ?: "");
	}
	return NULL;
}

static void destroy(struct sink *sink)
{
	struct view *view = CONTAINER_OF(sink, struct view, sink);
	array_deinit_each(&view->rows, row_deinit);
	array_deinit_freeing(&view->problems);
	buffer_deinit(&view->out);
	free_all(view->answered, view);
}

struct sink *counters_view_create(const struct counter_selection *selection,
				  enum counters_style style, uint64_t start_ns)
{
	struct view *view = must_new(struct view);
	view->sink = (struct sink){
		.write = write_record, .advance = advance, .finish = finish, .destroy = destroy
	};
	view->selection = selection;
	view->style = style;
	view->start_ns = start_ns;
	view->answered = must_new_array(bool, selection->choices.count);
	return &view->sink;
}
