#include "collector/clr/counters.h"

#include <math.h>
#include <strings.h>

#include "collector/base/json.h"
#include "collector/record/fields.h"
#include "collector/record/value.h"

enum text_slot {
	PROVIDER,
	NAME,
	DISPLAY_NAME,
	UNIT,
	TAGS,
	SCRATCH,
	TEXT_SLOTS
};

struct decoding {
	const struct counter_selection *selection;
	counter_handler *handle;
	void *context;
	struct counter_value value;
	struct buffer texts[TEXT_SLOTS];
};

static const char *const kind_names[] = {
	[COUNTER_GAUGE] = "gauge",
	[COUNTER_RATE] = "rate",
	[COUNTER_QUANTILE] = "quantile",
	[COUNTER_PROBLEM] = "problem",
};

// "" if the field is not there.
static const char *text_field(struct decoding *d, enum text_slot slot, const char *field)
{
	const struct record *record = d->value.record;
	d->texts[slot].size = 0;
	fields_find_text(&record->schema->type, record->payload, field, &d->texts[slot]);
	return buffer_text(&d->texts[slot]);
}

// NAN if the field is not there or is empty. Meters send their numbers as text.
static double number_field(struct decoding *d, const char *field)
{
	const char *text = text_field(d, SCRATCH, field);
	char *end;
	double number = strtod(text, &end);
	return end > text && !*end ? number : NAN;
}

bool counter_choice_takes(const struct counter_choice *choice, const struct counter_value *value)
{
	return strcasecmp(choice->provider, value->provider) == 0 &&
	       (!choice->name || strcasecmp(choice->name, value->name) == 0) &&
	       !(value->from_meter && choice->event_counters_only);
}

static bool is_selected(const struct decoding *d)
{
	return array_find(choice, &d->selection->choices, counter_choice_takes(choice, &d->value));
}

static void publish(struct decoding *d, enum counter_kind kind, double value)
{
	d->value.kind = kind;
	d->value.value = value;
	if (isfinite(value))
		d->handle(d->context, &d->value);
}

static void decode_event_counter(struct decoding *d)
{
	d->value.name = text_field(d, NAME, "Name");
	if (!is_selected(d))
		return;
	d->value.display_name = text_field(d, DISPLAY_NAME, "DisplayName");
	d->value.unit = text_field(d, UNIT, "DisplayUnits");
	d->value.tags = text_field(d, TAGS, "Metadata");
	d->value.interval_s = number_field(d, "IntervalSec");
	if (strcmp(text_field(d, SCRATCH, "CounterType"), "Sum") == 0)
		publish(d, COUNTER_RATE, number_field(d, "Increment") / d->value.interval_s);
	else
		publish(d, COUNTER_GAUGE, number_field(d, "Mean"));
}

// "0.5=12;0.95=40;0.99=41"
static void publish_quantiles(struct decoding *d, const char *text)
{
	for (char *end;; text = end + 1) {
		d->value.quantile = strtod(text, &end);
		if (*end != '=')
			return;
		publish(d, COUNTER_QUANTILE, strtod(end + 1, &end));
		if (*end != ';')
			return;
	}
}

static void decode_instrument(struct decoding *d, const char *event)
{
	d->value.provider = text_field(d, PROVIDER, "meterName");
	d->value.name = d->value.display_name = text_field(d, NAME, "instrumentName");
	if (!is_selected(d))
		return;
	d->value.unit = text_field(d, UNIT, "unit");
	d->value.tags = text_field(d, TAGS, "tags");
	if (strcmp(event, "GaugeValuePublished") == 0) {
		publish(d, COUNTER_GAUGE, number_field(d, "lastValue"));
	} else if (strcmp(event, "UpDownCounterRateValuePublished") == 0) {
		publish(d, COUNTER_GAUGE, number_field(d, "value"));
	} else if (strcmp(event, "CounterRateValuePublished") == 0) {
		d->value.total = number_field(d, "value");
		publish(d, COUNTER_RATE, number_field(d, "rate") / d->value.interval_s);
	} else if (strcmp(event, "HistogramValuePublished") == 0) {
		publish_quantiles(d, text_field(d, SCRATCH, "quantiles"));
	}
}

static void decode_metrics_event(struct decoding *d, const char *event)
{
	static const struct {
		const char *event, *text;
	} problems[] = {
		{ "TimeSeriesLimitReached", "some series are left out: raise --max-time-series" },
		{ "HistogramLimitReached", "some histograms are left out: raise --max-histograms" },
		{ "MultipleSessionsNotSupportedError",
		  "another tool reads the meters, and cannot share them" },
		{ "MultipleSessionsConfiguredIncorrectlyError",
		  "two tools ask for the meters with different intervals or limits; the later one "
		  "gets none" },
		{ "ObservableInstrumentCallbackError", "an instrument's callback threw: " },
		{ "Error", "the runtime's metrics failed: " },
	};
	for (size_t i = 0; i < ARRAY_SIZE(problems); i++) {
		if (strcmp(event, problems[i].event) != 0)
			continue;
		const char *detail = text_field(d, SCRATCH, "errorMessage");
		buffer_printf(&d->texts[NAME], "%s%.*s", problems[i].text,
			      (int)strcspn(detail, "\n"), detail);
		d->value.name = buffer_text(&d->texts[NAME]);
		publish(d, COUNTER_PROBLEM, 0);
		return;
	}
	decode_instrument(d, event);
}

void counters_decode(const struct counter_selection *selection, const struct record *record,
		     counter_handler *handle, void *context)
{
	if (record_kind(record) != RECORD_OTHER)
		return;
	const struct nettrace_type *type = &record->schema->type;
	bool event_counter = counter_type_is_event_counter(type);
	if (!event_counter && strcmp(type->provider, PROVIDER_METRICS) != 0)
		return;
	struct decoding d = { .selection = selection, .handle = handle, .context = context };
	d.value = (struct counter_value){
		.record = record,
		.provider = type->provider,
		.display_name = "",
		.unit = "",
		.tags = "",
		.interval_s = counter_selection_interval_s(selection),
		.total = NAN,
		.from_meter = !event_counter,
	};
	if (event_counter)
		decode_event_counter(&d);
	else
		decode_metrics_event(&d, type->name);
	for (size_t i = 0; i < TEXT_SLOTS; i++)
		buffer_deinit(&d.texts[i]);
}

static void put_real(struct json *json, const char *key, double number)
{
	if (!isfinite(number))
		return;
	value_append(json_put(json, key), &(struct value){ .kind = VALUE_DOUBLE, .real = number });
}

void counter_append_json(struct buffer *out, const struct counter_value *value, uint64_t start_ns)
{
	struct json *json = &(struct json){ .out = out };
	json_open(json, NULL, '{');
	json_put_number(json, "time_ns", value->record->time_ns);
	json_put_number(json, "offset_ns", sub_or_zero(value->record->time_ns, start_ns));
	json_put_number(json, "pid", value->record->pid);
	json_put_text(json, "provider", value->provider);
	json_put_text(json, "name", value->name);
	json_put_text(json, "display_name", value->display_name);
	json_put_text(json, "unit", value->unit);
	json_put_text(json, "tags", value->tags);
	json_put_text(json, "kind", kind_names[value->kind]);
	put_real(json, "value", value->value);
	put_real(json, "interval_s", value->interval_s);
	put_real(json, "total", value->total);
	if (value->kind == COUNTER_QUANTILE)
		put_real(json, "quantile", value->quantile);
	json_close(json, "}");
}
