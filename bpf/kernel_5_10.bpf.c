// SPDX-License-Identifier: (MIT OR GPL-2.0)
// The same programs, maps and variables, for Linux 5.10 to 5.14, and on arm64 to 5.17.
#define FOR_LINUX_5_10
#include "bpf/kernel.bpf.c" // NOLINT(bugprone-suspicious-include)
