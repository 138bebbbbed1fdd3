#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/platform/kernel_version.h"

static bool fails(struct error *err)
{
	bool failed = err;
	error_free(err);
	return failed;
}

static void bugs_are_known_by_the_real_version(void **state)
{
	static const struct {
		struct utsname system;
		bool bad_reads, bad_rings, locks_maps;
	} cases[] = {
#define KERNEL(release_, version_) .system = { .release = release_, .version = version_ }
		{ KERNEL("5.10.0-46-amd64", "#1 SMP Debian 5.10.262-1"), .locks_maps = true },
		{ KERNEL("5.11", "#1") },
		{ KERNEL("5.18.19", "#1 SMP") },
		{ KERNEL("5.19.0-46-generic", "#47~22.04.1-Ubuntu SMP"), .bad_reads = true },
		{ KERNEL("6.0.12", "#1 SMP"), .bad_reads = true },
		{ KERNEL("6.1.35", "#1 SMP"), .bad_reads = true },
		{ KERNEL("6.1.36+", "#1 SMP") },
		{ KERNEL("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023)"), .bad_reads = true },
		{ KERNEL("6.1.0-10-amd64", "#1 SMP Debian 6.1.37-1 (2023)") },
		{ KERNEL("6.1.0-0.deb11.21-amd64", "#1 SMP Debian 6.1.90-1~bpo11+1 (2024)") },
		{ KERNEL("6.1.0-1036-oem", "#36-Ubuntu SMP"), .bad_reads = true },
		{ KERNEL("6.1.27", "#1 SMP Debian rebuilt"), .bad_reads = true },
		{ KERNEL("6.2.16", "#1 SMP"), .bad_reads = true },
		{ KERNEL("6.3.9-arch1", "#1 SMP"), .bad_reads = true },
		{ KERNEL("6.3.10", "#1 SMP") },
		{ KERNEL("6.4.0-rc7", "#1 SMP") },
		{ KERNEL("6.1.0-13-rt", "#1 PREEMPT_RT Debian 6.1.55-1"), .bad_rings = true },
		{ KERNEL("6.12.9+deb12-rt", "#1 SMP PREEMPT_RT Debian 6.12.9-1~deb12u1") },
		{ KERNEL("7.0", "") },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct utsname *system = &cases[i].system;
		if (fails(kernel_version_check_user_reads(system)) != cases[i].bad_reads ||
		    fails(kernel_version_check_rings(system)) != cases[i].bad_rings ||
		    kernel_version_locks_maps(system) != cases[i].locks_maps)
			fail_msg("%s %s", system->release, system->version);
	}
}

static void only_old_arm64_lacks_barriers(void **state)
{
	static const struct {
		struct utsname system;
		bool lacks;
	} cases[] = {
		{ { .release = "5.15.0-1081-aws", .machine = "aarch64" }, true },
		{ { .release = "5.15.0-1081-aws", .machine = "x86_64" }, false },
		{ { .release = "5.17.15", .machine = "aarch64" }, true },
		{ { .release = "5.18.0", .machine = "aarch64" }, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (kernel_version_lacks_barriers(&cases[i].system) != cases[i].lacks)
			fail_msg("%s %s", cases[i].system.release, cases[i].system.machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bugs_are_known_by_the_real_version),
		cmocka_unit_test(only_old_arm64_lacks_barriers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
