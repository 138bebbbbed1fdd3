// user_event: registers the tracepoint user_events:parcel, and writes it at each cue.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "cue.h"

// As in linux/user_events.h, which older headers lack.
struct registration {
	uint32_t size;
	uint8_t enable_bit, enable_size;
	uint16_t flags;
	uint64_t enable_address, definition;
	uint32_t write_index;
} __attribute__((packed));

struct parcel {
	uint32_t count;
	int16_t change;
	char code[6];
	uint16_t note_offset, note_size;
	char note[8];
} __attribute__((packed));

int main(void)
{
	static uint32_t enabled;
	static const char definition[] =
		"parcel u32 count; s16 change; char[6] code; __rel_loc char[] note";
	struct registration registration = { .size = sizeof(registration),
					     .enable_size = sizeof(enabled),
					     .enable_address = (uintptr_t)&enabled,
					     .definition = (uintptr_t)definition };
	int fd = open("/sys/kernel/tracing/user_events_data", O_RDWR);
	require(fd >= 0 && ioctl(fd, _IOWR('*', 0, void *), &registration) == 0, "user_events");
	say_ready();
	while (await_cue()) {
		uint32_t index = registration.write_index;
		struct parcel parcel = { 7, -2, "AB", 0, sizeof(parcel.note), "fragile" };
		struct iovec parts[] = { { &index, sizeof(index) }, { &parcel, sizeof(parcel) } };
		require(writev(fd, parts, 2) > 0, "writing the event");
		puts("done {}");
	}
	return 0;
}
