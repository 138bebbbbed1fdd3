#include "collector/agent/rules/memory.h"

#include <inttypes.h>
#include <strings.h>

#include "collector/analysis/memory/memory.h"

#define LAST_SIGNAL 64

struct error *setting_memory_bound(struct setting setting, void *out)
{
	struct memory_bound *bound = out;
	const char *text = "";
	TRY(setting_string(setting, &text));
	char *end;
	double number = strtod(text, &end);
	const char *unit = end + strspn(end, " ");
	if (!*unit)
		return setting_error(setting, "'%s' needs a unit, as in 90%% or 2GiB", text);
	if (*unit != '%')
		return setting_size(setting, &bound->resident);
	if (unit[1] || !(number > 0 && number < 100))
		return setting_error(setting, "'%s' is not a share between 0%% and 100%%", text);
	bound->percent = number;
	return NULL;
}

struct error *setting_oom_choice(struct setting setting, void *out)
{
	bool wanted = false;
	TRY(setting_bool(setting, &wanted));
	*(enum oom_choice *)out = wanted ? OOM_WANTED : OOM_UNWANTED;
	return NULL;
}

struct error *setting_signal(struct setting setting, void *out)
{
	uint64_t *signals = out;
	const char *text = "";
	TRY(setting_string(setting, &text));
	if (!strcasecmp(text, "any") || !strcasecmp(text, "true")) {
		*signals = UINT64_MAX;
		return NULL;
	}
	for (unsigned signal = 1; signal <= LAST_SIGNAL; signal++) {
		struct short_text name = memory_signal_name(signal);
		if (!strcasecmp(text, name.text) ||
		    !strcasecmp(text_format("SIG%s", text).text, name.text) ||
		    !strcmp(text, text_format("%u", signal).text)) {
			*signals |= UINT64_C(1) << (signal - 1);
			return NULL;
		}
	}
	return setting_error(
		setting, "'%s' is not a signal; give a name such as SIGSEGV, a number, or `any`",
		text);
}

static bool exceeds(uint64_t used, uint64_t limit, const struct memory_bound *bound)
{
	return limit && (double)used * 100 > (double)limit * bound->percent;
}

// In a container the GC stops at three quarters of the limit, so a managed leak never fills that.
bool memory_is_above(const struct memory_bound *bound, const struct memory_reading *reading,
		     struct heap_use heap)
{
	if (bound->resident)
		return reading->resident > bound->resident;
	return exceeds(reading->used, reading->limit, bound) ||
	       exceeds(heap.used, heap.limit, bound);
}

bool exit_is_chosen(const struct exit_choice *choice, const struct exit_status *status)
{
	if (!status)
		return !choice->oom && !choice->signals;
	if (status->oom_killed && choice->oom)
		return choice->oom == OOM_WANTED;
	if (!choice->signals)
		return choice->oom != OOM_WANTED;
	return status->signal - 1 < LAST_SIGNAL && choice->signals >> (status->signal - 1) & 1;
}

void memory_append_cause(struct buffer *out, const struct memory_reading *reading,
			 struct heap_use heap)
{
	if (percent_of(heap.used, heap.limit) > percent_of(reading->used, reading->limit))
		buffer_printf(out, "the GC's heap has %s, %u%% of its own limit; ",
			      text_size(heap.used).text, percent_of(heap.used, heap.limit));
	buffer_printf(out, "%s are resident", text_size(reading->resident).text);
	if (!reading->limit)
		return;
	buffer_printf(out, ", and %s in use, %u%% of ", text_size(reading->used).text,
		      percent_of(reading->used, reading->limit));
	memory_say_limit(out, reading);
}

void exit_append_cause(struct buffer *out, const struct exit_status *status)
{
	if (!status)
		buffer_puts(out, "it ended, in a way that was not recorded");
	else if (status->oom_killed)
		buffer_puts(out, "the kernel killed it for want of memory");
	else if (status->signal)
		buffer_printf(out, "it was ended by %s", memory_signal_name(status->signal).text);
	else
		buffer_printf(out, "it exited with code %" PRIu64, status->code);
}

void memory_put_cause(struct json *json, const struct memory_reading *reading)
{
	json_put_number(json, "resident_bytes", reading->resident);
	json_put_known(json, "used_bytes", reading->limit, reading->used);
	json_put_known(json, "limit_bytes", reading->limit, reading->limit);
}
