// SPDX-License-Identifier: (MIT OR GPL-2.0)
// The life cycle and the scheduling of the targets. They are one object, so that the kernel's
// type information is searched once at start-up.
#include "bpf/lifecycle.h"
#include "bpf/sched/scheduling.h"
#include "bpf/sched/signals.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
