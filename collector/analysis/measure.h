// What the stacks of a profile are weighed by.
#pragma once

#include "collector/base/text.h"

struct unit {
	const char *name; // As pprof has it.
	const char *suffix; // Of keys in JSON.
	struct short_text (*format)(uint64_t value);
};

extern const struct unit unit_ns, unit_bytes, unit_count;

struct measure {
	const char *name; // In JSON and the exports.
	const struct unit *unit;
	const char *title, *column,
		*tab; // In the text report, its table of processes, and the page.
	const char *noun; // What is counted, unless that is the value: "sample".
	const char *label; // If each has one as its innermost frame, what that is: "type".
	bool sampled; // From a timer; else each is an event.
	bool running; // It is time on a CPU.
	bool waits; // It is time off one, with wake-ups.
	bool stands_in; // For CPU samples, where the kernel took none.
	bool always_shown; // Others are left out where they are 0, which may mean not recorded.
	bool estimated; // Each record stands for others, which were not recorded.
	const char *alias; // For --by, beside its name; or NULL.
	const char *preset; // Of --profile, which records it.
	uint32_t recorded; // Of enum recorded: with this, a 0 is one.
	uint32_t subjects; // The bit of the enum detail_subject that it rests on, or 0.
	const char *shown_with; // The name of a measure whose --by shows this too; or NULL.
};

// Whether --by shows it, given the name of a measure; or NULL for all.
bool measure_is_chosen(const struct measure *measure, const char *by);
