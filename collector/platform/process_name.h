// Finding processes by the name that a user would call them.
#pragma once

#include "collector/platform/procfs.h"

// `arguments` are separated by NULs. A process answers to the kernel's name for it, to the last
// part of its first argument and, if that is `dotnet`, to its assembly with or without ".dll".
bool process_name_matches(const char *wanted, const char *kernel_name, struct span arguments);
bool process_has_name(uint32_t pid, const char *wanted);
bool process_has_name_in_any_case(uint32_t pid, const char *wanted);
