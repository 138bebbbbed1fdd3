#include "userevents/registration.h"

#include <sys/ioctl.h>

// The kernel's interface since Linux 6.4, which older distributions have no header for.
struct register_request {
	uint32_t size;
	uint8_t enable_bit, enable_size;
	uint16_t flags;
	uint64_t enable_address, description;
	uint32_t write_index;
} __attribute__((packed));

struct unregister_request {
	uint32_t size;
	uint8_t enable_bit, reserved[3];
	uint64_t enable_address;
} __attribute__((packed));

#define REQUEST_REGISTER _IOWR('*', 0, void *)
#define REQUEST_UNREGISTER _IOW('*', 2, void *)

struct error *user_event_register(struct user_event *event, int data_fd, const char *name,
				  const char *fields)
{
	char description[512];
	int length = snprintf(description, sizeof(description), "%s %s", name, fields);
	if (length < 0 || (size_t)length >= sizeof(description))
		return error_new("the description of the tracepoint %s is too long", name);
	struct register_request request = {
		.size = sizeof(request),
		.enable_size = sizeof(event->enabled),
		.enable_address = (uintptr_t)&event->enabled,
		.description = (uintptr_t)description,
	};
	if (ioctl(data_fd, REQUEST_REGISTER, &request) < 0)
		return error_from_errno(errno, "registering the tracepoint %s", name);
	event->registered = true;
	return NULL;
}

void user_event_unregister(struct user_event *event, int data_fd)
{
	struct unregister_request request = { .size = sizeof(request),
					      .enable_address = (uintptr_t)&event->enabled };
	if (event->registered)
		ioctl(data_fd, REQUEST_UNREGISTER, &request);
	event->registered = false;
}
