// A profile, as stacks.js reads it.
#include "collector/output/baseline.h"
#include "collector/output/html/data.h"

static void put_signed(struct json *json, int64_t number)
{
	buffer_printf(json_put(json, NULL), "%lld", (long long)number);
}

static void put_frame(struct json *json, const struct profile_frame *frame)
{
	json_open(json, NULL, '[');
	json_put_printable(json, NULL, frame->name);
	json_put_printable(json, NULL, frame->module);
	json_put_text(json, NULL, frame_kind_name(frame->kind));
	json_put_numbers(json, frame->named, frame->role == ROLE_APPLICATION,
			 frame->role == ROLE_RUNTIME);
	json_put_printable(json, NULL, strcmp(frame->title, frame->name) ? frame->title : "");
	json_put_printable(json, NULL, frame->source ?: "");
	json_close(json, "]");
}

static void put_process(struct json *json, const struct profile_process *process)
{
	json_open(json, NULL, '{');
	json_put_number(json, "pid", process->pid);
	json_put_printable(json, "name", process->title);
	json_close(json, "}");
}

static void put_thread(struct json *json, const struct profile_thread *thread)
{
	json_open(json, NULL, '{');
	json_put_number(json, "process", thread->process);
	json_put_number(json, "tid", thread->tid);
	json_put_printable(json, "name", thread->name);
	json_close(json, "}");
}

static void put_wakeup(struct json *json, const struct profile_wakeup *wakeup)
{
	json_open(json, NULL, '[');
	json_put_number(json, NULL, wakeup->thread);
	put_signed(json, (int32_t)wakeup->waker);
	json_put_numbers(json, wakeup->ns, wakeup->count);
	json_close(json, "]");
}

static void put_cell(struct json *json, const struct step_cell *cell)
{
	json_put_numbers(json, cell->weight, cell->step);
	put_signed(json, cell->value);
	put_signed(json, cell->slope);
}

void html_put_profile(struct output_stream *page, const struct profile *profile)
{
	struct json *json = &page->json;
	json_put_number(json, "duration", profile->duration_ns);
	json_put_number(json, "observed", profile->observed_ns);
	put_list(page, "frames", frame, &profile->frames, put_frame(json, frame));
	put_list(page, "stacks", stack, &profile->stacks,
		 json_put_numbers(json, stack->caller, stack->frame));
	put_list(page, "weights", weight, &profile->weights,
		 json_put_numbers(json, weight->thread, weight->stack, weight->measure,
				  weight->value, weight->activity,
				  profile->stacks.items[weight->stack].site));
	put_list(page, "processes", process, &profile->processes, put_process(json, process));
	put_list(page, "threads", thread, &profile->threads, put_thread(json, thread));
	if (!profile->steps)
		return;
	put_list(page, "wakeups", wakeup, &profile->wakeups, put_wakeup(json, wakeup));
	json_put_number(json, "step", steps_length_ns(profile->steps));
	put_list(page, "cells", cell, &profile->steps->cells, put_cell(json, cell));
}

static void put_measure(struct json *json, const struct report *report, unsigned which)
{
	const struct profile *profile = report->profile;
	const struct report *baseline = report->options->baseline;
	const struct measure *measure = profile->measures.items[which];
	json_open(json, NULL, '{');
	json_put_text(json, "name", measure->name);
	json_put_text(json, "title", measure->title);
	json_put_text(json, "tab", measure->tab);
	json_put_text(json, "unit", measure->unit->suffix);
	json_put_text(json, "noun", measure->noun);
	json_put_text(json, "label", measure->label);
	json_put_text(json, "preset", measure->preset);
	json_put_text(json, "shownWith", measure->shown_with);
	json_put_boolean(json, "sampled", measure->sampled);
	json_put_boolean(json, "estimated", measure->estimated);
	json_put_boolean(json, "running", measure->running);
	json_put_boolean(json, "waits", measure->waits);
	json_put_boolean(json, "standsIn", measure->stands_in);
	json_put_boolean(json, "recorded", profile->recorded & measure->recorded);
	json_put_boolean(json, "compared",
			 baseline && baseline_has_measure(baseline->profile, profile, which));
	json_put_number(json, "total", profile->values[which]);
	json_put_number(json, "count", profile->counts[which]);
	json_close(json, "}");
}

void html_put_measures(struct output_stream *page, const struct report *report)
{
	struct json *json = &page->json;
	json_open(json, "measures", '[');
	for (unsigned which = 0; which < report->profile->measures.count; which++)
		put_measure(json, report, which);
	json_close(json, "]");
	json_open(json, "activities", '[');
	for (unsigned i = 0; i < ACTIVITY_COUNT; i++) {
		json_open(json, NULL, '{');
		json_put_text(json, "name", activities[i].name);
		json_put_text(json, "title", activities[i].title);
		json_put_text(json, "phrase", activities[i].phrase);
		json_put_boolean(json, "running", BIT(i) & CPU_ACTIVITIES);
		// A wait without a stack may be an idle thread's.
		json_put_boolean(json, "idle", BIT(i) & (IDLE_WAITS | BIT(WAIT_UNKNOWN)));
		json_close(json, "}");
	}
	json_close(json, "]");
}
