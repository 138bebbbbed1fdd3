// What only the kernel's version tells: above all, whether BPF programs like ours can hang it.
// Each check returns NULL for a kernel without the bug.
#pragma once

#include <sys/utsname.h>

#include "nettrace/base/error.h"

struct utsname kernel_version_read(void);

// Whether a program may read user memory in an interrupt or under the run queue's lock.
struct error *kernel_version_check_user_reads(const struct utsname *system);
// Whether a program may write to a BPF ring with interrupts off. The error's code is EDEADLK.
struct error *kernel_version_check_rings(const struct utsname *system);
// Whether BPF maps count against the limit on locked memory.
bool kernel_version_locks_maps(const struct utsname *system);
// Whether the CPU reorders stores, and the kernel compiles no BPF instruction that prevents it.
bool kernel_version_lacks_barriers(const struct utsname *system);
