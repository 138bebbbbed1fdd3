// Creates tracepoints through the kernel's user_events_data file.
#pragma once

#include "nettrace/base/error.h"

#define USER_EVENTS_FILE "user_events_data" // In tracefs.
#define USER_EVENTS_SYSTEM "user_events"

// The kernel writes to it for as long as it is registered, so it must not move.
struct user_event {
	uint32_t enabled;
	bool registered;
};

// `fields` is in the kernel's syntax, such as "u8 version; u16 event_id". Others may register the
// same name with the same fields, and then share the tracepoint.
struct error *user_event_register(struct user_event *event, int data_fd, const char *name,
				  const char *fields);
// The tracepoint goes once nobody has it registered or open, `data_fd` included.
void user_event_unregister(struct user_event *event, int data_fd);
