#include "collector/platform/kernel_version.h"

#include <string.h>

#define VERSION(major, minor, patch) ((major)*1000000ul + (minor)*1000ul + (patch))

// Debian's release stays at 6.1.0-N, and its version ends in "Debian 6.1.27-1 (2023-05-08)".
static const char *version_text(const struct utsname *system)
{
	const char *debian = strstr(system->version, " Debian ");
	debian = debian ? debian + strlen(" Debian ") : "";
	return *debian >= '0' && *debian <= '9' ? debian : system->release;
}

static unsigned long parse_version(const char *text)
{
	unsigned long parts[3] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		char *end;
		parts[i] = min_u64(strtoul(text, &end, 10), 999);
		if (*end != '.')
			break;
		text = end + 1;
	}
	return VERSION(parts[0], parts[1], parts[2]);
}

// Hardened usercopy looked the destination up under vmap_area_lock, which the interrupted code may
// hold. The fix is commit d319f344561d.
struct error *kernel_version_check_user_reads(const struct utsname *system)
{
	const char *text = version_text(system);
	unsigned long version = parse_version(text);
	if ((version >= VERSION(5, 19, 0) && version < VERSION(6, 1, 36)) ||
	    (version >= VERSION(6, 2, 0) && version < VERSION(6, 3, 10)))
		return error_new("Linux %.*s can deadlock when BPF copies a stack",
				 (int)strspn(text, "0123456789."), text);
	return NULL;
}

// The ring's lock was one that sleeps in a real-time kernel. Some older series have the fix too.
struct error *kernel_version_check_rings(const struct utsname *system)
{
	if (!strstr(system->version, "PREEMPT_RT") ||
	    parse_version(version_text(system)) >= VERSION(6, 12, 0))
		return NULL;
	struct error *err = error_new("BPF can deadlock a real-time kernel before Linux 6.12");
	err->code = EDEADLK;
	return err;
}

bool kernel_version_locks_maps(const struct utsname *system)
{
	return parse_version(version_text(system)) < VERSION(5, 11, 0);
}

// Before 5.18 the compiler for arm64 has only the atomic addition, which orders nothing.
bool kernel_version_lacks_barriers(const struct utsname *system)
{
	return strcmp(system->machine, "aarch64") == 0 &&
	       parse_version(version_text(system)) < VERSION(5, 18, 0);
}

struct utsname kernel_version_read(void)
{
	struct utsname system = { 0 };
	uname(&system);
	return system;
}
