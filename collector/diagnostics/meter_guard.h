// Tells when a session for meters must not be stopped.
//
// To end one, a runtime waits for its collecting thread while it holds the lock of EventSources.
// That thread's first collection constructs EventSources, so the two would wait for each other.
#pragma once

#include "collector/record/config.h"
#include "nettrace/type.h"

#define METER_GUARD_LONGEST_WAIT_NS (2 * NS_PER_S)

// Of one process. All zeros is one without meters. Any thread.
struct meter_guard {
	_Atomic uint64_t begun_ns, due_ns;
	_Atomic bool answered, collected;
};

// Just before a session with these providers is started.
void meter_guard_begin(struct meter_guard *guard, const struct provider_list *providers,
		       uint64_t now_ns);
void meter_guard_note(struct meter_guard *guard, const struct nettrace_type *type); // On an event.
// If this is still so after a wait, hang up instead: the runtime notices that at a later event.
bool meter_guard_forbids_stop(const struct meter_guard *guard, uint64_t now_ns);
